//! What Clang accepts beyond OpenCL C either runs on every device, or is a build error that names the cause.

#[cfg(target_os = "linux")]
mod claims;

use cruller::Context;
use cruller::settings::{DeviceChoice, TierPolicy};

use crate::kernels::expected;
use crate::support::{Case, Programs, RUNNING_DEVICES, open, settings};

#[cfg(target_os = "linux")]
pub use self::claims::cases as uses_of_claimed_builtins;

pub const FOLDER: &str = "tests/language";

/// Every tier of the devices that run on any machine.
fn everywhere() -> impl Iterator<Item = Context> {
    RUNNING_DEVICES.iter().flat_map(|&device| {
        [TierPolicy::One, TierPolicy::Two].map(|tier| open(settings(tier).devices([device])))
    })
}

/// Row `i` gets a `long long` from the input, its conversions, a float, and the conversions of that.
pub fn wide_conversions() -> Case {
    let source = "// global: 512\n// args: out:i32:12288 in:i32:4096
        typedef unsigned long long u128;
        kernel void convert(global u128 *out, global const u128 *in) {
            size_t i = get_global_id(0);
            // Ties, and numbers just beside them, are what a conversion in two steps gets wrong.
            u128 tie = (in[2 * i] >> 103 | 1) << 103;
            u128 x = (i & 1 ? in[2 * i] : tie + i % 3 - 1) >> i / 4;
            float f = ldexp((float)(int)in[2 * i + 1], (int)i / 4 - 32);
            out += 6 * i;
            out[0] = x;
            out[1] = (u128)as_uint((float)x) << 32 | as_uint((float)(long long)x);
            out[2] = as_uint(f);
            out[3] = (long long)f;
            out[4] = (u128)fabs(f);
        #ifdef cl_khr_fp64
            out[5] = (u128)as_ulong((double)x) << 64 | as_ulong((double)(long long)(double)(long long)x);
        #else
            out[5] = 0;
        #endif
        }";
    Case::parse("convert", source)
}

pub fn check_wide_conversions(context: &Context) {
    let words: Vec<u128> = bytemuck::pod_collect_to_vec(&wide_conversions().run(context));
    for &[x, singles, f, signed, unsigned, doubles] in words.as_chunks().0 {
        let f = f32::from_bits(f as u32);
        assert_eq!(
            singles,
            u128::from((x as f32).to_bits()) << 32 | u128::from((x as i128 as f32).to_bits()),
            "{x}"
        );
        assert_eq!((signed as i128, unsigned), (f as i128, f.abs() as u128), "{f}");
        if context.devices()[0].info().kind.language().fp64 {
            assert_eq!(
                doubles,
                u128::from((x as f64).to_bits()) << 64 | u128::from((x as i128 as f64).to_bits()),
                "{x}"
            );
        }
    }
}

#[test]
fn long_long_converts_as_rust_does() {
    everywhere().for_each(|context| check_wide_conversions(&context));
}

#[test]
fn halves_are_passed_by_value() {
    let source = "#pragma OPENCL EXTENSION cl_khr_fp16 : enable
        kernel void k(global float *out, char a, half b, half c, half4 d) { *out = a + b * c + d.w; }";
    for context in everywhere() {
        let kernel = context.program(source).unwrap().kernel("k").unwrap();
        let out = context.buffer::<f32>(1).unwrap();
        let queue = context.queue();
        let two = 0x4000u16;
        let three = 0x4200u16;
        let quarter = 0x3400u16;
        // SAFETY: the one work-item writes the one float.
        unsafe { queue.launch(&kernel, 1, &[&out, &1i8, &two, &three, &[0, 0, 0, quarter]]) }.unwrap();
        assert_eq!(queue.read(&out).unwrap(), [7.25]);
    }
}

#[test]
fn extensions_of_c_give_the_stated_results() {
    for context in everywhere() {
        for case in Case::all_in(FOLDER) {
            assert_eq!(
                case.run(&context),
                expected(&case),
                "{} on {}",
                case.name,
                context.devices()[0].info().name
            );
        }
    }
}

#[test]
#[cfg_attr(windows, ignore = "needs the compiler")]
fn what_no_device_can_run_is_a_build_error() {
    for device in [DeviceChoice::Cpu, DeviceChoice::GenSimulator, DeviceChoice::NvidiaPtx] {
        let context = open(settings(TierPolicy::One).devices([device]));
        for (body, reason) in [
            ("__bf16 x = p[0]; p[0] = x * x;", "no type __bf16, in 'k'"),
            ("p[0] = *(global __bf16 *)p;", "no type __bf16"),
            ("*(global __bf16 *)p = 1;", "no type __bf16"),
            ("constant __bf16 table[] = {1, 2}; *p = ((constant short *)table)[(int)*p];", "no type __bf16"),
            ("*(__attribute__((address_space(7))) int *)(long)p = 1;", "no address space 7"),
            ("p = __builtin_elementwise_abs(p);", "llvm.fabs"),
            (
                "__atomic_fetch_add((global short *)p, 1, __ATOMIC_SEQ_CST);",
                "no atomic operation of this size",
            ),
        ] {
            let built = context.build(format!("kernel void k(global float *p) {{ {body} }}").as_str());
            let error = built.err().unwrap_or_else(|| panic!("built: {body}")).to_string();
            assert!(error.contains(reason), "{body}\ngave\n{error}");
        }
        for (source, reason) in [
            ("kernel void k(read_only pipe int p) {}", "no device has pipes"),
            (
                "kernel void k() { enqueue_kernel(get_default_queue(), 0, ndrange_1D(1), ^{}); }",
                "device-side enqueue",
            ),
            ("__attribute__((intel_reqd_sub_group_size(5))) kernel void k() {}", "requires sub-groups of 5"),
        ] {
            let error = context
                .build(cruller::Source::new(source).options("-cl-std=CL2.0"))
                .err()
                .unwrap()
                .to_string();
            assert!(error.contains(reason), "{source}\ngave\n{error}");
        }
    }
}
