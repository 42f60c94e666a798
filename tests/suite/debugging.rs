//! Kernels under gdb and `perf`, and the names of sources.

use std::path::PathBuf;
use std::process::Command;

use cruller::settings::TierPolicy;
use cruller::{Program, Recording, Source};
use tempfile::TempDir;

use crate::c_api::{build, client, output_of};
use crate::kernels::expected;
use crate::support::{BuiltCase, Case, Trace, open, own_process, settings};

const SOURCE: &str = "constant int WEIGHTS[2] = {10, 20};
typedef struct { int low; float4 wide; } Pair;
int weigh(int value, int by) {
    int product = value * by;
    return product + WEIGHTS[1];
}
int share(local int *tile, int own) {
    tile[get_local_id(0)] = own;
    barrier(CLK_LOCAL_MEM_FENCE);
    int other = tile[get_local_id(0) ^ 1];
    return other;
}
kernel void k(global int *values, int factor) {
    local int tile[4];
    int own = values[get_global_id(0)];
    Pair pair = {own, (float4)(1, 2, 3, own)};
    int sum = 0;
    for (int round = 0; round < 2; round++) {
        sum += weigh(own, factor);
        sum += share(tile, sum);
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    values[get_global_id(0)] = sum + pair.low;
}
";
const RESULT: &str = "values: 141 142 227 228";

/// `tests/cases/run_kernel.c` in a folder that has its kernel, its cache and its temporary files.
struct Host {
    folder: TempDir,
    program: PathBuf,
}

impl Host {
    fn new(source: &str) -> Self {
        let (folder, program) = build("run_kernel", "-lOpenCL");
        std::fs::write(folder.path().join("my kernel.cl"), source).unwrap();
        Self { folder, program }
    }

    fn tool(&self, name: &str) -> Command {
        let mut command = client(name);
        let folder = self.folder.path();
        command.current_dir(folder).env("TMPDIR", folder).env("OCL_CACHE_DIR", folder.join("cache"));
        command.env("OCL_VERIFY_PASSES", "1").env("OCL_THREADS", "1");
        command
    }

    /// What gdb prints for these commands, on a launch of `global` work-items in groups of 4.
    fn debug(&self, options: &str, global: &str, commands: &[&str]) -> String {
        let mut gdb = self.tool("gdb");
        transcript(batch(&mut gdb, commands).arg(&self.program).args([
            "my kernel.cl",
            options,
            global,
            "4",
            "1",
        ]))
    }
}

fn batch<'a>(gdb: &'a mut Command, commands: &[&str]) -> &'a mut Command {
    gdb.args(["-nx", "-batch", "-ex", "set breakpoint pending on"]);
    gdb.args(commands.iter().flat_map(|command| ["-ex", command])).arg("--args")
}

/// gdb's own status says little: it can lose track of a thread while the host exits.
fn transcript(gdb: &mut Command) -> String {
    let output = gdb.output().expect("gdb is installed");
    String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned()
}

#[track_caller]
fn assert_in_order(mut text: &str, parts: &[&str]) {
    let whole = text;
    for part in parts {
        text = text.split_once(part).unwrap_or_else(|| panic!("{part:?} does not follow in:\n{whole}")).1;
    }
}

#[test]
fn gdb_breaks_on_a_line_shows_variables_and_steps_also_from_a_warm_cache() {
    let host = Host::new(SOURCE);
    let script = [
        ("break program.cl:19 if work_item.global_id[0] == 5", "pending"),
        ("run", "19\t        sum += weigh(own, factor);"),
        ("print own", "= 5\n"),
        ("print work_item", "{global_id = {5, 0, 0}, local_id = {1, 0, 0}, group_id = {1, 0, 0}}"),
        ("print pair.wide.w", "= 5\n"),
        ("print WEIGHTS", "= {10, 20}"),
        ("step", "weigh (value=5, by=7) at program.cl:4"),
        ("next", "5\t    return product + WEIGHTS[1];"),
        ("print product", "= 35\n"),
        ("backtrace", "#1  k (values=0x"),
        ("", ", factor=7) at program.cl:19"),
        ("", " main ("),
        ("next", "19\t"),
        ("next", "20\t        sum += share(tile, sum);"),
        // The whole group has come to the barrier, and each work-item still has its own variables.
        ("break program.cl:10 if work_item.global_id[0] == 6", "Breakpoint 2"),
        ("continue", ", own=62) at program.cl:10"),
        ("up", "at program.cl:20"),
        ("print tile", "= {48, 55, 62, 69}"),
        ("continue", "19\t"),
        ("print round", "= 1\n"),
        ("print sum", "= 103\n"),
        ("delete", ""),
        ("continue", RESULT),
    ];
    let commands: Vec<_> = script.iter().map(|step| step.0).filter(|command| !command.is_empty()).collect();
    let answers: Vec<_> = script.iter().map(|step| step.1).collect();
    assert_in_order(&host.debug("-g", "8", &commands), &answers);

    // The copy of the source is gone, as after a restart of the machine.
    let copies = host.folder.path().read_dir().unwrap().map(|entry| entry.unwrap().path());
    let copies: Vec<_> = copies.filter(|path| path.to_str().unwrap().contains("/cruller-")).collect();
    std::fs::remove_dir_all(&copies[0]).unwrap();
    let commands = [&["set environment OCL_TRACE trace.json"], &commands[..]].concat();
    assert_in_order(&host.debug("-g", "8", &commands), &answers);
    let trace = std::fs::read_to_string(host.folder.path().join("trace.json")).unwrap();
    assert!(trace.contains("\"run\"") && !trace.contains("start_compiler"), "{trace}");
}

#[test]
fn gdb_finds_a_named_file_breaks_on_functions_and_changes_a_variable() {
    let host = Host::new(SOURCE);
    let by_path = format!("break '{}/my kernel.cl':23", host.folder.path().display());
    let commands = ["tbreak k", "run", "tbreak weigh", "continue", &by_path, "continue", "set var sum = 900"];
    let printed =
        host.debug("-g -s \"my kernel.cl\"", "8", &[&commands[..], &["delete", "continue"]].concat());
    let stops =
        [", factor=7) at my kernel.cl:15", "weigh (value=0, by=7) at my kernel.cl:4", "23\t    values["];
    assert_in_order(&printed, &[&stops[..], &["values: 900 142"]].concat());
}

#[test]
fn gdb_breaks_on_a_function_that_takes_a_struct_once_its_arguments_are_set() {
    let host = Host::new(
        "typedef struct { int low, high; } Pair;
        int span(Pair pair, int id) {
            return pair.high - pair.low + id;
        }
        kernel void k(global int *out) {
            Pair pair = {3, 40};
            out[get_global_id(0)] = span(pair, get_global_id(0));
        }",
    );
    let text = host.debug("-g", "16", &["break span if id == 6", "run", "print pair"]);
    assert_in_order(&text, &["span (pair=..., id=6)", "{low = 3, high = 40}"]);
}

#[test]
fn gdb_sees_through_generic_pointers_flushed_denormals_and_uneven_groups() {
    let host = Host::new(
        "void add(int *to, int step) {
            *to += step;
        }
        kernel void k(global int *values, int factor) {
            int own = values[get_global_id(0)];
            add(&own, factor);
            values[get_global_id(0)] = own;
        }",
    );
    let commands =
        ["break program.cl:2 if work_item.global_id[0] == 9", "run", "print work_item", "print *to"];
    let seen = ["step=7", "local_id = {1, 0, 0}, group_id = {2, 0, 0}", "= 9\n"];
    assert_in_order(&host.debug("-g -cl-std=CL3.0", "10", &commands), &seen);
    assert_in_order(&host.debug("-g -cl-std=CL3.0 -cl-denorms-are-zero", "10", &commands), &seen[..2]);
}

#[test]
fn gdb_shows_the_program_s_variables_and_steps_into_a_real_call() {
    let host = Host::new(&format!(
        "global int first = 3, launches[2] = {{40, 50}};
        __attribute__((noinline)) int stir(int seed) {{
            int mixed = seed + 1;
            {}
            return mixed;
        }}
        kernel void k(global int *values, int factor) {{
            static global int own = 60;
            launches[1] += first + own++;
            values[0] = stir(factor) + stir(1);
        }}",
        "mixed = mixed * 3 ^ seed;".repeat(1100)
    ));
    let commands =
        ["break program.cl:10", "run", "print launches", "print own", "step", "next", "print mixed", "bt"];
    let printed = host.debug("-g -cl-std=CL3.0", "1", &commands);
    // Only a function with a frame of its own has an address in the line of its caller.
    assert_in_order(
        &printed,
        &["= {40, 113}", "= 61\n", "stir (seed=7)", "= 8\n", "#1  0x", " in k (", " main ("],
    );
}

#[test]
fn without_debug_information_gdb_names_the_kernel_of_a_wild_store_and_its_callers() {
    let host = Host::new(
        "kernel void k(global int *values, int factor) {
            int table[99];
            for (int i = 0; i < 99; i++) table[i * factor % 99] = values[i];
            if (values[0] == 0) values[get_global_id(0) + (1ul << 44)] = table[values[1]];
        }",
    );
    for tier in ["1", "2"] {
        let printed = host.debug("", "8", &[&format!("set environment OCL_TIER {tier}"), "run", "backtrace"]);
        assert_in_order(
            &printed,
            &["SIGSEGV", "#0 ", &format!(" in k (tier {tier}) ()"), "cruller_core", " main ("],
        );
    }
}

#[test]
#[ignore = "run under gdb"]
fn rust_host() {
    let context = open(settings(TierPolicy::Auto));
    let source = Source::new("#include \"twice.h\"\nkernel void k(global int *p) { *p = twice(*p); }")
        .header("twice.h", "int twice(int half_of_it)\n{\n    return 2 * half_of_it;\n}")
        .options("-g");
    let queue = context.queue();
    let value = context.buffer_from(&[21]).unwrap();
    // The first program is gone by the time of the second.
    for name in ["first.cl", "../no/such/second.cl"] {
        let kernel = context.build(source.clone().name(name)).unwrap().kernel("k").unwrap();
        // SAFETY: the one work-item has its element.
        unsafe { queue.launch(&kernel, 1, &[&value]) }.unwrap().wait().unwrap();
    }
}

#[test]
fn gdb_lists_the_texts_of_a_rust_host_that_are_no_files() {
    let folder = tempfile::tempdir().unwrap();
    let host = own_process("debugging::rust_host", &[]);
    let mut gdb = Command::new("gdb");
    batch(&mut gdb, &["break twice.h:3", "run", "up", "continue", "up", "continue"]);
    let printed = transcript(gdb.env("TMPDIR", folder.path()).arg(host.get_program()).args(host.get_args()));
    let header = "3\t    return 2 * half_of_it;";
    let kernel = "2\tkernel void k(";
    assert_in_order(
        &printed,
        &["half_of_it=21", header, "first.cl:2", kernel, "=42", header, "second.cl:2", kernel],
    );
}

/// `perf annotate` has `objdump` read the file that a sample's address was mapped from.
#[test]
fn the_file_for_perf_has_the_lines_of_tier_two() {
    let host = Host::new(SOURCE);
    let settings = ["set environment OCL_TIER 2", "set environment OCL_PERF_MAP 1"];
    let commands = ["tbreak k", "run", "info proc mappings", "delete", "continue"];
    let printed = host.debug("-g", "8", &[&settings[..], &commands].concat());
    let id = printed.split_once("\nprocess ").unwrap().1.lines().next().unwrap();
    std::fs::remove_file(format!("/tmp/perf-{id}.map")).unwrap();
    let mapping = printed.lines().find(|line| line.ends_with("kernel.elf")).unwrap();
    assert!(mapping.contains("r-xp") && printed.contains(RESULT), "{printed}");
    let listing = output_of(host.tool("objdump").arg("-S").arg(mapping.split(' ').next_back().unwrap()));
    assert_in_order(
        &listing,
        &["<k (tier 2)>:", "int other = tile[get_local_id(0) ^ 1];", "sum + pair.low;"],
    );
}

#[test]
fn debug_information_changes_no_byte() {
    for tier in [TierPolicy::One, TierPolicy::Two] {
        let context = open(settings(tier));
        for case in Case::all_in("tests/kernels") {
            let (trace, source) = (Trace::start(), format!("{}\n// options: -g", case.source));
            assert_eq!(
                Case { source, ..case.clone() }.run(&context),
                expected(&case),
                "{} at {tier:?}",
                case.name
            );
            assert_eq!(trace.values("rung failed", "reason"), [""; 0], "{}", case.name);
        }
    }
}

#[test]
fn what_the_source_alone_settles_is_the_same_in_stepped_code() {
    let context = open(settings(TierPolicy::One));
    for (options, value) in [
        ("-cl-denorms-are-zero", "as_int(scale(as_float(3 + (out[0] & 0)), &one))"),
        ("-cl-denorms-are-zero", "as_int(as_float(tiny) * one)"),
        ("", "__builtin_constant_p(one)"),
        ("", "as_int(__builtin_fminf(zero, as_float(tiny << 31)))"),
        ("", "unset(1) + unset(0)"),
    ] {
        let run = |debug: &str| {
            let source = format!(
                "// global: 1\n// args: out:i32:1 i32:3\n// options: {options} {debug}
                float scale(float x, float *by) {{ return x * *by; }}
                int unset(int sets) {{ int x; if (sets) x = 5; return x; }}
                kernel void k(global int *out, int tiny) {{ float one = 1, zero = 0; *out = {value}; }}"
            );
            Case::parse("k", &source).run(&context)
        };
        assert_eq!(run("-g"), run(""), "{value}");
    }
}

#[test]
fn units_with_and_without_debug_information_link() {
    let units = [
        "int twice(int x) { int y = 2 * x; return y; }",
        "int twice(int); kernel void k(global int *p) { *p = twice(21); }",
    ];
    for (tier, options) in [TierPolicy::One, TierPolicy::Two]
        .into_iter()
        .flat_map(|tier| [["-g", "-g"], ["-g", ""], ["", "-g"]].map(|options| (tier, options)))
    {
        let context = open(settings(tier));
        let device = &context.devices()[0];
        let objects =
            [0, 1].map(|unit| device.compile(&Source::new(units[unit]).options(options[unit])).unwrap());
        let program = Program::new(&context, vec![device.link(&objects, b"").unwrap()]).unwrap();
        let built = BuiltCase { context, kernel: program.kernel("k").unwrap() };
        assert_eq!(
            built.run(&Case::parse("k", "// global: 1\n// args: out:i32:1")),
            [42],
            "{tier:?} {options:?}"
        );
    }
}

#[test]
fn a_source_s_name_is_in_its_diagnostics_and_its_recording() {
    let folder = tempfile::tempdir().unwrap();
    let source = "kernel void k(global char *p) { *p = __FILE__[0]; }";
    let recording = folder.path().join("run");
    let context = open(settings(TierPolicy::One).record(recording.clone()));
    let error = context.build(Source::new("oops").options("-s \"a b.cl\"")).err().unwrap();
    assert!(error.to_string().starts_with("a b.cl:1:1: error"), "{error}");
    assert!(
        context
            .build(Source::new(source).name("a\0b").options("-g"))
            .err()
            .unwrap()
            .to_string()
            .contains("NUL")
    );

    let named = Source::new(format!("#include \"beside.h\"\n{source}")).name(folder.path().join("k.cl"));
    std::fs::write(folder.path().join("beside.h"), "").unwrap();
    let queue = context.queue();
    let letter = context.buffer::<u8>(1).unwrap();
    // SAFETY: the one work-item has its element.
    unsafe { queue.launch(&context.build(named).unwrap().kernel("k").unwrap(), 1, &[&letter]) }.unwrap();
    assert_eq!(queue.read(&letter).unwrap(), b"/");
    // Without the name, the header would not be found.
    let kernels = Recording::parse(&std::fs::read(recording).unwrap()).unwrap().kernels;
    kernels[0].warm(&open(settings(TierPolicy::Auto)).devices()[0]).unwrap();
}
