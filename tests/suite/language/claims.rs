//! Each builtin that `__has_builtin` claims, of all that Clang has for our triple, builds and runs.

use cruller::Context;
use cruller::settings::TierPolicy;

use super::everywhere;
use crate::support::{Case, open, settings};

/// (parts of names, a statement in which `@` is the builtin). The first that fits is taken.
const USES: &[(&str, &str)] = &[
    ("__sync_synchronize", "@()"),
    ("lock_release", "@(P)"),
    ("compare_and_swap", "r = @(P, u, v)"),
    ("__sync", "r = @(P, v)"),
    ("lock_free", "r = @(4, 0)"),
    ("_fence", "@(ORDER SCOPE)"),
    ("compare_exchange_weak", "uint t = u; while (!@(P, &t, v, ORDER, __ATOMIC_ACQUIRE SCOPE)); r = t"),
    ("compare_exchange_strong", "uint t = u; r = @(P, &t, v, ORDER, __ATOMIC_ACQUIRE SCOPE)"),
    ("compare_exchange_n", "uint t = u; r = @(P, &t, v, 0, ORDER, __ATOMIC_ACQUIRE SCOPE)"),
    ("compare_exchange", "p[1] = u; r = @(P, p + 1, in + id + 16, 0, ORDER, __ATOMIC_ACQUIRE SCOPE)"),
    ("load_n hip_atomic_load", "r = @(P, __ATOMIC_ACQUIRE SCOPE)"),
    ("store_n hip_atomic_store", "@(P, v, __ATOMIC_RELEASE SCOPE)"),
    ("exchange_n hip_atomic_exchange", "r = @(P, v, ORDER SCOPE)"),
    ("atomic_load", "@(P, p + 1, ORDER SCOPE); r = p[1]"),
    ("atomic_store", "@(P, in + id + 16, ORDER SCOPE)"),
    ("atomic_exchange", "@(P, in + id + 16, p + 1, ORDER SCOPE); r = p[1]"),
    ("atomic_", "r = @(P, v, ORDER SCOPE)"),
    ("printf", "if (id > 99) @(\"%u\", u)"),
    ("trap unreachable", "if (id > 99) @()"),
    ("assume", "@(id < 99)"),
    ("with_probability", "r = @(u, 1, 0.5f)"),
    ("expect", "r = @(u, 1)"),
    ("prefetch", "@(P)"),
    ("nontemporal_load", "r = @(P)"),
    ("nontemporal_store", "@(v, P)"),
    ("addressof", "r = *@(u)"),
    ("convertvector", "r = @((float2)(f, g), int2).y"),
    ("shufflevector", "r = @((uint2)(u, v), (uint2)(1), 1, 2).x"),
    ("memcpy memmove", "@(&r, P, id % 5)"),
    ("memset", "@(&r, u, id % 5)"),
    ("load_half", "r = @((global half *)P) > 1"),
    ("store_half", "@(f, (global half *)P)"),
    ("complex", "r = __imag__ @(f, g)"),
    ("cimag conj creal", "r = 4 * __real__ @(__builtin_complex(f, g))"),
    ("fpclassify", "r = @(1, 2, 3, 4, 5, f)"),
    ("isfpclass", "r = @(f, 0x108)"),
    ("_overflow", "RESULT t; r = @(u, v, &t); r += t"),
    ("addc subc", "RESULT t; r = @(u, v, 1, &t); r += t"),
    ("builtin_nan", "r = __builtin_isnan(@(\"\"))"),
    ("builtin_inf huge_val", "r = f < @()"),
    ("isgreater isless isunordered copysign fmax fmin maxnum minnum", "r = (int)(4 * @(f, g))"),
    ("fma", "r = (int)(16 * @(f, g, f))"),
    ("sqrt", "r = 0.5f + 4 * @(f * f)"),
    ("signbit", "r = !@(g)"),
    ("builtin_is ceil fabs floor rint trunc", "r = (int)(4 * @(g))"),
    ("fsh", "r = @(u, v, id)"),
    ("rotate _sat _max _min", "r = @(u, v)"),
    ("abs", "r = @((int)u >> 1)"),
    ("_", "r = @(u | 16)"),
];

fn clangs_builtins() -> Vec<String> {
    let read = |table| {
        std::fs::read_to_string(format!("{}/include/clang/Basic/{table}", env!("LLVM_SYS_221_PREFIX")))
            .unwrap()
    };
    let tables = ["Builtins.inc", "BuiltinsNVPTX.inc"].map(read).concat();
    let names = tables.lines().filter_map(|line| line.split_once("StrOffsets{")?.1.split(' ').nth(2));
    names.map(String::from).collect()
}

fn claimed_by(context: &Context) -> Vec<String> {
    let all = clangs_builtins();
    let answers: String = all.iter().map(|name| format!("__has_builtin({name}),")).collect();
    let source = format!(
        "// global: {0}\n// args: out:i32:{0}\nconstant int answers[] = {{{answers}}};
        kernel void ask(global int *out) {{ out[get_global_id(0)] = answers[get_global_id(0)]; }}",
        all.len()
    );
    let answers = Case::parse("ask", &source).run(context);
    all.into_iter().zip(answers).filter_map(|(name, answer)| (answer != 0).then_some(name)).collect()
}

fn use_of(name: &str) -> String {
    let (_, statement) =
        USES.iter().find(|(parts, _)| parts.split(' ').any(|part| name.contains(part))).unwrap();
    let has_scope = name.starts_with("__scoped") || name.starts_with("__hip");
    let result = match name.trim_start_matches("__builtin_").trim_end_matches("_overflow") {
        "addcb" | "subcb" => "uchar",
        "addcs" | "subcs" => "ushort",
        "sadd" | "ssub" | "smul" => "int",
        "saddl" | "ssubl" | "smull" => "long",
        "saddll" | "ssubll" | "smulll" => "long long",
        "uaddl" | "usubl" | "umull" | "addcl" | "subcl" => "ulong",
        "uaddll" | "usubll" | "umulll" | "addcll" | "subcll" => "unsigned long long",
        _ => "uint",
    };
    statement
        .replace(" SCOPE", if has_scope { ", 1" } else { "" })
        .replace("ORDER", "__ATOMIC_SEQ_CST")
        .replace("RESULT", result)
        .replace('P', if name.ends_with("_8") { "(global ulong *)p" } else { "p" })
        .replace('@', name)
}

/// Kernels that between them use each builtin of Clang's own that `context` claims.
pub fn cases(context: &Context) -> Vec<Case> {
    let claimed = claimed_by(context);
    // The rest are OpenCL C's too, and have their own tests.
    let uses: Vec<_> = claimed.iter().filter(|name| name.starts_with("__") || *name == "printf").collect();
    let kernel = |names: &[&String]| {
        let step =
            |name: &&String| format!("{{ uint r = 0; *p = u; {}; p[1] = r; p += 32; }}\n", use_of(name));
        let source = format!(
            "// global: 16\n// args: out:i32:{} in:i32:32
            kernel void uses(global uint *out, global uint *in) {{
                uint id = get_global_id(0), u = in[id], v = in[id + 16];
                float f = u % 9 + 0.25f, g = v % 9 - 4.75f;
                global uint *p = out + 2 * id;\n{}}}",
            32 * names.len(),
            names.iter().map(step).collect::<String>()
        );
        Case::parse("uses", &source)
    };
    uses.chunks(24).map(kernel).collect()
}

#[test]
fn claimed_builtins_agree_on_every_device() {
    let cpu = open(settings(TierPolicy::One));
    for context in everywhere() {
        for case in cases(&context) {
            let differs =
                case.run(&context).iter().zip(case.run(&cpu)).position(|(&got, wanted)| got != wanted);
            let statement = differs.and_then(|word| case.source.lines().nth(6 + word / 32));
            assert_eq!(statement, None, "on {}", context.devices()[0].info().name);
        }
    }
}

#[test]
fn useful_builtins_are_claimed_and_others_are_not() {
    let claimed = claimed_by(&open(settings(TierPolicy::One)));
    let is_claimed = |name| claimed.iter().any(|each| each == name);
    let useful =
        ["__builtin_prefetch", "__builtin_nontemporal_store", "__builtin_trap", "__atomic_load_n", "sqrt"];
    assert!(useful.into_iter().all(is_claimed));
    assert!(!["__builtin_sinf", "__nvvm_read_ptx_sreg_tid_x", "sinf", "malloc"].into_iter().any(is_claimed));
}

#[test]
fn builtins_on_atomic_types_are_claimed_where_those_exist() {
    let source = "#if __has_builtin(__c11_atomic_load) && __has_builtin(__opencl_atomic_fetch_max)
        kernel void k(global atomic_int *p) {
            __c11_atomic_store(p + 1, __c11_atomic_fetch_nand(p, 6, __ATOMIC_ACQ_REL), __ATOMIC_RELEASE);
            __opencl_atomic_fetch_max(p + 2, __c11_atomic_load(p + 1, __ATOMIC_SEQ_CST), __ATOMIC_ACQUIRE, 2);
        }
        #endif";
    for context in everywhere() {
        assert!(context.build(source).unwrap().kernel("k").is_err());
        let program = context.build(cruller::Source::new(source).options("-cl-std=CL3.0")).unwrap();
        let queue = context.queue();
        let words = context.buffer_from(&[3, 0, 0]).unwrap();
        // SAFETY: the one work-item touches three words.
        unsafe { queue.launch(&program.kernel("k").unwrap(), 1, &[&words]) }.unwrap();
        assert_eq!(queue.read(&words).unwrap(), [!2, 3, 3]);
    }
}
