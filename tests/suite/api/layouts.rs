//! Which Rust elements a kernel's parameter takes.

use bytemuck::{Pod, Zeroable};
use cruller::settings::{DeviceChoice, TierPolicy};
use cruller::{AsArg, Context, Kernel, fields};

use super::context;
use super::stored::{as_if_of_another_release, stored};
use crate::support::{Programs, open, settings};

const TYPES: &str = "
    typedef float3 point;
    typedef float real;
    typedef struct { float mass; float3 position; } Body;
    struct Ray { float4 origin, direction; };
    typedef struct { float xyz[3]; } Packed;
    typedef union { float4 all; uint bits[4]; } Either;";

/// What a host writes for `Body` who forgets that a `float3` is aligned to 16 bytes.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct TightBody {
    mass: f32,
    position: [f32; 3],
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Body {
    mass: f32,
    padding: [f32; 3],
    position: [f32; 4],
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Vec3(f32, f32, f32);

fn kernel_of(context: &Context, parameter: &str) -> Kernel {
    context.program(format!("{TYPES} kernel void k({parameter} p) {{}}")).unwrap().kernel("k").unwrap()
}

fn refusal<T: Pod>(context: &Context, kernel: &Kernel) -> Option<String> {
    kernel.check_arg(0, &context.buffer::<T>(12).unwrap().as_arg()).err().map(|error| error.to_string())
}

#[test]
fn elements_are_refused_only_where_they_cannot_line_up() {
    let context = context();
    macro_rules! check {
        ($($pointee:literal takes [$($good:ty),*] but [$($bad:ty),*];)*) => {$(
            let kernel = kernel_of(&context, concat!("global ", $pointee, " *"));
            assert_eq!(refusal::<u8>(&context, &kernel), None);
            $(assert_eq!(refusal::<$good>(&context, &kernel), None);)*
            $(assert!(refusal::<$bad>(&context, &kernel).is_some(), "{} took {}", $pointee, stringify!($bad));)*
        )*};
    }
    check! {
        "float3" takes [f32, [f32; 4], [[f32; 4]; 3], TightBody, Body] but [[f32; 3], [[f32; 3]; 4], Vec3, [i32; 3]];
        "point" takes [f32, [f32; 4]] but [[f32; 3], i32];
        "float4" takes [f32, [f32; 2], [f32; 16], [u32; 4]] but [[f32; 3], [f32; 6], [f64; 2], f64, u16];
        "float" takes [[f32; 3], Vec3, Body] but [u32, [f64; 3], [u8; 3]];
        "real" takes [f32] but [f64];
        "uint" takes [i32, [u8; 4], [f32; 4], u16] but [f32, u64];
        "uchar3" takes [[u8; 4], u32] but [[u8; 3]];
        "half4" takes [u16, [u16; 4], u32] but [[u16; 3], f32];
        "uchar" takes [f32, [u8; 3], Body] but [];
        "void" takes [f64, Vec3] but [];
        "Body" takes [f32, Body, [Body; 2], [f32; 8]] but [TightBody, Vec3, [f32; 4], [f32; 7]];
        "struct Ray" takes [f32, [f32; 4], Body, TightBody] but [Vec3, [Vec3; 2]];
        "Packed" takes [Vec3, [f32; 3], [f32; 6]] but [TightBody, [f32; 4]];
        "Either" takes [[u32; 4], [f32; 2]] but [Vec3];
        "struct Undefined" takes [Vec3] but [];
    }
}

#[test]
#[cfg_attr(windows, ignore = "needs the compiler")]
fn a_refusal_gives_both_layouts_on_every_device_and_from_binaries() {
    for device in [DeviceChoice::Cpu, DeviceChoice::GenSimulator, DeviceChoice::NvidiaPtx] {
        let context = open(settings(TierPolicy::One).devices([device]));
        let program = context.build(format!("{TYPES} kernel void k(constant Body *p) {{}}")).unwrap();
        let binary = program.modules()[0].binary().unwrap().to_vec();
        for program in [
            program,
            context.load(&binary).unwrap(),
            context.load(&as_if_of_another_release(&binary)).unwrap(),
        ] {
            assert_eq!(
                refusal::<TightBody>(&context, &program.kernel("k").unwrap()).unwrap(),
                "argument 0 of k is `Body* p`, but was given elements that do not line up with it: `Body` has 32 bytes \
                (float mass at 0, float3 position at 16, 12 bytes of padding), but `suite::api::layouts::TightBody` has \
                16 bytes; if that is meant, pass the elements as bytes"
            );
        }
    }
}

#[test]
fn a_value_s_refusal_tells_of_the_padding() {
    let context = context();
    let error = kernel_of(&context, "float3").check_arg(0, &[0.0f32; 3].as_arg()).unwrap_err().to_string();
    assert!(
        error.ends_with("12 bytes in place of 16: `float3` has 16 bytes (3 x float, 4 bytes of padding)"),
        "{error}"
    );
}

#[test]
#[cfg(target_os = "linux")]
fn a_spirv_module_tells_its_layouts_too() {
    let context = context();
    let source = format!("{TYPES} kernel void k(global float4 *p, Body b) {{ *p += *p; }}");
    let kernel = context.build_spirv(&crate::spirv::clang(&source)).unwrap().kernel("k").unwrap();
    assert!(refusal::<Vec3>(&context, &kernel).unwrap().contains("`float4` has 16 bytes"));
    let error = kernel.check_fields(1, &fields!(TightBody { mass, position })).unwrap_err().to_string();
    assert!(error.contains("has 32 bytes (member 0 at 0"), "{error}");
}

#[test]
#[cfg_attr(windows, ignore = "needs the compiler")]
fn the_first_release_s_binaries_know_their_numbers() {
    let context = context();
    let program = context.load(&std::fs::read(stored("fold-0.1.0.bin")).unwrap()).unwrap();
    let fold = program.kernel("fold").unwrap();
    assert!(refusal::<[u8; 3]>(&context, &fold).unwrap().contains("`uint` has 4 bytes"));
}

#[test]
fn fields_are_compared_by_their_offsets() {
    let context = context();
    for parameter in ["Body", "global const Body *"] {
        let kernel = kernel_of(&context, parameter);
        kernel.check_fields(0, &fields!(Body { mass, position })).unwrap();
        let error = kernel.check_fields(0, &fields!(Body { mass, padding })).unwrap_err().to_string();
        assert!(
            error.contains("float3 position at 16") && error.ends_with("(mass at 0, padding at 4)"),
            "{error}"
        );
        assert!(kernel.check_fields(0, &fields!(Body { mass })).is_err());
        assert!(kernel.check_fields(1, &fields!(Body { mass, position })).is_err());
    }
    assert!(kernel_of(&context, "global float3 *").check_fields(0, &fields!(Vec3 { 0, 1, 2 })).is_err());
}
