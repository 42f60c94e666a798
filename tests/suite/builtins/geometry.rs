//! Lengths stay right where a plain sum of squares would overflow or underflow.

use super::{Tiers, random, specials};

#[test]
fn length_and_normalize_work_at_every_scale() {
    let source = "kernel void measure(global float4 *out, global const float *in) {
        float3 v = vload3(get_global_id(0), in);
        out[get_global_id(0)] = (float4)(normalize(v), length(v));
    }";
    let mut rng = fastrand::Rng::with_seed(3);
    let mut vectors: Vec<[f32; 3]> =
        specials().into_iter().flat_map(|x| [[x, x, x], [x, -1.0, 0.0]]).collect();
    vectors.resize_with(4096, || [random(&mut rng), random(&mut rng), random(&mut rng)]);
    let tiers = Tiers::build(source, "");
    for tier in [1, 2] {
        let results: Vec<[f32; 4]> = tiers.run_at(tier, "measure", &[&vectors], [vectors.len(), 1]);
        for (vector, got) in vectors.iter().zip(results) {
            let length = |v: [f64; 3]| v.iter().map(|x| x * x).sum::<f64>().sqrt();
            let wide = vector.map(f64::from);
            // Infinite elements share the whole length between them.
            let direction = match length(wide) {
                f64::INFINITY => wide.map(|x| if x.is_infinite() { x.signum() } else { 0.0 }),
                _ => wide,
            };
            let [x, y, z] = direction.map(|x| if length(wide) == 0.0 { x } else { x / length(direction) });
            for (got, want) in got.into_iter().zip([x, y, z, length(wide)].map(|want| want as f32)) {
                let close = (got - want).abs() <= 4.0 * (want.abs() * f32::EPSILON).max(f32::from_bits(1));
                assert!(
                    got == want || close || got.is_nan() && want.is_nan(),
                    "{vector:?}: {got:?} for {want:?}"
                );
            }
        }
    }
}
