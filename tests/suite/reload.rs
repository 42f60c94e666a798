//! What a kernel keeps when its file is built again.

use std::time::Duration;

use cruller::settings::{ByteSize, TierPolicy};
use cruller::{Context, Program, Source, Tier};

use crate::support::{Trace, open, settings, wait_for_promotions};

/// Gives the first word that the kernel writes.
fn launch(context: &Context, program: &Program, kernel: &str, frame: i32) -> i32 {
    let queue = context.queue();
    let out = context.buffer::<i32>(64).unwrap();
    // SAFETY: each kernel here writes one word for each work-item.
    unsafe { queue.launch(&program.kernel(kernel).unwrap(), out.len(), &[&out, &frame]) }.unwrap();
    queue.read(&out).unwrap()[0]
}

fn kernel(name: &str, value: &str) -> String {
    format!("kernel void {name}(global int *out, int frame) {{ out[get_global_id(0)] = {value}; }}\n")
}

#[test]
fn after_one_kernel_of_thirteen_is_edited_only_that_one_is_compiled() {
    let names: Vec<_> = (0..13).map(|number| format!("k{number}")).collect();
    let file = |edit: &str| -> String {
        let each = (0..13).map(|number| match number {
            5 => edit.into(),
            _ => kernel(&names[number], &format!("twice(frame) + (int)sqrt({number}.f * {number})")),
        });
        ["int twice(int x) { return 2 * x; }\n".into()].into_iter().chain(each).collect()
    };
    let edited = format!(
        "\n\n// All that follows has moved.\ntypedef struct {{ int part[2]; }} New;\nconstant New NEW = {{{{7, 500}}}};\n\
         __attribute__((vec_type_hint(int4))) {}",
        kernel("k5", "NEW.part[frame]")
    );

    let folder = tempfile::tempdir().unwrap();
    let on_disk =
        settings(TierPolicy::Two).cache_dir(folder.path().join("cache")).cache_size(ByteSize(1 << 30));
    for (settings, restarts) in [(settings(TierPolicy::Two), false), (on_disk, true)] {
        let mut context = open(settings.clone());
        let first = context.build(file(&kernel("k5", "5"))).unwrap();
        for name in &names {
            launch(&context, &first, name, 1);
        }
        drop(first);
        if restarts {
            context.platform().cache().flush();
            context = open(settings);
        }

        let trace = Trace::start();
        let second = context.build(file(&edited)).unwrap();
        let results: Vec<_> = names.iter().map(|name| launch(&context, &second, name, 1)).collect();
        assert_eq!(results, [2, 3, 4, 5, 6, 500, 8, 9, 10, 11, 12, 13, 14]);
        assert_eq!(trace.values("compile", "kernel"), ["k5"]);
        assert_eq!(trace.values("run", "tier"), ["2"; 13]);
    }
}

#[test]
fn a_change_in_what_a_kernel_uses_is_a_change_of_that_kernel() {
    let text = [
        "#include \"header.h\"
        #define MACRO 1
        constant int TABLE[2] = {0, 10};
        global int variable = 100;
        typedef struct { char bytes[3]; } Record;
        int inner(int x) { return x * 1000; }
        int outer(int x) { return inner(x); }\n",
        &kernel("user", "MACRO + TABLE[frame] + variable + outer(frame) + HEADER + OPTION + sizeof(Record)"),
        &kernel("bystander", "frame"),
    ]
    .concat();
    let source = |old: &str, new: &str| {
        let [text, header, options] = [&text, "#define HEADER 10000", "-cl-std=CL3.0 -DOPTION=100000"]
            .map(|part| part.replace(old, new));
        Source::new(text).header("header.h", header).options(options)
    };
    for tier in [TierPolicy::One, TierPolicy::Two] {
        let context = open(settings(tier));
        let run = |source| {
            let program = context.build(source).unwrap();
            ["user", "bystander"].map(|name| launch(&context, &program, name, 1))
        };
        assert_eq!(run(source("", "")), [111_114, 1]);
        for (old, new, gain) in [
            ("MACRO 1", "MACRO 2", 1),
            ("{0, 10}", "{0, 20}", 10),
            ("variable = 100", "variable = 200", 100),
            ("global int variable", "global int earlier[5] = {9}, variable", 0),
            ("x * 1000", "x * 2000", 1000),
            ("HEADER 10000", "HEADER 20000", 10_000),
            ("OPTION=100000", "OPTION=200000", 100_000),
            ("bytes[3]", "bytes[7]", 4),
        ] {
            let trace = Trace::start();
            assert_eq!(run(source(old, new)), [111_114 + gain, 1], "{new}");
            assert!(!trace.values("compile", "kernel").contains(&"bystander".into()), "{new}");
        }
        let tiny = |options| Source::new(kernel("tiny", "as_int(as_float(frame) * 2)")).options(options);
        let doubled = ["", "-cl-denorms-are-zero"].map(|options| context.build(tiny(options)).unwrap());
        assert_eq!(doubled.map(|program| launch(&context, &program, "tiny", 3)), [6, 0]);
    }
}

#[test]
fn an_edited_kernel_inherits_its_heat_and_what_was_learnt_of_its_launches() {
    // No launch here is hot by itself, so the first version is promoted by force.
    let context = open(settings(TierPolicy::Auto).hot_threshold(Duration::from_secs(3600)));
    let build = |file: &str, value| context.build(Source::new(kernel("k", value)).name(file)).unwrap();
    let first = build("hot.cl", "frame");
    for frame in 0..2 {
        launch(&context, &first, "k", frame);
    }
    let out = context.buffer::<i32>(64).unwrap();
    let prepared = context.prepare_launch(&first.kernel("k").unwrap(), out.len(), &[&out, &2]).unwrap();
    wait_for_promotions(&context);
    drop((prepared, first));

    for (file, value, tier) in [("other.cl", "frame + 1", Tier::One), ("hot.cl", "frame + 2", Tier::Two)] {
        let (trace, program) = (Trace::start(), build(file, value));
        for frame in [10, 11] {
            launch(&context, &program, "k", frame);
            wait_for_promotions(&context);
        }
        // Code that took the frame for a constant would not have served the second launch.
        assert_eq!(trace.values("run", "tier"), ["1".into(), (tier as u8).to_string()], "{file}");
    }
}
