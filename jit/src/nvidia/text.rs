//! Works round faults of NVIDIA's assembler in single instructions. LLVM would undo these changes, so they are
//! made in the text of the PTX.

use std::fmt::Write;

use super::instruction::Instruction;

pub fn avoid_faults(ptx: &str) -> String {
    ptx.lines().map(|line| mended(line).unwrap_or_else(|| line.into()) + "\n").collect()
}

fn mended(line: &str) -> Option<String> {
    let instruction = Instruction::parse(line);
    narrowed(line).or_else(|| respelt(&instruction)).or_else(|| unflushed(&instruction))
}

/// An equivalent of an instruction that the assembler gets wrong. Each arm's comment gives the fault.
fn respelt(instruction: &Instruction<'_>) -> Option<String> {
    let &Instruction { line, opcode, name, ty, result, ref operands } = instruction;
    Some(match (opcode, &operands[..]) {
        // The assembler negates in 32 bits and assumes that the result fits in 16, so -32768 becomes 32768.
        // A subtraction from zero becomes such a negation.
        ("neg.s16", [x]) => format!("\tmul.lo.s16 {result}, {x}, -1;"),
        ("sub.s16", [x, y]) => format!("\tmad.lo.s16 {result}, {y}, -1, {x};"),
        ("abs.s16", _) => widened(name, 's', result, operands),
        // The assembler assumes that a magnitude is never negative, but `abs(INT_MIN)` is.
        ("abs.s32", [x]) => format!("\tsad.s32 {result}, {x}, 0, 0;"),
        ("abs.s64", [x]) => {
            format!("\t{{ .reg .b64 negated; neg.s64 negated, {x}; max.s64 {result}, negated, {x}; }}")
        }
        // The assembler loses the sign in `max(max(-x, y), z)`.
        ("neg.s32", [x]) => format!("\tadd.s32 {result}, {x}, -1; not.b32 {result}, {result};"),
        // The assembler fuses these with a following comparison, which then sees the register's other half too.
        ("min.s16" | "max.s16", _) => widened(name, 's', result, operands),
        ("min.u16" | "max.u16", _) => widened(name, 'u', result, operands),
        // The assembler fuses these with a following 64-bit subtraction, and borrows where it subtracts zero.
        ("mul.hi.s32" | "mul.hi.u32", [x, y]) => {
            let product = format!("{} whole, {x}, {y};", opcode.replace("hi", "wide"));
            format!("\t{{ .reg .b64 whole; .reg .b32 low; {product} mov.b64 {{low, {result}}}, whole; }}")
        }
        // The assembler fuses this with a following unsigned conversion, and makes that signed:
        // `(float)(uint)(char)(x >> 8)` comes out negative.
        ("bfe.s32", [x, start, length]) => {
            let (start, length): (u32, u32) = (start.parse().ok()?, length.parse().ok()?);
            let up = 32u32.checked_sub(start + length)?;
            let down = 32 - length;
            format!("\tshl.b32 {result}, {x}, {up}; shr.s32 {result}, {result}, {down};")
        }
        // The assembler takes a choice between -0 and ±1 for a conversion of the condition, which gives +0.
        ("selp.f32", _) if operands.contains(&"0f80000000") => line.replacen(".f32", ".b32", 1),
        (_, [x, y]) if ty == "f32" => {
            let (test, flags) = opcode.strip_prefix("setp.")?.split_once('.')?;
            compared(test, flags, result, [x, y])
        }
        _ => return None,
    })
}

/// A comparison of floats. Its negations cost nothing, since instructions take them as a part of an operand.
fn compared(test: &str, flags: &str, result: &str, [x, y]: [&str; 2]) -> String {
    // The assembler fuses a comparison with a select into a minimum or maximum that does not flush, and that loses a
    // NaN's bits.
    let negations = format!(".reg .b32 x, y; neg.f32 x, {x}; neg.f32 y, {y};");
    // It also takes `fabs(x) > -1` and `sin(x) < 2` to hold for a NaN. It leaves the opposite tests alone.
    let opposite = match test {
        "gt" => "leu",
        "ge" => "ltu",
        "lt" => "geu",
        "le" => "gtu",
        _ => return format!("\t{{ {negations} setp.{test}.{flags} {result}, y, x; }}"),
    };
    format!("\t{{ {negations} setp.{opposite}.{flags} {result}, y, x; not.pred {result}, {result}; }}")
}

/// In a kernel that flushes, LLVM has changes of sign and operations on halves flush too, though it folds them exactly.
fn unflushed(instruction: &Instruction<'_>) -> Option<String> {
    let is_exact = instruction.is_among("abs neg") || !instruction.opcode.contains(".f32");
    (is_exact && instruction.opcode.contains(".ftz.")).then(|| instruction.line.replacen(".ftz", "", 1))
}

/// A 16-bit operation, done in 32 bits. `sign` is `s` or `u`.
fn widened(operation: &str, sign: char, result: &str, operands: &[&str]) -> String {
    let names = &["x", "y"][..operands.len()];
    let extend = |(name, operand)| format!("mov.b16 half, {operand}; cvt.{sign}32.{sign}16 {name}, half; ");
    let extensions: String = names.iter().zip(operands).map(extend).collect();
    let operation = format!("{operation}.{sign}32 x, {};", names.join(", "));
    format!("\t{{ .reg .b16 half; .reg .b32 x, y; {extensions}{operation} cvt.u16.u32 {result}, x; }}")
}

/// A store such as `st.global.v2.b8 [%rd1+4], {%rs2, %rs3};` may name registers wider than itself, and should
/// then take their low bits. But where one holds a float, the assembler converts the number instead:
/// `*short_pointer = as_uint(x)` stores `(ushort)x`.
fn narrowed(line: &str) -> Option<String> {
    let (head, values) = line.trim().strip_prefix("st.")?.split_once("], ")?;
    let stored: u32 = head.split_whitespace().next()?.rsplit('.').next()?[1..].parse().ok()?;
    let mut conversions = String::new();
    let mut narrow_values = String::new();
    for (index, piece) in values.split_inclusive([' ', '{', '}', ',', ';']).enumerate() {
        let (register, punctuation) = piece.split_at(piece.len() - 1);
        match bits_of(register).filter(|&bits| bits > stored) {
            Some(bits) => {
                let name = format!("narrow{index}");
                let width = stored.max(16);
                write!(conversions, ".reg .b{width} {name}; cvt.u{stored}.u{bits} {name}, {register}; ")
                    .ok()?;
                narrow_values += &(name + punctuation);
            }
            None => narrow_values += piece,
        }
    }
    (!conversions.is_empty()).then(|| format!("\t{{ {conversions}st.{head}], {narrow_values} }}"))
}

fn bits_of(register: &str) -> Option<u32> {
    match register.trim_end_matches(|letter: char| letter.is_ascii_digit()) {
        "%rs" => Some(16),
        "%r" => Some(32),
        "%rd" => Some(64),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::mended;

    #[test]
    fn only_signed_fields_become_shifts() {
        let shifts = mended("\tbfe.s32 \t%r48, %r8, 4, 8;").unwrap();
        assert_eq!(shifts, "\tshl.b32 %r48, %r8, 20; shr.s32 %r48, %r48, 24;");
        assert_eq!(mended("\tbfe.u32 \t%r48, %r8, 4, 8;"), None);
    }

    #[test]
    fn shorts_are_extended_by_their_sign() {
        assert_eq!(
            mended("\tmax.u16 \t%rs3, %rs2, -9;").unwrap(),
            "\t{ .reg .b16 half; .reg .b32 x, y; mov.b16 half, %rs2; cvt.u32.u16 x, half; \
             mov.b16 half, -9; cvt.u32.u16 y, half; max.u32 x, x, y; cvt.u16.u32 %rs3, x; }"
        );
        assert!(mended("\tabs.s16 \t%rs3, %rs2;").unwrap().contains("cvt.s32.s16 x, half; abs.s32 x, x;"));
    }

    #[test]
    fn only_wider_registers_are_narrowed() {
        assert_eq!(
            mended("\tst.local.b16 \t[%rd2+4], %r11;").unwrap(),
            "\t{ .reg .b16 narrow0; cvt.u16.u32 narrow0, %r11; st.local.b16 \t[%rd2+4], narrow0; }"
        );
        assert!(
            mended("st.v2.b8 [%rd1], {7, %rs3};")
                .unwrap()
                .ends_with("%rs3; st.v2.b8 [%rd1], {7, narrow3}; }")
        );
        for line in ["st.b32 [%rd1], %r2;", "st.b8 [%rd1], 0;", "ld.b8 %r1, [%rd1];"] {
            assert_eq!(mended(line), None);
        }
    }
}
