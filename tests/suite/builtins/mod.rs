//! The builtin library, checked against references of higher precision.
//!
//! Every result must also have the same bits at both tiers, as a scalar and in a vector, and with its
//! arguments known to the compiler. `CRULLER_TEST_DEVICE` names another device than the CPU. `KEEP` names a
//! folder for a checksum of each launch, by which two machines can be compared.

mod conversions;
mod geometry;
mod halves;
mod images;
mod integers;
mod math;
mod reference;

use std::fmt::Debug;

use bytemuck::Pod;
use cruller::settings::TierPolicy;
use cruller::{AsArg, Context, Program, Source};

use crate::support::{keep_file, open, settings};

/// One source, built for each tier.
struct Tiers {
    built: [(Context, Program); 2],
    /// Of the source and its options.
    checksum: u32,
}

impl Tiers {
    fn build(source: &str, options: &str) -> Self {
        let built = [TierPolicy::One, TierPolicy::Two].map(|tier| {
            let mut settings = settings(tier);
            if let Some(device) = std::env::var_os("CRULLER_TEST_DEVICE") {
                settings.set("OCL_DEVICES", device).unwrap();
            }
            let context = open(settings);
            let source = format!("#pragma OPENCL EXTENSION cl_khr_fp16 : enable\n{source}");
            let program = context.build(Source::new(source).options(options));
            (context, program.unwrap_or_else(|error| panic!("{error}")))
        });
        Self { built, checksum: crc32fast::hash([source, options].concat().as_bytes()) }
    }

    /// Runs a kernel that takes an output and these inputs. Each work-item gives `per_item` results.
    fn run_at<In: Pod, Out: Pod>(
        &self,
        tier: usize,
        kernel: &str,
        inputs: &[&[In]],
        [items, per_item]: [usize; 2],
    ) -> Vec<Out> {
        let (context, program) = &self.built[tier - 1];
        let given = checksum_of(&inputs.concat());
        let output = context.buffer::<Out>(items * per_item).unwrap();
        let inputs: Vec<_> = inputs.iter().map(|input| context.buffer_from(input).unwrap()).collect();
        let mut args: Vec<&dyn AsArg> = vec![&output];
        args.extend(inputs.iter().map(|input| input as &dyn AsArg));
        let queue = context.queue();
        // SAFETY: each kernel of these tests touches only its own elements, and the inputs cover them.
        unsafe { queue.launch(&program.kernel(kernel).unwrap(), items, &args) }.unwrap();
        let results = queue.read(&output).unwrap();
        let name = format!("{kernel}-{:08x}-{given:08x}-tier-{tier}", self.checksum);
        keep_file(&name, &checksum_of(&results).to_le_bytes());
        results
    }
}

fn checksum_of(values: &[impl Pod]) -> u32 {
    crc32fast::hash(bytemuck::cast_slice(values))
}

/// `half`, `float` or `double`.
trait Real: Pod + Debug + Into<f64> {
    const NAME: &str;
    const DIGITS: i32;
    const MIN_EXPONENT: i32;
    fn round_from(value: f64) -> Self;
    fn from_random(bits: u64) -> Self;
    fn neighbours(self) -> [Self; 2];

    /// All values, of a type that has few enough.
    fn every() -> Vec<Self> {
        Vec::new()
    }

    /// Equal bits, or both NaN.
    fn same(self, other: Self) -> bool {
        let (a, b): (f64, f64) = (self.into(), other.into());
        a.to_bits() == b.to_bits() || a.is_nan() && b.is_nan()
    }

    /// Whether this is a NaN other than `NAN`, which is all ones but the sign.
    fn is_other_nan(self) -> bool {
        let canonical = Self::from_random(u64::MAX >> (65 - 8 * size_of::<Self>()));
        self.into().is_nan() && bytemuck::bytes_of(&self) != bytemuck::bytes_of(&canonical)
    }
}

macro_rules! real {
    ($type:ty, $name:literal) => {
        impl Real for $type {
            const NAME: &str = $name;
            const DIGITS: i32 = <$type>::MANTISSA_DIGITS as i32;
            const MIN_EXPONENT: i32 = <$type>::MIN_EXP;

            fn round_from(value: f64) -> Self {
                value as Self
            }

            fn from_random(bits: u64) -> Self {
                Self::from_bits(bits as _)
            }

            fn neighbours(self) -> [Self; 2] {
                [self.next_down(), self.next_up()]
            }
        }
    };
}
real!(f32, "float");
real!(f64, "double");

/// The values at which functions have their special cases.
fn specials<T: Real>() -> Vec<T> {
    let largest = T::round_from(f64::INFINITY).neighbours()[0].into();
    let smallest = T::round_from(0.0).neighbours()[1].into();
    let sizes = [0.0, smallest, 0.5, 1.0, 2.0, 2.5, 3.0, 1e9, largest, f64::INFINITY];
    sizes.into_iter().flat_map(|size| [size, -size]).chain([f64::NAN]).map(T::round_from).collect()
}

/// Any bits, moderate sizes, subnormals, and values beside 1, small integers and multiples of pi / 2.
fn random<T: Real>(rng: &mut fastrand::Rng) -> T {
    let spread = rng.f64() * 2.0 - 1.0;
    let value = T::round_from(match rng.u8(..8) {
        0 | 1 => return T::from_random(rng.u64(..)),
        2 | 3 => spread * 2f64.powi(rng.i32(-2..11)),
        4 => 1.0 + spread * 2f64.powi(-rng.i32(1..T::DIGITS)),
        5 => spread * 2f64.powi(T::MIN_EXPONENT + 2) * 2f64.powi(-rng.i32(0..T::DIGITS)),
        6 => (spread * 2f64.powi(rng.i32(2..9))).round() / 2.0,
        _ => (spread * 2f64.powi(rng.i32(2..24))).round() * std::f64::consts::FRAC_PI_2,
    });
    value.neighbours().get(rng.usize(..4)).copied().unwrap_or(value)
}
