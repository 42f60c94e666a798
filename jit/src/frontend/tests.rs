use std::borrow::Cow;
use std::fs;
use std::path::Path;

use cruller_abi::{BuildOptions, Dependency, DeviceKind, Source, borrow};

use super::shim::{ClangJob, ParseLimits};
use super::{LIMITS, arguments, dialect, parse, run};
use crate::LlvmSession;
use crate::filetests::{Probe, on_compiler_stack};

const KERNEL: &str = "kernel void k(global float4 *p, sampler_t s, read_only image2d_t i) {
    local int n; barrier(CLK_LOCAL_MEM_FENCE);
    p[get_global_id(0)] = exp(p[0]) * M_PI_F + read_imagef(i, s, (int2)(atomic_inc(&n))) * (float)0.1;
    printf(\"%d\", as_int(FLT_MAX));
}";

#[derive(Debug, PartialEq)]
struct ParsedText {
    ir: String,
    log: String,
    dependencies: Vec<Dependency>,
}

fn build_source(source: &Source) -> Result<ParsedText, String> {
    on_compiler_stack(|| {
        let session = LlvmSession::new();
        let parsed =
            parse(session.context(), source, &Probe::default()).map_err(|error| error.to_string())?;
        Ok(ParsedText { ir: parsed.module.to_string(), log: parsed.log, dependencies: parsed.dependencies })
    })
}

fn source<'a>(text: &'a [u8], options: &'a BuildOptions) -> Source<'a> {
    Source { options: Cow::Borrowed(options), ..Source::plain(text, DeviceKind::Cpu) }
}

fn build(text: impl AsRef<[u8]>, options: &str) -> Result<ParsedText, String> {
    build_source(&source(text.as_ref(), &BuildOptions::parse(options.as_bytes()).unwrap()))
}

/// Runs Clang on a source with this PCH and these limits, and says whether the PCH was used.
fn run_job(source: &Source, pch: Option<&[u8]>, limits: ParseLimits) -> Result<bool, String> {
    let mut job = ClangJob {
        dialect: dialect(source).unwrap(),
        arguments: &arguments(dialect(source).unwrap(), source).unwrap(),
        source_name: b"job.cl",
        source: &source.text,
        pch,
        definitions: b"",
        limits,
    };
    on_compiler_stack(|| run(LlvmSession::new().context(), &mut job, source, &Probe::default()).map(drop))
        .map_err(|error| error.to_string())?;
    Ok(job.pch.is_some())
}

#[track_caller]
fn assert_refused(text: &str, reason: &str) {
    let log = build(text, "").expect_err(reason);
    assert!(log.contains(reason), "{}", &log[..log.len().min(600)]);
}

#[test]
fn the_pch_changes_nothing() {
    let all = [
        "",
        "-cl-std=CL1.1 -Dprintf(...)=",
        "-cl-std=CL3.0",
        "-cl-fast-relaxed-math",
        "-cl-single-precision-constant",
        "-DM_PI_F=3.0f -Duchar=int -Ucl_khr_fp16",
    ];
    for device in DeviceKind::ALL {
        for text in all {
            let options = BuildOptions::parse(text.as_bytes()).unwrap();
            let with = Source { device, ..source(KERNEL.as_bytes(), &options) };
            let (with, without) =
                (build_source(&with).unwrap(), build_source(&Source { use_pch: false, ..with.clone() }));
            assert_eq!(with.ir, without.unwrap().ir, "{device:?} {text}");
            assert_eq!(with.dependencies, []);
        }
    }
}

#[test]
fn a_matching_pch_is_used_and_any_other_is_not() {
    for device in DeviceKind::ALL {
        let [old, new] = ["", "-cl-std=CL3.0"].map(|text| BuildOptions::parse(text.as_bytes()).unwrap());
        let [old, new] = [&old, &new].map(|options| Source { device, ..source(KERNEL.as_bytes(), options) });
        let pch = |source| dialect(source).unwrap().pch();
        assert_eq!(run_job(&old, pch(&old), LIMITS), Ok(true));
        assert_eq!(run_job(&new, pch(&new), LIMITS), Ok(true));
        assert_eq!(run_job(&old, pch(&new), LIMITS), Ok(false));
    }
}

#[test]
fn macros_follow_the_device() {
    let text = b"#if defined __NVPTX__ || !cl_khr_fp16 || !__IMAGE_SUPPORT__ || __OPENCL_VERSION__ != 310
        #error wrong macros
        #endif
        #ifndef cl_khr_fp64
        #error no doubles
        #endif";
    let options = BuildOptions::default();
    assert_eq!(build_source(&source(text, &options)).unwrap().log, "");
    let log = build_source(&Source { device: DeviceKind::Gen, ..source(text, &options) }).unwrap_err();
    assert!(log.contains("no doubles") && !log.contains("wrong macros"), "{log}");
    assert!(
        build("int *generic_pointer(global int *p) { return p; }", "-cl-std=CL2.0")
            .unwrap()
            .ir
            .contains("addrspace(2)")
    );
}

#[test]
fn the_log_has_file_line_and_caret() {
    let log = build("kernel void k() {\n    int a = nothing;\n}", "").unwrap_err();
    let expected = "program.cl:2:13: error: use of undeclared identifier 'nothing'
    2 |     int a = nothing;
      |             ^~~~~~~\n";
    assert_eq!(log, expected);
}

#[test]
fn an_error_after_a_row_of_carets_is_only_an_error() {
    let source = format!("kernel void k(int a) {{ int b = a & 1 ? a {} a; }}", "^".repeat(30));
    assert!(build(&source, "").unwrap_err().contains("^^ is a reserved operator"));
}

#[test]
fn warnings_follow_the_options() {
    let text = "kernel void k(global int *p) { global float *q = p; p[0] = 1.5f; }";
    assert!(build(text, "").unwrap().log.contains("warning: incompatible pointer types"));
    assert_eq!(build(text, "-w").unwrap().log, "");
    assert!(build(text, "-Werror").unwrap_err().contains("error: implicit conversion"));
}

#[test]
fn the_headers_faults_are_corrected() {
    assert!(build("constant float nothing = NAN;", "").unwrap().ir.contains("0x7FFFFFFFE0000000"));
    assert_refused("int f() { return as_int(step); }", "did you mean to call it?");
}

#[test]
fn kernel_on_anything_but_a_function_is_an_error() {
    for text in [
        "kernel void k global int *p) {}",
        "kernel void my k() {}",
        "void f(global float *kernel, int n) {}",
        "void f() { float kernel = 1; }",
        "kernel void k(), x;",
        "kernel void k(int",
        "kernel void k(globalint)(1);",
        "f(kernel void k(global int *p) {}",
        "__attribute__((device_kernel)) constant int x = 1;",
    ] {
        assert_refused(text, "error: ");
    }
    let text = "typedef void V; kernel V a(void); void __kernel b() {}
        kernel __attribute__((reqd_work_group_size(1, 1, 1))) void c(int n) __attribute__((used));
        kernel_exec(4, int) void d() {}";
    assert_eq!(build(text, "").unwrap().ir.matches("define dso_local ptx_kernel").count(), 2);
}

#[test]
fn a_macro_stays_one_macro() {
    let text = "constant int a = A, b = B;";
    let ir = build(text, "-DA=\"1 +\n2\" -DUNUSED=x\\\t-DB=4").unwrap().ir;
    assert!(ir.contains("constant i32 3") && ir.contains("constant i32 4"), "{ir}");
}

#[test]
fn files_read_as_people_save_them() {
    let dir = tempfile::tempdir().unwrap();
    let folder = dir.path().join("en-têtes à moi");
    fs::create_dir(&folder).unwrap();
    let options = format!("-I \"{}\"", folder.display());
    fs::write(folder.join("n.h"), "#define N \\\n 7\n").unwrap();
    let clean = build("#include \"n.h\"\nconstant int n = N;\n", &options).unwrap();
    fs::write(folder.join("n.h"), b"\xef\xbb\xbf/* \xa9 */\r\n#define N \\\r\n 7").unwrap();
    let saved =
        build(b"\xef\xbb\xbf#include \"n.h\"\r\n// caf\xe9\r\nconstant int n = N;", &options).unwrap();
    assert_eq!((saved.ir, saved.log), (clean.ir, clean.log));
}

#[test]
fn every_path_tried_is_recorded() {
    let dir = tempfile::tempdir().unwrap();
    let missing = dir.path().join("missing");
    let found = dir.path().join("found");
    fs::create_dir(&found).unwrap();
    fs::write(found.join("a.h"), "#pragma once\nconstant int a = 1;").unwrap();
    let options = format!("-I {} -I {}", missing.display(), found.display());
    let built = build("#include <a.h>\n#include <a.h>\n", &options).unwrap();
    let hash = blake3::hash(&fs::read(found.join("a.h")).unwrap());
    let tried = |dir: &Path, contents| Dependency { path: dir.join("a.h"), contents };
    assert_eq!(built.dependencies, [tried(&missing, None), tried(&found, Some(hash.into()))]);
    assert_refused(&format!("#include \"{}\"", found.display()), "not a plain file");
}

#[test]
fn embedded_headers_include_each_other() {
    let headers: [(&str, &[u8]); 3] = [
        ("lib/a.h", b"#include \"../b.h\""),
        ("./b.h", b"#include </c.h>"),
        ("/c.h", b"constant int c = 9;"),
    ];
    let options = BuildOptions::default();
    let built = build_source(&Source {
        headers: headers.map(|(name, text)| (name.into(), borrow(text))).into(),
        ..source(b"#include \"lib/a.h\"", &options)
    })
    .unwrap();
    assert!(built.ir.contains("constant i32 9") && built.dependencies.is_empty(), "{built:?}");
}

#[test]
fn any_function_can_be_inlined() {
    let text = "inline int f() { return 1; } __attribute__((noinline, optnone)) int g() { return 2; }
        kernel void k(global int *p) { *p = f() + g(); }";
    let ir = build(text, "").unwrap().ir;
    assert!(["optnone", "available_externally", "target-"].iter().all(|word| !ir.contains(word)), "{ir}");
}

/// Macros in which `M{levels}` is `seed`, repeated 2 to the `levels` times.
fn doubling(seed: &str, levels: usize) -> String {
    let steps = (1..=levels).map(|n| format!("#define M{n} M{0} M{0}\n", n - 1));
    format!("#define M0 {seed}\n{}", steps.collect::<String>())
}

#[test]
fn sources_that_would_kill_the_host_are_refused() {
    let in_kernel = |body: &str| format!("kernel void k(global float *p, int x) {{ {body} }}");
    assert_refused(&(doubling("!", 40) + &in_kernel("*p = M40 x;")), "the limit is");
    assert_refused(
        &(doubling("p[0] +", 40) + &in_kernel("*p = M40 x;")),
        "an expression has too many tokens",
    );
    assert_refused(&(doubling("({ x; }),", 40) + &in_kernel("M40 x;")), "an expression has too many tokens");
    assert_refused(&(doubling("if (x) *p = x; else", 14) + &in_kernel("M14;")), "too many scopes");
    assert_refused(&(doubling("!", 40) + "#if M40 1\n#endif"), "bytes of stack");
    assert_refused(&(doubling("x", 40) + "#define F(a) a\nF(M40)"), "too many tokens");
    let pasted = format!("#define P(a) a##a\n#define Q(a) P(a)\nint {}x{};", "Q(".repeat(40), ")".repeat(40));
    assert_refused(&pasted, "a token has too many bytes");
    let structs: String = (0..40).map(|n| format!("typedef struct {{ S{n} a, b; }} S{};", n + 1)).collect();
    assert_refused(
        &format!("typedef struct {{}} S0; {structs} kernel void k(S40 s) {{}}"),
        "too many members",
    );
    assert_refused("constant int a[] = {[0 ... 1000000000] = 1};", "index is too large");
    assert_refused(
        "typedef int V __attribute__((ext_vector_type(100000000))); constant V v = 1;",
        "too many elements",
    );
    let pragmas =
        "#pragma clang __debug crash\n#pragma clang __debug overflow_stack\n#pragma clang module load m";
    assert_eq!(build(pragmas, "").unwrap().log, "");

    let endless = doubling(";", 40) + "M40";
    let options = BuildOptions::default();
    let limits = ParseLimits { seconds: 0, tokens: u64::MAX, ..LIMITS };
    let log = run_job(&source(endless.as_bytes(), &options), None, limits).unwrap_err();
    assert!(log.contains("too many seconds"), "{log}");
}

#[test]
fn large_honest_sources_are_not() {
    let table = doubling("{-1, 2},", 16) + "constant int table[][2] = {M16};";
    let sum = doubling("p[1] +", 12) + "kernel void k(global float *p) { *p = M12 1; }";
    let chain = doubling("if (x) *p = x; else", 9) + "kernel void k(global int *p, int x) { M9; }";
    let sparse = "constant int a[] = {[3] = 2000000000, [65535] = 1};".to_owned();
    for text in [table, sum, chain, sparse] {
        build(text, "").unwrap();
    }
}
