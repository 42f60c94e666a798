//! The Gen back end, dispatcher and simulator, each judged by something that it shares no code with: Intel's
//! compiler, driver and assembler, and the CPU device.

mod batch;
pub mod devices;
mod host_memory;
mod judges;
mod progress;

use cruller::Settings;
use cruller::settings::{DeviceChoice, TierPolicy};
use cruller_abi::{DeviceKind, Level, Rung, Specialisation};

use self::judges::{IntelDriver, STATELESS, through_iga};
use crate::support::{Case, Parameter, open, settings};

fn on_simulator(tier: TierPolicy) -> Settings {
    settings(tier).devices([DeviceChoice::GenSimulator])
}

/// The benchmark kernels, cut down to a few work-groups.
pub fn benchmarks() -> Vec<Case> {
    let shorten = |case: Case| {
        let local = case.local.clone().unwrap_or(vec![64, 3]);
        let global = match case.global[..] {
            [_] => (4 * local[0]).to_string(),
            ref sizes => format!("{} {}", sizes[0], local[1]),
        };
        let (_, rest) = case.source.split_once('\n').unwrap();
        Case::parse(&case.name, &format!("// global: {global}\n{rest}"))
    };
    Case::all_in("benches/kernels").into_iter().map(shorten).collect()
}

/// Images are left out because Intel's compiler reads them through the sampler unit, which the simulator lacks. There are
/// two lists, as some names occur in both.
fn cases_without_images() -> [Vec<Case>; 2] {
    let has_no_image =
        |case: &Case| !case.parameters.iter().any(|parameter| matches!(parameter, Parameter::Image(..)));
    [Case::all_in("gen/kernels"), benchmarks().into_iter().filter(has_no_image).collect()]
}

/// The code from the first rung that gives any, from `top` down.
fn compile(case: &Case, top: Level, simd: Option<u32>) -> cruller_gen::Kernel {
    let generate = |rung: &Rung| case.generate::<Vec<u8>>(DeviceKind::Gen, rung, &Specialisation::default());
    cruller_gen::Kernel::from_zebin(&cruller_tiers::descend(&Rung::gen_ladder(simd, top), generate).unwrap())
        .unwrap()
}

/// Compares with the CPU device, within the tolerance that the case states.
#[track_caller]
pub fn assert_right(case: &Case, got: &[u32]) {
    let expected = case.run(&open(settings(TierPolicy::One)));
    let setting =
        |key, default| Case::words(&case.source, key).next().map_or(default, |word| word.parse().unwrap());
    let tolerance = setting("tolerance", 1e-3f32);
    let outliers = setting("outliers", 0.0);
    let is_close = |&(&got, &expected): &(&u32, &u32)| match Case::words(&case.source, "args").next().unwrap()
    {
        output if output.starts_with("out:f32") => {
            let got = f32::from_bits(got);
            let expected = f32::from_bits(expected);
            (got - expected).abs() <= tolerance * expected.abs().max(1.0)
        }
        output if output.starts_with("out:u8") => {
            got.to_le_bytes().iter().zip(expected.to_le_bytes()).all(|(a, b)| a.abs_diff(b) <= 1)
        }
        _ => false,
    };
    let wrong = got.iter().zip(&expected).filter(|pair| pair.0 != pair.1 && !is_close(pair)).count();
    assert_eq!(got.len(), expected.len());
    assert!(
        wrong as f32 <= outliers * case.global.iter().product::<usize>() as f32,
        "{}: {wrong} wrong words",
        case.name
    );
}

#[test]
fn intels_code_runs_right_under_intels_driver() {
    let [small, benchmarks] = cases_without_images();
    for (cases, options) in [(&small, ""), (&small, STATELESS), (&benchmarks, "")] {
        for (case, outcome) in cases.iter().zip(IntelDriver { options, ..IntelDriver::default() }.run(cases))
        {
            assert_right(case, &outcome.output);
        }
    }
}

/// `docs/gen.md` says why the files of the other features are left out.
#[test]
fn intels_compiler_agrees_on_sub_groups_halves_and_opencl_c_2() {
    const FILES: [&str; 4] = ["c11_atomics", "halves_in_groups", "non_uniform_groups", "sub_groups"];
    let mut cases = Case::all_in("tests/kernels");
    cases.retain(|case| FILES.contains(&case.name.as_str()));
    assert_eq!(cases.len(), FILES.len());
    for case in cases.iter_mut().filter(|case| !case.source.contains("reqd_sub_group_size")) {
        case.source =
            case.source.replace("\nkernel ", "\n__attribute__((intel_reqd_sub_group_size(8))) kernel ");
    }
    // Intel's compiler would move the barrier that follows a compare-and-exchange loop into that loop.
    cases[0].source = cases[0].source.replace("    add_by_exchange(", "    atomic_fetch_add(");
    let outcomes = IntelDriver { options: "-cl-std=CL3.0", ..IntelDriver::default() }.run(&cases);
    for (case, outcome) in cases.iter().zip(outcomes) {
        assert_eq!(outcome.output, crate::kernels::expected(case), "{}", case.name);
    }
}

#[test]
fn our_zebins_run_right_under_intels_driver() {
    for cases in cases_without_images() {
        for level in [Level::O1, Level::O2] {
            let zebins: Vec<_> = cases.iter().map(|case| compile(case, level, None).to_zebin()).collect();
            let outcomes =
                IntelDriver { zebins: &zebins, contrary_partner: true, ..IntelDriver::default() }.run(&cases);
            cases.iter().zip(outcomes).for_each(|(case, outcome)| assert_right(case, &outcome.output));
        }
    }
}

#[test]
fn intels_assembler_gives_back_every_kernel_byte_for_byte() {
    let random = (0..10).map(crate::random::case).filter(|case| !case.source.contains("double"));
    for case in
        ["gen/kernels", "benches/kernels", "tests/kernels"].into_iter().flat_map(Case::all_in).chain(random)
    {
        let code = [(Level::O1, 16), (Level::O2, 16), (Level::O2, 8)]
            .map(|(level, simd)| compile(&case, level, Some(simd)).code().to_vec())
            .concat();
        let (text, again) = through_iga(&code);
        assert!(!text.contains("illegal"), "{}", case.name);
        let lines = text.lines().filter(|line| !line.ends_with(':'));
        for ((ours, theirs), line) in code.chunks(16).zip(again.chunks(16)).zip(lines) {
            assert_eq!(ours, theirs, "{}: {line}", case.name);
        }
        assert_eq!(code.len(), again.len());
    }
}

#[test]
fn a_thread_that_used_the_accumulator_clears_it() {
    let clears = |body: &str| {
        let source =
            format!("// global: 16\nkernel void k(global uint *p) {{ p[get_local_id(0)] = {body}; }}");
        let (text, _) = through_iga(compile(&Case::parse("k", &source), Level::O1, None).code());
        text.lines()
            .any(|line| line.starts_with("(W)") && line.contains("mov (16") && line.contains("acc0.0<1>:f"))
    };
    assert_eq!(["mul_hi(p[get_local_id(0)], *p)", "1"].map(clears), [true, false]);
}
