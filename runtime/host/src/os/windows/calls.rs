//! How we call a kernel's code, and what it calls in turn.
//!
//! That code keeps to the System V ABI on every system, so it cannot call Windows's C library directly. Nor would that
//! library give the same bits as Linux's: MinGW's `fma` rounds twice.

use std::ffi::{c_int, c_void};
use std::hint::black_box;

use half::f16;

/// The entry point of a kernel's code.
pub type Entry<Geometry> = unsafe extern "sysv64" fn(
    args: *const u8,
    geometry: *const Geometry,
    scratch: *mut u8,
    first: u64,
    end: u64,
);

macro_rules! routines {
    ($($name:ident($($parameter:ident: $type:ty),*) -> $result:ty = $body:expr;)*) => {
        /// The address of a function that LLVM calls where a processor lacks an instruction.
        pub fn routine(name: &str) -> Option<usize> {
            match name {
                $(stringify!($name) => {
                    unsafe extern "sysv64" fn routine($($parameter: $type),*) -> $result {
                        $body
                    }
                    Some(routine as *const () as usize)
                })*
                _ => None,
            }
        }
    };
}

routines! {
    // SAFETY: the caller keeps to the C function's contract.
    memcpy(to: *mut c_void, from: *const c_void, size: usize) -> *mut c_void = unsafe { libc::memcpy(to, from, size) };
    // SAFETY: as above.
    memmove(to: *mut c_void, from: *const c_void, size: usize) -> *mut c_void = unsafe { libc::memmove(to, from, size) };
    // SAFETY: as above.
    memset(to: *mut c_void, byte: c_int, size: usize) -> *mut c_void = unsafe { libc::memset(to, byte, size) };

    fma(a: f64, b: f64, c: f64) -> f64 = libm::fma(a, b, c);
    fmaf(a: f32, b: f32, c: f32) -> f32 = libm::fmaf(a, b, c);
    floor(x: f64) -> f64 = libm::floor(as_operand(x));
    floorf(x: f32) -> f32 = libm::floorf(as_operand(x));
    ceil(x: f64) -> f64 = libm::ceil(as_operand(x));
    ceilf(x: f32) -> f32 = libm::ceilf(as_operand(x));
    trunc(x: f64) -> f64 = libm::trunc(as_operand(x));
    truncf(x: f32) -> f32 = libm::truncf(as_operand(x));
    // Kernels always round to nearest.
    rint(x: f64) -> f64 = libm::roundeven(as_operand(x));
    rintf(x: f32) -> f32 = libm::roundevenf(as_operand(x));
    nearbyint(x: f64) -> f64 = libm::roundeven(as_operand(x));
    nearbyintf(x: f32) -> f32 = libm::roundevenf(as_operand(x));
    roundeven(x: f64) -> f64 = libm::roundeven(as_operand(x));
    roundevenf(x: f32) -> f32 = libm::roundevenf(as_operand(x));

    __extendhfsf2(x: Half) -> f32 = f16::from_bits(x.0.to_bits() as u16).to_f32_const();
    __truncsfhf2(x: f32) -> Half = f16::from_f32_const(x).into();
    __truncdfhf2(x: f64) -> Half = f16::from_f64_const(with_sticky_bit(x)).into();

    __divti3(a: i128, b: i128) -> i128 = a.wrapping_div(b);
    __udivti3(a: u128, b: u128) -> u128 = a / b;
    __modti3(a: i128, b: i128) -> i128 = a.wrapping_rem(b);
    __umodti3(a: u128, b: u128) -> u128 = a % b;
}

/// What an instruction would see: a NaN is quiet, and a denormal is zero if the kernel flushes those.
fn as_operand<T: From<f32> + std::ops::Mul<Output = T>>(x: T) -> T {
    x * black_box(T::from(1.0))
}

/// The conversion to a half reads only a double's high word, so that must show whether the low word has any bit set.
fn with_sticky_bit(x: f64) -> f64 {
    let is_inexact = x.to_bits() as u32 != 0;
    f64::from_bits(x.to_bits() | u64::from(is_inexact) << 32)
}

/// A half is passed in the low bits of a float's register.
#[repr(transparent)]
struct Half(f32);

impl From<f16> for Half {
    fn from(half: f16) -> Self {
        Self(f32::from_bits(half.to_bits().into()))
    }
}
