//! Dot products of bytes, and bit fields.

use super::Tiers;

/// Runs `statements`, each of which gives a `ulong` from the `ulong`s `x`, `y` and `z`.
fn check(statements: &[String], inputs: &[[u64; 3]], want: impl Fn(usize, [u64; 3]) -> u64) {
    let source = format!(
        "kernel void k(global ulong *out, global const ulong *in) {{
            size_t i = get_global_id(0); ulong x = in[3 * i], y = in[3 * i + 1], z = in[3 * i + 2];
            out += i * {}; *out++ = {};
        }}",
        statements.len(),
        statements.join(";\n*out++ = ")
    );
    let tiers = Tiers::build(&source, "");
    for tier in [1, 2] {
        let results: Vec<u64> =
            tiers.run_at(tier, "k", &[inputs.as_flattened()], [inputs.len(), statements.len()]);
        for (&input, row) in inputs.iter().zip(results.chunks(statements.len())) {
            for (number, &got) in row.iter().enumerate() {
                assert_eq!(got, want(number, input), "{} of {input:x?} at tier {tier}", statements[number]);
            }
        }
    }
}

#[test]
fn dot_products_are_exact_and_their_sums_saturate() {
    let mut rng = fastrand::Rng::with_seed(3);
    let mut byte = || [0, 127, 128, 255].get(rng.usize(..6)).copied().unwrap_or(rng.u8(..));
    let inputs: Vec<_> =
        (0..8192).map(|_| [(); 3].map(|()| u64::from_le_bytes([(); 8].map(|()| byte())))).collect();
    for signs in ["uu", "ss", "us", "su"] {
        let signed = [signs.starts_with('s'), signs.ends_with('s')];
        let [a, b] = signed.map(|is_signed| if is_signed { "char4" } else { "uchar4" });
        let sum = if signs == "uu" { "uint" } else { "int" };
        let statements = [
            format!("dot(as_{a}((uint)x), as_{b}((uint)y))"),
            format!("dot_4x8packed_{signs}_{sum}(x, y)"),
            format!("dot_acc_sat(as_{a}((uint)x), as_{b}((uint)y), ({sum})z)"),
            format!("dot_acc_sat_4x8packed_{signs}_{sum}(x, y, z)"),
        ];
        check(&statements, &inputs, |number, words| {
            let byte = |side: usize, place: usize| match words[side].to_le_bytes()[place] {
                byte if signed[side] => i64::from(byte as i8),
                byte => i64::from(byte),
            };
            let product: i64 = (0..4).map(|place| byte(0, place) * byte(1, place)).sum();
            match (number, sum) {
                (0 | 1, _) => product as u64,
                (_, "uint") => (words[2] as u32).saturating_add(product as u32).into(),
                _ => (words[2] as i32).saturating_add(product as i32) as u64,
            }
        });
    }
}

#[test]
fn every_bit_field_is_extracted_and_inserted() {
    let mut rng = fastrand::Rng::with_seed(4);
    for (name, bits) in [("char", 8), ("short", 16), ("int", 32), ("long", 64)] {
        let fields = (0..=bits).flat_map(|offset| (0..=bits - offset).map(move |count| offset << 8 | count));
        let inputs: Vec<_> = fields.map(|field| [rng.u64(..), rng.u64(..), field]).collect();
        let forms =
            [("", "", ""), ("u", "", ""), ("", "3", ".z"), ("u", "2", ".y")].map(|(sign, width, element)| {
                let [x, y] = ["x", "y"].map(|value| format!("({sign}{name}{width})({sign}{name}){value}"));
                [
                    format!("bitfield_extract_unsigned({x}, z >> 8, z & 255){element}"),
                    format!("bitfield_extract_signed({x}, z >> 8, z & 255){element}"),
                    format!("(u{name})bitfield_insert({x}, {y}, z >> 8, z & 255){element}"),
                    format!("(u{name})bit_reverse({x}){element}"),
                ]
            });
        check(forms.as_flattened(), &inputs, |number, [x, y, z]| {
            let (offset, count, ones) = (z >> 8, z & 255, |count: u64| (1u128 << count) - 1);
            let wide = u128::from(x) & ones(bits);
            let mask = ones(count) << offset;
            let field = (wide & mask) >> offset;
            (match number % 4 {
                1 if field > ones(count) / 2 => field | !ones(count),
                0 | 1 => field,
                2 => wide & !mask | u128::from(y) << offset & mask,
                _ => wide.reverse_bits() >> (128 - bits),
            }) as u64
        });
    }
}
