//! Instructions as slices of words, which the grammar has told apart into result and operands.
//!
//! rspirv's own parser panics on some damaged modules, so only its tables are used.

use cruller_abi::spirv::Words;
use fixedbitset::FixedBitSet;
use rspirv::grammar::{INSTRUCTION_TABLE, OperandKind};
use rspirv::spirv::{Capability, Op};

use super::Result;

pub type Id = u32;

#[derive(Clone, Copy)]
pub struct Instruction<'m> {
    pub op: Op,
    /// Its place in the module, in words.
    at: usize,
    /// This and `result` are 0, which is no id, where the instruction has none.
    pub result_type: Id,
    pub result: Id,
    pub operands: &'m [u32],
}

/// Leaves out what only debuggers read.
pub fn decode(words: &Words) -> Result<Vec<Instruction<'_>>> {
    let mut is_defined = FixedBitSet::with_capacity(words.id_bound() as usize);
    let mut instructions = Vec::new();
    for (at, opcode, mut operands) in words.instructions() {
        let grammar = INSTRUCTION_TABLE.lookup_opcode(opcode);
        let grammar = grammar.ok_or_else(|| format!("unknown opcode {opcode} at word {at}"))?;
        let op = grammar.opcode;
        let mut take = |kind: OperandKind| {
            if !grammar.operands.iter().any(|operand| operand.kind == kind) {
                return Ok(0);
            }
            let id =
                *operands.split_off_first().ok_or_else(|| format!("Op{op:?} at word {at} is cut short"))?;
            check!((1..words.id_bound()).contains(&id), "Op{op:?} at word {at}: %{id} is out of bounds");
            Ok(id)
        };
        let result_type = take(OperandKind::IdResultType)?;
        let result = take(OperandKind::IdResult)?;
        let is_new = result == 0 || !is_defined.put(result as usize);
        check!(is_new, "Op{op:?} at word {at}: %{result} is defined twice");
        if !matches!(op, Op::Nop | Op::Line | Op::NoLine) {
            instructions.push(Instruction { op, at, result_type, result, operands });
        }
    }
    Ok(instructions)
}

/// The string that `words` start with, and the words after it.
pub fn text(words: &[u32]) -> Result<(String, &[u32])> {
    let bytes: Vec<_> =
        words.iter().flat_map(|word| word.to_le_bytes()).take_while(|&byte| byte != 0).collect();
    let rest = words.get(bytes.len() / 4 + 1..).ok_or("a string has no end")?;
    Ok((String::from_utf8(bytes).map_err(|_| "a string is not UTF-8")?, rest))
}

/// Why a module cannot have a capability that belongs to pipes or to queues on the device.
pub fn lacking(capability: Capability) -> Option<&'static str> {
    match capability {
        Capability::Pipes | Capability::PipeStorage => Some("no device has pipes"),
        Capability::DeviceEnqueue => Some("no device has device-side enqueue"),
        _ => None,
    }
}

impl<'m> Instruction<'m> {
    pub fn word(&self, index: usize) -> Result<u32> {
        self.operands.get(index).copied().ok_or_else(|| "it has too few operands".into())
    }

    /// The operands from `first` on, if any.
    pub fn rest(&self, first: usize) -> &'m [u32] {
        self.operands.get(first..).unwrap_or_default()
    }

    /// An operand that is one of an enumeration.
    pub fn choice<T>(&self, index: usize, parse: fn(u32) -> Option<T>) -> Result<T> {
        let word = self.word(index)?;
        let kind = std::any::type_name::<T>();
        parse(word).ok_or_else(|| format!("{word} is no {}", kind.rsplit(':').next().unwrap_or(kind)))
    }

    /// Names this instruction in an error.
    pub fn blame<T>(&self, outcome: Result<T>) -> Result<T> {
        outcome.map_err(|reason| match self.result {
            0 => format!("Op{:?} at word {}: {reason}", self.op, self.at),
            id => format!("%{id} = Op{:?} at word {}: {reason}", self.op, self.at),
        })
    }

    pub fn why_unsupported(&self) -> String {
        let reason = INSTRUCTION_TABLE.get(self.op).capabilities.iter().copied().find_map(lacking);
        reason.unwrap_or("no kernel may have this instruction here").into()
    }
}
