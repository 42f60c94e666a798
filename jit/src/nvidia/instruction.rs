//! Takes a line of PTX apart, for the passes that work on its text.

/// A line such as `fma.rn.f32 %r4, %r1, %r2, %r3;`.
#[derive(Default)]
pub struct Instruction<'a> {
    pub line: &'a str,
    /// The name with its modifiers and type: `fma.rn.f32`.
    pub opcode: &'a str,
    pub name: &'a str,
    /// The type of the operands.
    pub ty: &'a str,
    pub result: &'a str,
    pub operands: Vec<&'a str>,
}

impl<'a> Instruction<'a> {
    /// Only a single instruction on plain registers and numbers is taken apart. Any other line has empty parts.
    pub fn parse(line: &'a str) -> Self {
        let plain = || {
            let text = line.trim().strip_suffix(';').filter(|text| !text.contains(['{', '[', ';']))?;
            let (opcode, operands) = text.split_once(char::is_whitespace)?;
            let (name, ty) = (opcode.split_once('.')?.0, opcode.rsplit_once('.')?.1);
            let mut operands = operands.split(',').map(str::trim);
            Some(Self { line, opcode, name, ty, result: operands.next()?, operands: operands.collect() })
        };
        plain().unwrap_or(Self { line, ..Self::default() })
    }

    /// Whether the line was not taken apart, and so may do anything with the registers that it names.
    pub fn is_opaque(&self) -> bool {
        self.name.is_empty()
    }

    /// Whether the name is one of `names`, which have spaces between them.
    pub fn is_among(&self, names: &str) -> bool {
        names.split(' ').any(|name| name == self.name)
    }
}
