//! What a build finds out about a kernel, for the runtime to act on.

use cruller::{Context, KernelInfo};

use super::context;
use crate::support::Programs;

const HELPERS: &str = "
    float get(global float *from) { return from[1]; }
    void put(global float *to, global float *from) { *to = get(from); }
    global float *next(global float *at) { return at + 1; }
    void redirect(global float **variable, global float *to) { *variable = to; }
    void put_at(ulong address) { *(global float *)address = 1; }
    global float *at(ulong address) { return (global float *)address; }
    float sum(global float *from, int n) { float all = 0; while (n--) all += from[n]; return all; }
    typedef struct { float part[1000]; } Large;
    kernel void other(global float *to, global float *from) { *to = *from; }";

fn info(context: &Context, parameters: &str, body: &str) -> KernelInfo {
    let source = format!("{HELPERS} kernel void k({parameters}) {{ {body} }}");
    context.program(source).unwrap().kernel("k").unwrap().info().clone()
}

fn written(info: &KernelInfo) -> String {
    assert_eq!(info.may_write.len(), info.args.len());
    info.args
        .iter()
        .zip(&info.may_write)
        .filter(|(_, is_written)| **is_written)
        .map(|(arg, _)| &*arg.name)
        .collect()
}

#[test]
fn a_buffer_counts_as_written_unless_the_code_only_reads_it() {
    let context = context();
    let parameters =
        "global float *a, global float *b, const global float *c, ulong n, local float *l, constant float *k";
    for (body, expected) in [
        ("", ""),
        ("a[n] = b[n] + c[n] + *k; *l = 1;", "a"),
        ("put(a, b);", "a"),
        ("other(b, a);", "b"),
        ("*next(a) = *next(b);", "a"),
        ("for (global float *p = b; p != b + n; p++) *a++ = *p;", "a"),
        ("*(n ? a : b) = *c;", "ab"),
        ("global float *p = a; while (n--) { *p = 1; p = b; }", "ab"),
        ("*(global float *)c = *a;", "c"),
        ("vstore4(vload4(0, b) + vload_half4(0, (global half *)c), 0, a);", "a"),
        ("vstore_half(*a, 0, (global half *)b);", "b"),
        ("atomic_inc((global int *)b);", "b"),
        ("__atomic_fetch_add((global int *)a, __atomic_load_n((global int *)b, 0), 0);", "a"),
        ("*l = sincos(*a, b) + frexp(*a, (global int *)c);", "bc"),
        ("async_work_group_copy(l, a, n, 0); async_work_group_strided_copy(b, l, n, 2, 0);", "b"),
        ("prefetch(a, n); __builtin_prefetch(b); printf(\"%p\", c);", ""),
        ("*(global Large *)a = *(global Large *)b;", "a"),
        ("__builtin_memset(b, 0, n);", "b"),
        ("*a = *(global float *)n + *at(n);", "a"),
        ("a[b - a] = *c;", "ab"),
        ("union { global float *p; long n; } x = {a}, y = {b}; a[(y.n - x.n) / 4] = *c;", "ab"),
        ("*(global float *global *)a = b;", "ab"),
        ("**(global float *global *)a = 1;", "abc"),
        ("global float *p = a; redirect(&p, b); *p = 1;", "abc"),
        ("global float *p = a; *(ulong *)&p = n; *p = 1;", "abc"),
        ("global float *both[] = {a, b}; *both[n] = 1;", "abc"),
        ("put_at(n);", "abc"),
        ("*at(n) = 1;", "abc"),
        ("global float *p = 0; p[n / 4] = 1;", "abc"),
    ] {
        assert_eq!(written(&info(&context, parameters, body)), expected, "{body}");
    }
}

#[test]
fn an_image_counts_as_written_only_if_it_can_be() {
    let context = context();
    let parameters = "read_only image2d_t r, write_only image2d_t w, sampler_t s, global int *p";
    for (body, expected) in [
        ("write_imagef(w, (int2)0, read_imagef(r, s, (int2)0));", "w"),
        ("*p = get_image_width(w);", "p"),
        ("put_at(*p);", "wp"),
    ] {
        assert_eq!(written(&info(&context, parameters, body)), expected, "{body}");
    }
}

#[test]
fn only_a_kernel_that_repeats_nothing_has_a_bound_on_its_work() {
    let context = context();
    let most = |body| info(&context, "global float *a, local float *l, int n", body).most_operations;
    for body in [
        "while (n--) a[n] = 0;",
        "again: if (--n) goto again;",
        "*a = sum(a, n);",
        "async_work_group_copy(l, a, n, 0);",
        "printf(\"text\");",
        "__builtin_memset(a, 0, n);",
        "*a = fmod(*a, *l);",
    ] {
        assert_eq!(most(body), None, "{body}");
    }
    let plain = most("do { if (n) a[get_global_id(0)] = 1; } while (0);").unwrap();
    assert!(plain < 100, "{plain}");
    assert!(most("put(a, a); put(a, a);").unwrap() > most("put(a, a);").unwrap() + 10);
    assert!(most("*a = exp(*a);").unwrap() > 100);
    assert!(most("*(global Large *)a = *(local Large *)l;").unwrap() > 1000);
    assert!(most("Large cleared; *a = cleared.part[n];").unwrap() > 1000);
}
