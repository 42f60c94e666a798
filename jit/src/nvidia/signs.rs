//! Keeps a NaN's bits through a change of sign.
//!
//! On the GPU, `neg` and `abs` are arithmetic: a float's NaN becomes another, and a double's keeps its sign. So they become
//! operations on integers. But they cost nothing as another instruction's operand, and stay wherever no NaN's bits can show.
//!
//! This is done in the text of the PTX, since the code generator makes `neg` and `abs` out of operations on integers.

use std::cell::LazyCell;

use rustc_hash::FxHashMap;

use super::instruction::Instruction;

/// These give only NaNs that are tested before their bits show, and take all NaNs alike.
const ARITHMETIC: &str = "add cos div ex2 fma lg2 mul rcp rsqrt sin sqrt sub";
/// These take all NaNs alike too.
const COMPARISONS_AND_CONVERSIONS: &str = "cvt max min setp";
/// How many moves are followed.
const MAX_DEPTH: u32 = 4;

pub fn change_exactly(ptx: &str) -> String {
    // Each function numbers its own registers.
    ptx.split_inclusive("\n}\n").map(change_in_function).collect()
}

fn change_in_function(function: &str) -> String {
    let instructions: Vec<_> = function.lines().map(Instruction::parse).collect();
    let registers = LazyCell::new(|| Registers::of(&instructions));
    let mended = |instruction: &Instruction<'_>| {
        let exact = on_integers(instruction).filter(|_| registers.may_spoil_nan(instruction));
        exact.unwrap_or_else(|| instruction.line.into()) + "\n"
    };
    instructions.iter().map(mended).collect()
}

/// Whether `instruction` passes on the payload of an operand that holds a `ty`.
fn moves(instruction: &Instruction<'_>, ty: &str) -> bool {
    instruction.is_among("mov selp") || instruction.is_among("abs neg") && instruction.ty == ty
}

/// The same on integers, if `instruction` changes a float's sign.
fn on_integers(instruction: &Instruction<'_>) -> Option<String> {
    let bits: u32 = instruction.ty.strip_prefix('f')?.parse().ok()?;
    let sign = 1u64 << (bits - 1);
    let (name, mask) = match instruction.name {
        "neg" => ("xor", sign),
        "abs" => ("and", sign - 1),
        _ => return None,
    };
    Some(format!("\t{name}.b{bits} \t{}, {}, {mask:#x};", instruction.result, instruction.operands[0]))
}

/// The instructions that name each register.
struct Registers<'a>(FxHashMap<&'a str, Vec<&'a Instruction<'a>>>);

impl<'a> Registers<'a> {
    fn of(instructions: &'a [Instruction<'a>]) -> Self {
        let mut mentions = FxHashMap::<_, Vec<_>>::default();
        for instruction in instructions {
            let words =
                instruction.line.split(|letter: char| letter != '%' && !letter.is_ascii_alphanumeric());
            for register in words.filter(|word| word.starts_with("%r")) {
                mentions.entry(register).or_default().push(instruction);
            }
        }
        Self(mentions)
    }

    fn may_spoil_nan(&self, change: &Instruction<'_>) -> bool {
        !self.is_computed(change.operands[0], change.ty, MAX_DEPTH)
            && !self.is_hidden(change.result, change.ty, MAX_DEPTH)
    }

    /// Whether arithmetic on `ty` made the value in `register`.
    fn is_computed(&self, register: &str, ty: &str, depth: u32) -> bool {
        let computes = |writer: &&Instruction<'_>| {
            if moves(writer, ty) {
                let mut choices = writer.operands.iter().filter(|operand| !operand.starts_with("%p"));
                depth > 0 && choices.all(|choice| self.is_computed(choice, ty, depth - 1))
            } else {
                writer.is_among(ARITHMETIC) && writer.ty == ty
            }
        };
        let may_write = |each: &&&Instruction<'_>| each.result == register || each.is_opaque();
        self.0.get(register).is_some_and(|mentions| mentions.iter().filter(may_write).all(computes))
    }

    /// Whether the value in `register` goes only to instructions on `ty` that take all NaNs alike.
    fn is_hidden(&self, register: &str, ty: &str, depth: u32) -> bool {
        let hides = |reader: &&Instruction<'_>| {
            if moves(reader, ty) {
                depth > 0 && self.is_hidden(reader.result, ty, depth - 1)
            } else {
                (reader.is_among(ARITHMETIC) || reader.is_among(COMPARISONS_AND_CONVERSIONS))
                    && reader.ty == ty
            }
        };
        let may_read = |each: &&&Instruction<'_>| each.operands.contains(&register) || each.is_opaque();
        self.0.get(register).is_some_and(|mentions| mentions.iter().filter(may_read).all(hides))
    }
}

#[cfg(test)]
mod tests {
    use super::change_exactly;

    const LOAD: &str = "ld.global.b32 %r1, [%rd1];";
    const STORE: &str = "st.global.b32 [%rd1], %r2;";

    fn is_on_integers(before: &str, after: &str) -> bool {
        change_exactly(&format!("{before}\nneg.ftz.f32 %r2, %r1;\n{after}\n"))
            .contains("xor.b32 \t%r2, %r1, 0x80000000;")
    }

    #[test]
    fn a_change_of_sign_is_exact_where_a_given_nan_may_show() {
        assert!(is_on_integers(LOAD, STORE));
        assert!(is_on_integers(LOAD, "add.s32 %r3, %r2, 1;"));
        assert!(is_on_integers(LOAD, "neg.s32 %r3, %r2;\nmul.rn.f32 %r4, %r3, %r3;"));
        assert!(is_on_integers(LOAD, "selp.f32 %r3, %r2, %r1, %p1;\ncopysign.f32 %r4, %r3, %r1;"));
        assert!(is_on_integers("add.s32 %r1, %r5, 1;", STORE));
        assert!(is_on_integers("mul.rn.f32 %r3, %r5, %r5;\nselp.f32 %r1, 0f7FFFFFFF, %r3, %p1;", STORE));
        assert_eq!(
            change_exactly("abs.f64 %rd2, 0dFFF8000000000000;\nst.b64 [%rd1], %rd2;\n").lines().next(),
            Some("\tand.b64 \t%rd2, 0dFFF8000000000000, 0x7fffffffffffffff;")
        );
    }

    #[test]
    fn it_stays_free_beside_arithmetic() {
        assert!(!is_on_integers(LOAD, "selp.f32 %r3, %r2, %r1, %p1;\nfma.rn.f32 %r4, %r3, %r2, %r1;"));
        assert!(!is_on_integers(
            "mul.rn.f32 %r1, %r5, %r5;",
            "selp.f32 %r3, %r2, %r1, %p1;\nst.b32 [%rd1], %r3;"
        ));
        assert!(!is_on_integers(LOAD, &format!("mul.rn.f32 %r3, %r2, %r2;\n}}\n{STORE}")));
    }
}
