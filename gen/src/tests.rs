//! Seeded property tests: Gen IR is compiled, run on the simulator, and compared with the host's arithmetic.

use std::ops::Range;

use cruller_abi::Argument;
use cruller_gen_sim::SimOptions;
use fastrand::Rng;

use crate::dispatch::{DispatchError, Dispatcher, Driver, LaunchParameters, LoadedKernel, Simulated};
use crate::ir::Signedness::{Signed, Unsigned};
use crate::ir::{Address, Binary, Builder, Condition, Function, Int, Parameter, Space, Unary, Value};
use crate::machine::allocate::{RegLocation, allocate};
use crate::machine::check::check;
use crate::machine::coalesce::coalesce;
use crate::machine::liveness::Liveness;
use crate::machine::{MachineProgram, Reg, RegKind};
use crate::{Kernel, Mode, compile, select};

const ITEMS: usize = 200;
const MODES: [Mode; 2] = [Mode { simd: 16, may_spill: false }, Mode { simd: 8, may_spill: true }];

/// A kernel whose work-items each replace the first of two 128-bit numbers with `operation` of both.
fn kernel(operation: impl FnOnce(&mut Builder, Int, Int) -> Int) -> Function {
    let mut builder = Builder::new("test");
    let pairs = Int::new(builder.parameter(0, Parameter::GlobalPointer), 64);
    let (item, zero) = (builder.local_id(0), builder.constant(0));
    let offset = Int::new([builder.binary_with(Binary::ShiftLeft, item, 5), zero], 64);
    let pair = Address { space: Space::Global, base: builder.int_add(&pairs, &offset), offset: 0 };
    let [a, b] = [0, 16].map(|offset| builder.load(&pair.plus(offset), 16, 4, false));
    let result = operation(&mut builder, a, b);
    let result = builder.resize(&result, 128, Unsigned);
    builder.store(&pair, &result, 4, false);
    builder.finish().unwrap()
}

fn run(function: &Function, mode: Mode, pairs: &[[u128; 2]]) -> Vec<u128> {
    let kernel = LoadedKernel::new(compile(function, mode).unwrap()).unwrap();
    let (mut pairs, size) = (pairs.to_vec(), size_of_val(pairs) as u64);
    let range = cruller_abi::Range {
        dimensions: 1,
        offset: [0; 3],
        global: [pairs.len() as u64, 1, 1],
        local: [pairs.len() as u32, 1, 1],
    };
    let args = [Argument::Buffer { address: pairs.as_mut_ptr() as u64, size }];
    let mut dispatcher =
        Dispatcher::new(Simulated::new(SimOptions { contrary_partner: true, checks_shared_reads: true }))
            .unwrap();
    // SAFETY: the one buffer outlives the call.
    unsafe {
        dispatcher.run(&kernel, &mut LaunchParameters { range: &range, args: &args, printf_buffer: &mut [] })
    }
    .unwrap();
    pairs.into_iter().map(|[result, _]| result).collect()
}

/// Numbers of every size, with long runs of ones and zeros for the carries to cross.
fn number(random: &mut Rng) -> u128 {
    let bits =
        if random.bool() { random.u128(..) } else { u128::MAX << random.u32(..128) } >> random.u32(..128);
    if random.bool() { bits } else { !bits }
}

#[test]
fn integers_of_any_width_compute_as_the_hosts_do() {
    type Built = fn(&mut Builder, &Int, &Int) -> Int;
    /// Takes the operands as unsigned, as signed, and their width.
    type Expected = fn([u128; 2], [i128; 2], u32) -> Option<u128>;
    let operations: [(Built, Expected); 16] = [
        (Builder::int_add, |[a, b], _, _| Some(a.wrapping_add(b))),
        (Builder::int_subtract, |[a, b], _, _| Some(a.wrapping_sub(b))),
        (Builder::int_multiply, |[a, b], _, _| Some(a.wrapping_mul(b))),
        (Builder::int_shift_left, |[a, b], _, bits| (b < bits.into()).then(|| a << b)),
        (
            |out, a, b| out.int_shift_right(a, b, Unsigned),
            |[a, b], _, bits| (b < bits.into()).then(|| a >> b),
        ),
        (
            |out, a, b| out.int_shift_right(a, b, Signed),
            |[_, b], [a, _], bits| (b < bits.into()).then(|| (a >> b) as u128),
        ),
        (|out, a, b| out.int_divide(a, b, Unsigned)[0].clone(), |[a, b], _, _| a.checked_div(b)),
        (|out, a, b| out.int_divide(a, b, Unsigned)[1].clone(), |[a, b], _, _| a.checked_rem(b)),
        (|out, a, b| out.int_divide(a, b, Signed)[0].clone(), |_, [a, b], _| Some(a.checked_div(b)? as u128)),
        (|out, a, b| out.int_divide(a, b, Signed)[1].clone(), |_, [a, b], _| Some(a.checked_rem(b)? as u128)),
        (|out, a, b| out.int_extreme(Condition::Lt, Signed, a, b), |_, [a, b], _| Some(a.min(b) as u128)),
        (|out, a, b| out.int_extreme(Condition::Gt, Unsigned, a, b), |[a, b], _, _| Some(a.max(b))),
        (|out, a, _| out.int_abs(a), |_, [a, _], _| Some(a.unsigned_abs())),
        (|out, a, _| out.int_reverse_bits(a), |[a, _], _, bits| Some(a.reverse_bits() >> (128 - bits))),
        (
            |out, a, _| Int::new([out.int_leading_zeros(a)], 32),
            |[a, _], _, bits| Some((a.leading_zeros() + bits - 128).into()),
        ),
        (
            |out, a, _| Int::new([out.int_to_float(a, Signed)], 32),
            |_, [a, _], _| Some((a as f32).to_bits().into()),
        ),
    ];
    let mut random = Rng::with_seed(1);
    for bits in [3, 8, 16, 24, 32, 33, 48, 64, 65, 96, 128] {
        for (index, (built, expected)) in operations.into_iter().enumerate() {
            let second =
                |random: &mut Rng| if random.bool() { number(random) } else { random.u32(..bits).into() };
            // The folding rules get their turn where the second operand is a constant.
            for constant in [None, Some(second(&mut random)), Some(1 << random.u32(..bits))] {
                let pairs: Vec<_> = (0..ITEMS)
                    .map(|_| [number(&mut random), constant.unwrap_or_else(|| second(&mut random))])
                    .collect();
                let mut result_bits = 0;
                let function = kernel(|out, a, b| {
                    let b = constant.map_or(b, |constant| out.int(constant as i128, 128));
                    let result = built(out, &a.truncated(bits), &b.truncated(bits));
                    result_bits = result.bits;
                    result
                });
                let mode = if bits > 64 { MODES[1] } else { MODES[random.usize(..2)] };
                for (pair, got) in pairs.iter().zip(run(&function, mode, &pairs)) {
                    let raised = pair.map(|operand| operand << (128 - bits));
                    let expected = expected(
                        raised.map(|top| top >> (128 - bits)),
                        raised.map(|top| top as i128 >> (128 - bits)),
                        bits,
                    );
                    let mask = u128::MAX >> (128 - result_bits);
                    assert!(
                        expected.is_none_or(|expected| expected & mask == got),
                        "operation {index} on {bits} bits: {pair:x?} gave {got:x}"
                    );
                }
            }
        }
    }
}

#[test]
fn division_is_exact_where_it_can_be_and_otherwise_within_an_ulp() {
    let function = kernel(|out, a, b| Int::new([out.divide(a.low(), b.low())], 32));
    let special = [0.0, 1.0, 3.0, f32::MAX, f32::MIN_POSITIVE, 1e-45, f32::INFINITY, f32::NAN];
    let special: Vec<_> = special.into_iter().flat_map(|value| [value, -value]).collect();
    let mut random = Rng::with_seed(2);
    let mut pairs: Vec<_> = special.iter().flat_map(|&a| special.iter().map(move |&b| [a, b])).collect();
    pairs.extend((0..20_000).map(|_| [0; 2].map(|_| f32::from_bits(random.u32(..)))));
    let exact = pairs.len();
    pairs.extend(
        (0..2000)
            .map(|_| (random.i16(..) >> 4, random.i16(1..4096)))
            .map(|(a, b)| [f32::from(a) * f32::from(b), b.into()]),
    );
    let bits: Vec<_> = pairs.iter().map(|pair| pair.map(|value| u128::from(value.to_bits()))).collect();
    let results = bits.chunks(512).flat_map(|group| run(&function, MODES[0], group));
    for (index, (&[a, b], got)) in pairs.iter().zip(results).enumerate() {
        let (got, expected) = (f32::from_bits(got as u32), a / b);
        let error = got.to_bits().abs_diff(expected.to_bits());
        assert!(
            error <= u32::from(index < exact) || (got.is_nan() && expected.is_nan()),
            "{a:e} / {b:e} gave {got:e}"
        );
    }
}

#[test]
fn floats_become_longs_exactly() {
    let function = kernel(|out, a, _| out.float_to_int(a.low(), 64, Signed));
    let mut random = Rng::with_seed(3);
    let floats: Vec<_> = (0..ITEMS).map(|_| (number(&mut random) as i64 / 2) as f32 * 0.75).collect();
    let pairs: Vec<_> = floats.iter().map(|float| [float.to_bits().into(), 0]).collect();
    assert!(
        run(&function, MODES[0], &pairs)
            .into_iter()
            .eq(floats.iter().map(|&float| u128::from(float as i64 as u64)))
    );
}

#[test]
fn a_phi_of_one_constant_is_that_constant_to_every_user() {
    const BITS: u32 = 0xc0a1_82f3;
    type Built = fn(&mut Builder, Value, Value) -> Value;
    fn field(out: &mut Builder, word: Value, start: u32, bits: u32) -> Value {
        let field = out.field(&[word], start, bits);
        out.resize(&field, 32, Unsigned).low()
    }
    // Each of these reads the constant through an operation that an instruction can absorb.
    let uses: [(Built, u32); 5] = [
        (|out, zero, phi| out.subtract(zero, phi), BITS.wrapping_neg()),
        (|out, _, phi| field(out, phi, 8, 8), 0x82),
        (
            |out, zero, phi| {
                let top = field(out, phi, 16, 16);
                out.binary(Binary::Or, zero, top)
            },
            0xc0a1,
        ),
        (
            |out, zero, phi| {
                let negated = out.unary(Unary::FNegate, phi);
                out.binary(Binary::FAdd, zero, negated)
            },
            BITS ^ 1 << 31,
        ),
        (
            |out, zero, phi| {
                let size = out.unary(Unary::FAbs, phi);
                out.binary(Binary::FAdd, zero, size)
            },
            BITS ^ 1 << 31,
        ),
    ];
    let results = uses.map(|(built, _)| {
        let function = kernel(|out, zero, _| {
            let (before, after, constant) = (out.current_block(), out.new_block(), out.constant(BITS));
            out.jump(after);
            out.switch_to(after);
            let phi = out.phi();
            out.export(before, phi, constant);
            Int::new([built(out, zero.low(), phi)], 32)
        });
        MODES.map(|mode| run(&function, mode, &[[0; 2]])[0] as u32)
    });
    assert_eq!(results, uses.map(|(_, expected)| [expected; 2]));
}

/// Has a loop that work-items leave at different times, with a message in it.
fn looping_program() -> MachineProgram {
    let function = kernel(|out, a, b| {
        let (before, body, after) = (out.current_block(), out.new_block(), out.new_block());
        out.jump(body);
        out.switch_to(body);
        let count = out.phi();
        let shared = Address { space: Space::Local, base: out.local_variable(4, 4), offset: 0 };
        out.fence(Space::Local);
        let seen = out.load(&shared, 4, 4, true);
        let next = out.binary_with(Binary::Add, count, 1);
        out.export(before, count, a.low());
        out.export(body, count, next);
        let goes_on = out.compare(Condition::Lt, Unsigned, next, b.low());
        out.branch(goes_on, body, after);
        out.switch_to(after);
        seen
    });
    select::select(&function, MODES[0]).unwrap()
}

#[test]
fn the_checker_catches_a_value_that_is_overwritten() {
    let program = looping_program();
    let liveness = Liveness::of(&program);
    let sound = allocate(&program, &liveness, &coalesce(&program, &liveness)).unwrap();
    assert_eq!(check(&program, &sound), Ok(()));
    let body = &program.blocks[1].instructions;
    let responses: Vec<Reg> = body
        .iter()
        .filter_map(|instruction| instruction.message())
        .map(|message| message.response[0])
        .collect();
    let [fence, seen] = responses[..] else { panic!("{responses:?}") };
    let limit = body.iter().rev().find(|instruction| instruction.condition.is_some()).unwrap().sources[1]
        .reg()
        .unwrap();
    assert_eq!((program.kind(fence), program.kind(limit)), (RegKind::Whole(1), RegKind::Varying));

    let moved = |reg: Reg, location| {
        let mut wrong = sound.clone();
        wrong.locations[reg.index()] = location;
        check(&program, &wrong).unwrap_err()
    };
    assert!(moved(seen, sound.location(limit)).contains("overwritten"));
    // For one work-item these two never live together. But the fence's answer is written for the whole thread,
    // while those that have left the loop wait with what they saw.
    assert!(moved(fence, sound.location(seen)).contains("overwritten"));
    // Half of a wide register is enough to lose it.
    let RegLocation::Grf(byte) = sound.location(limit) else { panic!("nothing is spilled") };
    assert!(moved(fence, RegLocation::Grf(byte + 32)).contains("overwritten"));
    assert!(moved(seen, RegLocation::Grf(100 * 32 + 4)).contains("cannot be used"));
    assert!(moved(seen, RegLocation::Scratch(0)).contains("past the end"));
}

#[test]
fn a_zebin_reads_back_and_damage_to_it_is_an_error_not_a_panic() {
    let function = kernel(|out, _, _| {
        let table = out.reserve_constants(16, 8);
        out.write_constants(table + 8, &77u32.to_le_bytes());
        out.write_constant_pointer(table, table + 8);
        (0..2).fold(out.constants_address(), |base, _| {
            out.load(&Address { space: Space::Global, base, offset: 0 }, 8, 8, false)
        })
    });
    assert_eq!(run(&function, MODES[0], &[[0; 2]]), [77]);
    let kernel = compile(&function, MODES[0]).unwrap();
    let zebin = kernel.to_zebin();
    assert_eq!(Kernel::from_zebin(&zebin), Ok(kernel));
    assert!((0..zebin.len()).all(|length| Kernel::from_zebin(&zebin[..length]).is_err()));
    for index in 0..zebin.len() {
        let mut damaged = zebin.clone();
        damaged[index] ^= 0x84;
        if let Ok(kernel) = Kernel::from_zebin(&damaged) {
            LoadedKernel::new(kernel).unwrap();
        }
    }
}

#[test]
fn the_self_test_passes_the_simulator_and_fails_a_device_that_computes_nothing() {
    /// Signals completion, and runs no kernel.
    struct Idle(Simulated);

    impl Driver for Idle {
        fn execution_units(&self) -> u32 {
            self.0.execution_units()
        }

        unsafe fn submit(&mut self, memory: &[Range<u64>], batch: u64) -> Result<(), DispatchError> {
            // SAFETY: the batch starts a page of the dispatcher's own, and the caller keeps the rest valid.
            unsafe {
                let commands = std::slice::from_raw_parts_mut(batch as *mut u32, 128);
                let walker = commands.iter().position(|&dword| dword == 0x7105_000d).unwrap();
                commands[walker..walker + 15].fill(0);
                self.0.submit(memory, batch)
            }
        }
    }

    assert_eq!(Dispatcher::new(Simulated::default()).unwrap().self_test(), Ok(()));
    let failure = Dispatcher::new(Idle(Simulated::default())).unwrap().self_test().unwrap_err();
    assert_eq!(failure.to_string(), "the self-test failed: wrong results at SIMD8");
}
