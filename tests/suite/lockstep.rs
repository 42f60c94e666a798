//! Under `OCL_LOCKSTEP`, a kernel writes the same bytes on every CPU, at both tiers and with any number of threads.

use std::path::Path;

use cruller::settings::{CpuLevel, Threads, TierPolicy};
use cruller::{Context, ErrorKind, ItemOrder, Program, Settings, Source};

use crate::kernels::cpu_levels;
use crate::support::{Case, Programs, open, settings};

/// Every port must arrive at this too. It changes only with a builtin's bits, which needs a line in the changelog.
const SWARM_HASH: u32 = 0x26a3_1804;
const BODIES: usize = 2048;
const STEPS: usize = 1000;

fn lockstep(tier: TierPolicy) -> Settings {
    settings(tier).lockstep(true)
}

/// Each level at tier 1 on one thread, and at tier 2 on two.
fn every_machine() -> impl Iterator<Item = Settings> {
    let ways = [(TierPolicy::One, 1), (TierPolicy::Two, 2)];
    cpu_levels().into_iter().chain([CpuLevel::Native]).flat_map(move |level| {
        ways.map(|(tier, threads)| lockstep(tier).cpu_level(level).threads(Threads::Count(threads)))
    })
}

fn describe(settings: &Settings) -> String {
    format!("{:?}, {:?}, {:?}", settings.cpu_level, settings.tier, settings.threads)
}

fn swarm() -> Source {
    Source::new(include_str!("../lockstep/swarm.cl")).options("-cl-std=CL3.0")
}

fn simulate(context: &Context, program: &Program) -> u32 {
    let [start, advance, measure, steer] =
        ["start", "move", "measure", "steer"].map(|name| program.kernel(name).unwrap());
    let bodies = context.buffer::<f32>(4 * BODIES).unwrap();
    let world = context.buffer::<u32>(18).unwrap();
    let (queue, world) = (context.queue(), world.bytes());
    // SAFETY: there is a body for each work-item, and the world has the size of its struct.
    unsafe {
        queue.launch(&start, BODIES, &[&bodies]).unwrap();
        for _ in 0..STEPS {
            queue.launch(&advance, BODIES, &[&bodies, &world]).unwrap();
            queue.launch(&measure, BODIES, &[&bodies, &world]).unwrap();
            queue.launch(&steer, 1, &[&bodies, &world, &(BODIES as u32)]).unwrap();
        }
    }
    let bodies = queue.read(&bodies).unwrap();
    assert!(bodies.iter().all(|number| number.is_normal()), "a swarm that has died hides every difference");
    crc32fast::hash(bytemuck::cast_slice(&bodies))
}

fn hash_with(settings: Settings) -> u32 {
    let context = open(settings);
    simulate(&context, &context.program(swarm()).unwrap())
}

#[test]
fn a_simulation_ends_with_one_hash_at_every_level_tier_and_count_of_threads() {
    for level in cpu_levels().into_iter().chain([CpuLevel::Native]) {
        for tier in [TierPolicy::One, TierPolicy::Two] {
            for threads in [1, 2] {
                let settings = lockstep(tier).cpu_level(level).threads(Threads::Count(threads));
                assert_eq!(hash_with(settings.clone()), SWARM_HASH, "{}", describe(&settings));
            }
        }
    }
}

#[test]
fn the_simulation_keeps_its_hash_across_promotions_and_under_other_settings() {
    assert_eq!(hash_with(lockstep(TierPolicy::Auto).strict_conformance(false)), SWARM_HASH);
    assert_eq!(hash_with(lockstep(TierPolicy::Auto).check(true)), SWARM_HASH);
    assert_ne!(hash_with(settings(TierPolicy::Auto).strict_conformance(false)), SWARM_HASH);
}

/// The kernel has the parameters `out` and `in`, and the variable `id`.
fn case(options: &str, body: &str) -> Case {
    let source = format!(
        "// options: -cl-std=CL3.0 {options}\n// global: 16384\n// local: 64\n// args: out:i32:65536 in:f32:16384
        kernel void k(global uint *out, global const float *in) {{ uint id = get_global_id(0); {body} }}"
    );
    Case::parse("k", &source)
}

#[test]
fn atomics_are_reached_in_one_order() {
    for (order, body) in [
        (ItemOrder::Any, "atomic_inc(out + id % 7); atomic_sub(out + id % 5, id);"),
        (ItemOrder::Total, "atomic_add(out, id); atomic_xor(out, id * id);"),
        (ItemOrder::Total, "for (int i = 0; i < in[id] * 3; i++) out[1 + atomic_inc(out) % 60000] = id;"),
        (ItemOrder::Total, "atomic_inc(out); out[1 + id] = *(volatile global uint *)out;"),
        (ItemOrder::Any, "((volatile global uint *)out)[id] += id;"),
        (ItemOrder::Total, "atomic_xchg(out + (int)(in[id] * 99), id);"),
        (ItemOrder::Total, "__sync_fetch_and_nand(out + id % 3, id * id);"),
        (ItemOrder::Total, "atomic_fetch_add((global atomic_float *)out + id % 3, exp(20 * in[id]));"),
        (
            ItemOrder::Total,
            "if (in[id] < 0.5f) out[1 + atomic_inc(out) % 60000] = sub_group_non_uniform_reduce_add(id);
             else out[1 + atomic_add(out, 2) % 60000] = id;",
        ),
        (
            ItemOrder::WithinGroups,
            "local uint next; out[id] = atomic_inc(&next); if (in[id] < 0.5f) out[id] += 99 * atomic_inc(&next);",
        ),
    ] {
        let case = case("", body);
        let first = case.build(&open(lockstep(TierPolicy::One)));
        assert_eq!(first.kernel.info().lockstep, Some(order), "{body}");
        let expected = first.run(&case);
        for settings in every_machine() {
            assert!(case.run(&open(settings.clone())) == expected, "{}: {body}", describe(&settings));
        }
    }
}

#[test]
fn what_processors_disagree_on_has_one_result() {
    const NAN: u32 = 0x7fff_ffff;
    let as_atomic = "global atomic_float *word = (global atomic_float *)out + id;";
    for (expected, options, body) in [
        // Rounded once, the sum would be 2^-46.
        (0, "", "float a = 1 + 0x1p-23f + floor(in[id]); out[id] = as_uint(a * a - (1 + 0x1p-22f));".into()),
        (1 << 22, "-cl-denorms-are-zero", "out[id] = as_uint(FLT_MIN / (2 + floor(in[id])));".into()),
        (NAN, "", "out[id] = as_uint(sqrt(-1 - in[id]));".into()),
        (NAN, "", format!("{as_atomic} atomic_init(word, INFINITY); atomic_fetch_sub(word, INFINITY);")),
        (1 << 31, "", format!("{as_atomic} atomic_init(word, 0); atomic_fetch_max(word, -floor(in[id]));")),
    ] {
        for settings in every_machine() {
            let out = case(options, &body).run(&open(settings.clone()));
            assert!(out[..16384].iter().all(|&word| word == expected), "{}: {body}", describe(&settings));
        }
    }
}

/// Each exact sum lies just beside the middle between two floats, where rounding it to a double first would go wrong.
#[test]
fn fma_rounds_once_also_without_the_instruction() {
    let case = case(
        "",
        "float c = 1 + in[id], step = ((id & 255) + 1) * 0x1p-23f, half_ulp = id & 256 ? 0x1p-24f : -0x1p-24f;
         out[id] = as_uint(fma(half_ulp * (1 + step), 1 - step, c)) - as_uint(c);",
    );
    for settings in every_machine() {
        assert!(case.run(&open(settings.clone()))[..16384] == [0; 16384], "{}", describe(&settings));
    }
}

#[test]
fn the_answers_that_hosts_choose_sizes_by_are_the_same_everywhere() {
    let answers = |settings| {
        let context = open(settings);
        let info = context.devices()[0].info();
        (info.compute_units, info.preferred_multiple, info.vector_bytes)
    };
    assert!(every_machine().map(answers).all(|each| each == (1, 16, 64)));
}

#[test]
fn a_prepared_launch_that_keeps_its_order_is_one_part() {
    let context = open(lockstep(TierPolicy::One));
    let source = "kernel void append(global uint *list) { list[1 + atomic_inc(list)] = get_global_id(0); }";
    let kernel = context.program(source).unwrap().kernel("append").unwrap();
    let list = context.buffer::<u32>(4097).unwrap();
    let prepared = context.prepare_launch(&kernel, 4096, &[&list]).unwrap();
    assert_eq!(prepared.parts(), 1);
    // SAFETY: the list has a place for each work-item, and no queue uses it.
    unsafe { prepared.run() }.unwrap();
    assert!(context.queue().read(&list).unwrap().into_iter().eq([4096].into_iter().chain(0..4096)));
}

#[test]
#[cfg_attr(windows, ignore = "needs the compiler")]
fn a_binary_is_compiled_anew_or_refused_unless_it_agrees_with_the_setting() {
    let binary = |settings| open(settings).build(swarm()).unwrap().modules()[0].binary().unwrap().to_vec();
    let [with, without] = [true, false].map(|is_set| binary(settings(TierPolicy::One).lockstep(is_set)));
    let no_compiler = |is_set| {
        open(settings(TierPolicy::One).lockstep(is_set).compiler(Path::new("/no/such/compiler").to_owned()))
    };
    for (context, binary) in [(no_compiler(true), &with), (open(lockstep(TierPolicy::Auto)), &without)] {
        assert_eq!(simulate(&context, &context.load(binary).unwrap()), SWARM_HASH);
    }
    for (is_set, binary, reason) in
        [(true, &without, "built without OCL_LOCKSTEP"), (false, &with, "built with OCL_LOCKSTEP")]
    {
        let error = no_compiler(is_set).load(binary).err().unwrap();
        assert!(error.kind() == ErrorKind::Binary && error.to_string().contains(reason), "{error}");
    }
}

#[test]
#[cfg_attr(windows, ignore = "needs the compiler")]
fn a_binary_agrees_with_its_source_whatever_chose_its_builtins() {
    let context = open(lockstep(TierPolicy::One));
    let relaxed = swarm().options("-cl-std=CL3.0 -cl-fast-relaxed-math");
    let relaxed_hash = simulate(&context, &context.build(relaxed.clone()).unwrap());
    assert_ne!(relaxed_hash, SWARM_HASH);

    let binary_of = |program: Program| program.modules()[0].binary().unwrap().to_vec();
    let not_strict = open(settings(TierPolicy::One).strict_conformance(false));
    for (source, expected) in [(swarm(), SWARM_HASH), (relaxed, relaxed_hash)] {
        let binary = binary_of(not_strict.build(source).unwrap());
        let saved_again = binary_of(open(settings(TierPolicy::One)).load(&binary).unwrap());
        for binary in [binary, saved_again] {
            assert_eq!(simulate(&context, &context.load(&binary).unwrap()), expected);
        }
    }
}
