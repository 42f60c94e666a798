//! Works round a fault of NVIDIA's assembler, in the text of the PTX.
//!
//! A store may name a register wider than itself, and should then take its low bits. But where that register
//! holds a float, the assembler converts the number instead: `*short_pointer = as_uint(x)` stores `(ushort)x`.
//! LLVM folds any truncation that we write into the store, so the registers are narrowed here.

use std::fmt::Write;

pub fn narrow_their_registers(ptx: &str) -> String {
    ptx.lines().map(|line| narrowed(line).unwrap_or_else(|| line.into()) + "\n").collect()
}

/// `line` looks like `st.global.v2.b8 [%rd1+4], {%rs2, %rs3};` if it is a store.
fn narrowed(line: &str) -> Option<String> {
    let (head, values) = line.trim().strip_prefix("st.")?.split_once("], ")?;
    let stored: u32 = head.split_whitespace().next()?.rsplit('.').next()?[1..].parse().ok()?;
    let (mut conversions, mut narrow_values) = (String::new(), String::new());
    for (index, piece) in values.split_inclusive([' ', '{', '}', ',', ';']).enumerate() {
        let (register, punctuation) = piece.split_at(piece.len() - 1);
        match bits_of(register).filter(|&bits| bits > stored) {
            Some(bits) => {
                let (name, width) = (format!("narrow{index}"), stored.max(16));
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
    use super::narrowed;

    #[test]
    fn only_wider_registers_are_narrowed() {
        assert_eq!(
            narrowed("\tst.local.b16 \t[%rd2+4], %r11;").unwrap(),
            "\t{ .reg .b16 narrow0; cvt.u16.u32 narrow0, %r11; st.local.b16 \t[%rd2+4], narrow0; }"
        );
        assert!(
            narrowed("st.v2.b8 [%rd1], {7, %rs3};")
                .unwrap()
                .ends_with("%rs3; st.v2.b8 [%rd1], {7, narrow3}; }")
        );
        for line in ["st.b32 [%rd1], %r2;", "st.b8 [%rd1], 0;", "ld.b8 %r1, [%rd1];"] {
            assert_eq!(narrowed(line), None);
        }
    }
}
