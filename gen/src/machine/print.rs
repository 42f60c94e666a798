//! The `OCL_OUTPUT_REG_ALLOC` and `OCL_OUTPUT_ASM` dumps. The assembly is in the syntax of Intel's `iga64`.

use std::fmt::Write;

use super::allocate::{Assignment, RegLocation};
use super::encode::{destination_step, region, ternary_region};
use super::message::SharedFunction;
use super::{
    Branch, Flag, GRF_BYTES, Instruction, MachineProgram, Op, Opcode, Operand, OperandKind, Predicate, Sync,
    Token,
};
use crate::ir::Late;

pub fn allocation(program: &MachineProgram, assignment: &Assignment) -> String {
    let mut text = format!(
        "Registers of {} at SIMD{}, {} bytes spilled\n",
        program.name, program.simd, assignment.spill_bytes
    );
    for reg in program.all_regs() {
        let place = match assignment.location(reg) {
            RegLocation::Unused => continue,
            RegLocation::Grf(byte) => format!("r{}.{}", byte / GRF_BYTES, byte % GRF_BYTES / 4),
            RegLocation::Scratch(byte) => format!("scratch[{byte}]"),
        };
        _ = writeln!(text, "  %{:<6}{place:<16}{:?}", reg.0, program.kind(reg));
    }
    text
}

pub fn assembly(code: &[Instruction], program: &MachineProgram, assignment: &Assignment) -> String {
    let printer = Printer { program, assignment };
    let lines = code.iter().map(|instruction| printer.line(instruction).trim_end().to_owned() + "\n");
    std::iter::once(format!("// {} at SIMD{}\n", program.name, program.simd)).chain(lines).collect()
}

struct Printer<'a> {
    program: &'a MachineProgram,
    assignment: &'a Assignment,
}

fn lower_case(name: impl std::fmt::Debug) -> String {
    format!("{name:?}").to_lowercase()
}

fn flag_name(flag: Flag) -> String {
    format!("f{}.{}", flag as u8 / 2, flag as u8 % 2)
}

fn token_list(tokens: u16) -> String {
    (0..16)
        .filter(|token| tokens & 1 << token != 0)
        .map(|token| format!("${token}"))
        .collect::<Vec<_>>()
        .join(",")
}

impl Printer<'_> {
    fn line(&self, instruction: &Instruction) -> String {
        let channels = format!("({}|M{})", instruction.width, instruction.first_channel);
        let body = match &instruction.op {
            Op::Label(label) => return format!("L{}:", label.0),
            Op::Alu(opcode) => format!("{} {channels} {}", lower_case(opcode), self.operands(instruction)),
            Op::Math(function) => {
                format!("math.{} {channels} {}", lower_case(function), self.operands(instruction))
            }
            Op::Send(message) => {
                let unit = match message.unit {
                    SharedFunction::Gateway => "gtwy",
                    SharedFunction::ThreadSpawner => "ts",
                    SharedFunction::DataPort0 => "dc0",
                    SharedFunction::DataPort1 => "dc1",
                };
                let [address, data, response] = message.lists().map(|list| {
                    list.first()
                        .map_or("null".into(), |&reg| format!("r{}", self.assignment.byte(reg) / GRF_BYTES))
                });
                let (descriptor, extended) = message.descriptors(self.program);
                format!("send.{unit} {channels} {response} {address} {data} {extended:#x} {descriptor:#010x}")
            }
            Op::Sync(Sync::Nop) => "sync.nop null".into(),
            Op::Sync(Sync::Barrier) => "sync.bar null".into(),
            Op::Sync(Sync::AllRead(tokens)) => format!("sync.allrd ({})", token_list(*tokens)),
            Op::Sync(Sync::AllWritten(tokens)) => format!("sync.allwr ({})", token_list(*tokens)),
            Op::Branch(Branch::Goto { next, target }) => format!("goto {channels} L{} L{}", next.0, target.0),
            Op::Branch(Branch::GotoBack { next, target }) => {
                format!("goto.b {channels} L{} L{}", next.0, target.0)
            }
            Op::Branch(Branch::Join { next }) => format!("join {channels} L{}", next.0),
            Op::Branch(Branch::While { target }) => format!("while {channels} L{}", target.0),
        };
        let flag = flag_name(instruction.flag);
        let predicate = instruction.predicate.map(|predicate| match predicate {
            Predicate::Set => flag,
            Predicate::Clear => format!("~{flag}"),
            Predicate::Any(channels) => format!("{flag}.any{channels}h"),
        });
        let guards = [instruction.no_mask.then(|| "W".into()), predicate];
        let options = [
            (instruction.op == Op::Alu(Opcode::Mach)).then(|| "AccWrEn".into()),
            instruction.message().is_some_and(|message| message.ends_thread()).then(|| "EOT".into()),
            (instruction.distance != 0).then(|| format!("@{}", instruction.distance)),
            instruction.token.map(|token| match token {
                Token::Set(token) => format!("${token}"),
                Token::WaitRead(token) => format!("${token}.src"),
                Token::WaitWritten(token) => format!("${token}.dst"),
            }),
        ];
        let bracketed = |parts: &[Option<String>], open, separator, close| {
            let parts: Vec<_> = parts.iter().flatten().map(String::as_str).collect();
            if parts.is_empty() { String::new() } else { format!("{open}{}{close}", parts.join(separator)) }
        };
        format!("{:<8} {body} {}", bracketed(&guards, '(', "&", ')'), bracketed(&options, '{', ",", '}'))
    }

    fn operands(
        &self,
        Instruction { destination, sources, width, condition, flag, .. }: &Instruction,
    ) -> String {
        let mut text = condition
            .map_or(String::new(), |condition| format!("({}){} ", lower_case(condition), flag_name(*flag)));
        text += &self.operand(destination, format!("<{}>", destination_step(destination)));
        for (index, source) in sources.iter().enumerate() {
            let region = match (sources.len(), index, region(source, *width), ternary_region(source, *width))
            {
                (3, 2, ..) => format!("<{}>", source.stride / source.ty.size()),
                (3, _, _, (vertical, horizontal)) => format!("<{vertical};{horizontal}>"),
                (_, _, (vertical, row, horizontal), _) => format!("<{vertical};{row},{horizontal}>"),
            };
            _ = write!(text, " {}", self.operand(source, region));
        }
        text
    }

    fn operand(&self, operand: &Operand, region: String) -> String {
        let name = match operand.kind {
            OperandKind::Immediate(bits) => format!("{bits:#x}"),
            OperandKind::Late(Late::SpillBytes) => format!("{:#x}", self.assignment.spill_bytes),
            OperandKind::Late(half) => format!("/* {half:?} */ 0x0"),
            OperandKind::Null => format!("null{region}"),
            OperandKind::Accumulator => format!("acc0.0{region}"),
            OperandKind::Control => format!("cr0.0{region}"),
            OperandKind::Flag(flag) => flag_name(flag) + &region,
            OperandKind::Reg(reg, offset) => {
                let byte = self.assignment.byte(reg) + offset;
                format!("r{}.{}{region}", byte / GRF_BYTES, byte % GRF_BYTES / operand.ty.size())
            }
        };
        let sign = if operand.negate { "-" } else { "" };
        let absolute = if operand.absolute { "(abs)" } else { "" };
        format!("{sign}{absolute}{name}:{}", lower_case(operand.ty))
    }
}
