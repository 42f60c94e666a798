//! Arithmetic. Integers are computed in 64 bits, which holds every mix of the hardware's types exactly.
//!
//! Extended math is rounded correctly here; the hardware's is good to a few units in the last place.

use std::array::from_fn;

use half::f16;

use super::channels;
use super::registers::{Registers, extend};
use crate::Refusal;
use crate::isa::{ACCUMULATOR, Alu, AluOp, CONTROL, Condition, Instruction, Math, Operand, Type};

/// cr0's rounding mode and its bit that keeps half denormals.
const FLOAT_MODE_BITS: u32 = 0x430;
const NEAREST_WITH_HALF_DENORMALS: u32 = 0x400;
const KEEPS_SINGLE_DENORMALS: u32 = 0x80;

#[inline]
pub(super) fn execute(
    registers: &mut Registers,
    instruction: &Instruction,
    alu: &Alu,
    enabled: u32,
    predicate: u32,
) -> Result<(), Refusal> {
    // The predicate of a `sel` chooses between the sources instead of disabling channels.
    let enabled = if alu.op == AluOp::Sel { enabled } else { enabled & predicate };
    let step = AluStep { registers, instruction, alu, enabled, predicate };
    match instruction.width {
        _ if enabled == 0 => Ok(()),
        1 => step.run::<1>(),
        2..=8 => step.run::<8>(),
        16 => step.run::<16>(),
        _ => step.run::<32>(),
    }
}

struct AluStep<'a> {
    registers: &'a mut Registers,
    instruction: &'a Instruction,
    alu: &'a Alu,
    enabled: u32,
    predicate: u32,
}

#[inline(always)]
fn zip<T: Copy, U, const N: usize>(a: &[T; N], b: &[T; N], operation: impl Fn(T, T) -> U) -> [U; N] {
    from_fn(|channel| operation(a[channel], b[channel]))
}

#[inline(always)]
fn each<T: Copy, U, const N: usize>(a: &[T; N], operation: impl Fn(T) -> U) -> [U; N] {
    from_fn(|channel| operation(a[channel]))
}

#[inline(always)]
fn choose<T: Copy, const N: usize>(which: u32, a: &[T; N], b: &[T; N]) -> [T; N] {
    from_fn(|channel| if which & 1 << channel != 0 { a[channel] } else { b[channel] })
}

#[inline]
fn compare<T: Copy + PartialOrd, const N: usize>(condition: Condition, a: &[T; N], b: &[T; N]) -> u32 {
    let holds = match condition {
        Condition::Eq => zip(a, b, |a, b| a == b),
        Condition::Ne => zip(a, b, |a, b| a != b),
        Condition::Gt => zip(a, b, |a, b| a > b),
        Condition::Ge => zip(a, b, |a, b| a >= b),
        Condition::Lt => zip(a, b, |a, b| a < b),
        Condition::Le => zip(a, b, |a, b| a <= b),
    };
    (0..N).fold(0, |set, channel| set | u32::from(holds[channel]) << channel)
}

fn widen<const N: usize>(bits: [u32; N], ty: Type) -> [i64; N] {
    if ty.is_signed() { each(&bits, |bits| i64::from(bits as i32)) } else { each(&bits, i64::from) }
}

fn clamp<const N: usize>(values: [i64; N], ty: Type) -> [i64; N] {
    let span = 1i64 << (8 * ty.size());
    let lowest = if ty.is_signed() { -span / 2 } else { 0 };
    each(&values, |value| value.clamp(lowest, lowest + span - 1))
}

impl AluStep<'_> {
    fn run<const N: usize>(mut self) -> Result<(), Refusal> {
        let Alu { op, destination, sources, .. } = self.alu;
        let bits = match (op, sources[0].ty.is_float()) {
            (AluOp::Cmp, is_float) => {
                let condition = self.alu.condition.expect("the decoder checked for a condition");
                let holds = if is_float {
                    self.check_float_mode()?;
                    compare::<_, N>(condition, &self.floats(0)?, &self.floats(1)?)
                } else {
                    compare::<_, N>(condition, &self.integers(0)?, &self.integers(1)?)
                };
                self.set_flags(holds);
                self.registers.write(destination, self.enabled, choose(holds, &[u32::MAX; N], &[0; N]));
                return Ok(());
            }
            (AluOp::Mov, _) if self.is_raw_move() => self.bits(&sources[0])?,
            (_, true) => {
                let values = self.float_result::<N>()?;
                self.convert_floats(values)
            }
            (_, false) => {
                let values = self.integer_result::<N>()?;
                self.convert_integers(values)
            }
        };
        if let Some(condition) = self.alu.condition
            && !matches!(op, AluOp::Sel | AluOp::Csel)
        {
            self.set_flags(match destination.ty {
                Type::F => compare(condition, &each(&bits, f32::from_bits), &[0.0; N]),
                Type::Hf => {
                    compare(condition, &each(&bits, |bits| f16::from_bits(bits as u16)), &[f16::ZERO; N])
                }
                ty => compare(condition, &widen(extend(bits, ty), ty), &[0; N]),
            });
        }
        self.registers.write(destination, self.enabled, bits);
        Ok(())
    }

    fn is_raw_move(&self) -> bool {
        let source = &self.alu.sources[0];
        source.ty == self.alu.destination.ty && !(source.negate || source.absolute || self.alu.saturate)
    }

    fn check_float_mode(&self) -> Result<(), Refusal> {
        if self.registers.dword(CONTROL.into()) & FLOAT_MODE_BITS == NEAREST_WITH_HALF_DENORMALS {
            return Ok(());
        }
        Err(self
            .instruction
            .illegal("float arithmetic while cr0 flushes denormals of halves or does not round to nearest"))
    }

    /// Flushes denormal singles to zero, unless cr0 says to keep them.
    #[inline]
    fn flushed<const N: usize>(&self, bits: [u32; N]) -> [u32; N] {
        if self.registers.dword(CONTROL.into()) & KEEPS_SINGLE_DENORMALS != 0 {
            return bits;
        }
        each(&bits, |bits| if f32::from_bits(bits).is_subnormal() { bits & 1 << 31 } else { bits })
    }

    fn set_flags(&mut self, holds: u32) {
        let shift = self.instruction.first_channel;
        self.registers.set_flags(self.instruction.flag, self.enabled << shift, holds << shift);
    }

    #[inline]
    fn bits<const N: usize>(&self, source: &Operand) -> Result<[u32; N], Refusal> {
        let stray =
            || self.instruction.stray("an indirect operand is misaligned or outside the registers".into());
        self.registers.read(source, self.enabled).ok_or_else(stray)
    }

    #[inline]
    fn floats<const N: usize>(&self, index: usize) -> Result<[f32; N], Refusal> {
        let source = &self.alu.sources[index];
        let mut bits = self.bits(source)?;
        if source.ty == Type::Hf {
            bits = each(&bits, |bits| f16::from_bits(bits as u16).to_f32().to_bits());
        }
        let keep = u32::MAX >> u32::from(source.absolute);
        let flip = u32::from(source.negate) << 31;
        Ok(each(&self.flushed(bits), |bits| f32::from_bits(bits & keep ^ flip)))
    }

    #[inline]
    fn integers<const N: usize>(&self, index: usize) -> Result<[i64; N], Refusal> {
        let source = &self.alu.sources[index];
        let mut values = widen(self.bits(source)?, source.ty);
        if source.absolute {
            values = each(&values, i64::abs);
        }
        Ok(match self.alu.op {
            _ if !source.negate => values,
            AluOp::Not | AluOp::And | AluOp::Or | AluOp::Xor => each(&values, |value| !value),
            _ => each(&values, |value| -value),
        })
    }

    fn float_result<const N: usize>(&self) -> Result<[f32; N], Refusal> {
        let a = self.floats(0)?;
        if self.alu.op == AluOp::Sel && self.alu.condition.is_none() {
            return Ok(choose(self.predicate, &a, &self.floats(1)?));
        }
        self.check_float_mode()?;
        let precisely = |function: fn(f64) -> f64| each(&a, |a| function(a.into()) as f32);
        Ok(match (self.alu.op, self.alu.condition) {
            (AluOp::Mov, _) => a,
            (AluOp::Sel, Some(condition)) => {
                let b = self.floats(1)?;
                // Minimum and maximum prefer a number to a NaN.
                choose(compare(condition, &a, &b) | compare(Condition::Ne, &b, &b), &a, &b)
            }
            (AluOp::Csel, Some(condition)) => {
                choose(compare(condition, &self.floats(2)?, &[0.0; N]), &a, &self.floats(1)?)
            }
            (AluOp::Add, _) => zip(&a, &self.floats(1)?, |a, b| a + b),
            (AluOp::Mul, _) => zip(&a, &self.floats(1)?, |a, b| a * b),
            (AluOp::Mad, _) => {
                let (b, c) = (self.floats::<N>(1)?, self.floats::<N>(2)?);
                from_fn(|channel| b[channel].mul_add(c[channel], a[channel]))
            }
            (AluOp::Frc, _) => each(&a, |a| a - a.floor()),
            (AluOp::Rndu, _) => each(&a, f32::ceil),
            (AluOp::Rndd, _) => each(&a, f32::floor),
            (AluOp::Rnde, _) => each(&a, f32::round_ties_even),
            (AluOp::Rndz, _) => each(&a, f32::trunc),
            (AluOp::Math(Math::Inv), _) => each(&a, f32::recip),
            (AluOp::Math(Math::Sqrt), _) => each(&a, f32::sqrt),
            (AluOp::Math(Math::Rsqrt), _) => precisely(|a| a.sqrt().recip()),
            (AluOp::Math(Math::Log), _) => precisely(f64::log2),
            (AluOp::Math(Math::Exp), _) => precisely(f64::exp2),
            (AluOp::Math(Math::Sin), _) => precisely(f64::sin),
            (AluOp::Math(Math::Cos), _) => precisely(f64::cos),
            (op, _) => unreachable!("the decoder refuses {op:?} on floats"),
        })
    }

    fn integer_result<const N: usize>(&mut self) -> Result<[i64; N], Refusal> {
        let Alu { op, destination, sources, condition, .. } = self.alu;
        let a = self.integers(0)?;
        let b = if sources.len() > 1 { self.integers(1)? } else { a };
        let unused = 64 - 8 * u32::from(sources[0].ty.size().max(2));
        Ok(match (op, condition) {
            (AluOp::Mov, _) => {
                if destination.ty.is_float() {
                    self.check_float_mode()?;
                }
                a
            }
            (AluOp::Sel, None) => choose(self.predicate, &a, &b),
            (AluOp::Sel, &Some(condition)) => choose(compare(condition, &a, &b), &a, &b),
            (AluOp::Csel, &Some(condition)) => {
                choose(compare(condition, &self.integers(2)?, &[0; N]), &a, &b)
            }
            (AluOp::Not, _) => each(&a, |a| !a),
            (AluOp::And, _) => zip(&a, &b, |a, b| a & b),
            (AluOp::Or, _) => zip(&a, &b, |a, b| a | b),
            (AluOp::Xor, _) => zip(&a, &b, |a, b| a ^ b),
            (AluOp::Shl, _) => zip(&a, &b, |a, b| a << (b & 31)),
            (AluOp::Shr, _) => zip(&a, &b, |a, b| ((a as u64) << unused >> unused >> (b & 31)) as i64),
            (AluOp::Asr, _) => zip(&a, &b, |a, b| a << unused >> unused >> (b & 31)),
            (AluOp::Ror, _) => zip(&a, &b, |a, b| (a as u32).rotate_right(b as u32).into()),
            (AluOp::Rol, _) => zip(&a, &b, |a, b| (a as u32).rotate_left(b as u32).into()),
            (AluOp::Bfrev, _) => each(&a, |a| (a as u32).reverse_bits().into()),
            (AluOp::Lzd, _) => each(&a, |a| (a as u32).leading_zeros().into()),
            (AluOp::Cbit, _) => each(&a, |a| (a as u32).count_ones().into()),
            (AluOp::Fbl, _) => each(&a, |a| if a == 0 { -1 } else { a.trailing_zeros().into() }),
            (AluOp::Add, _) => zip(&a, &b, |a, b| a + b),
            (AluOp::Mad, _) => zip(&a, &zip(&b, &self.integers(2)?, i64::wrapping_mul), i64::wrapping_add),
            (AluOp::Mul, _) => {
                let products = zip(&a, &b, i64::wrapping_mul);
                if destination.span.is_accumulator() {
                    for channel in channels(self.enabled & 0xff) {
                        self.registers.products[channel] = products[channel];
                    }
                }
                products
            }
            (AluOp::Mach, _) => {
                let upper = zip(&a, &b, |a, b| a.wrapping_mul(b & !0xffff));
                let products =
                    zip(&upper, &from_fn(|channel| self.registers.products[channel % 8]), i64::wrapping_add);
                if self.alu.writes_accumulator {
                    self.set_accumulator(products);
                    each(&products, |product| product >> 32)
                } else {
                    products
                }
            }
            (AluOp::Addc | AluOp::Subb, _) => {
                let results = zip(&a, &b, |a, b| if *op == AluOp::Addc { a + b } else { a - b });
                self.set_accumulator(each(&results, |result| result >> 32 & 1));
                results
            }
            (AluOp::Math(Math::Quotient), _) => zip(&a, &b, |a, b| a.checked_div(b).unwrap_or(-1)),
            (AluOp::Math(Math::Remainder), _) => zip(&a, &b, |a, b| a.checked_rem(b).unwrap_or(-1)),
            _ => unreachable!("the decoder refuses {op:?} on integers"),
        })
    }

    fn set_accumulator<const N: usize>(&mut self, values: [i64; N]) {
        for channel in channels(self.enabled) {
            self.registers.set_dword(usize::from(ACCUMULATOR) + 4 * channel, values[channel] as u32);
        }
    }

    #[inline]
    fn convert_floats<const N: usize>(&self, mut values: [f32; N]) -> [u32; N] {
        let ty = self.alu.destination.ty;
        if self.alu.saturate && ty.is_float() {
            values = each(&values, |value| if value > 0.0 { value.min(1.0) } else { 0.0 });
        }
        match ty {
            Type::F => self.flushed(each(&values, f32::to_bits)),
            Type::Hf => each(&values, |value| f16::from_f32(value).to_bits().into()),
            _ => each(&clamp(each(&values, |value| value as i64), ty), |value| value as u32),
        }
    }

    #[inline]
    fn convert_integers<const N: usize>(&self, values: [i64; N]) -> [u32; N] {
        match self.alu.destination.ty {
            Type::F | Type::Hf => self.convert_floats(each(&values, |value| value as f32)),
            ty if self.alu.saturate => each(&clamp(values, ty), |value| value as u32),
            _ => each(&values, |value| value as u32),
        }
    }
}
