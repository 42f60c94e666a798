//! Combinations that encode, but that the hardware does not execute correctly.

use super::{
    Alu, AluOp, Instruction, InstructionKind, Math, Operand, OperandKind, Predicate, Send, Token, Type,
};

type Legality = Result<(), &'static str>;

fn forbid(happens: bool, what: &'static str) -> Legality {
    if happens { Err(what) } else { Ok(()) }
}

pub(super) fn check(instruction: &Instruction) -> Legality {
    let sets_token = matches!(instruction.token, Token::Set(_));
    let ends_thread = matches!(instruction.kind, InstructionKind::Send(Send { ends_thread: true, .. }));
    forbid(sets_token && !instruction.is_out_of_order(), "only sends and math can set a token")?;
    forbid(!sets_token && instruction.is_out_of_order() && !ends_thread, "a send or math with no token")?;
    forbid(
        instruction.flag % 2 == 1 && instruction.first_channel + instruction.width > 16,
        "the upper half of a flag register has 16 channels",
    )?;
    match &instruction.kind {
        InstructionKind::Alu(alu) => {
            check_types(alu, instruction.width)?;
            check_layout(alu, instruction.width)?;
            let is_predicated = instruction.predicate != Predicate::None;
            forbid(
                alu.op == AluOp::Sel && is_predicated == alu.condition.is_some(),
                "sel needs either a predicate or a condition",
            )
        }
        InstructionKind::Send(send) => {
            forbid(send.payload[0].registers() == 0, "a message with no payload")?;
            forbid(send.payload[0].overlaps(send.payload[1]), "the two payloads of a message overlap")?;
            forbid(ends_thread && send.payload[0].start < 112 * 32, "an end-of-thread payload below r112")
        }
        _ => Ok(()),
    }
}

fn check_types(alu: &Alu, width: u32) -> Legality {
    let Alu { op, destination, sources, .. } = alu;
    let is_float = sources[0].ty.is_float();
    let is_modified = sources.iter().any(|source| source.negate || source.absolute);
    let all = || sources.iter().chain([destination]);
    forbid(sources.iter().any(|source| source.kind == OperandKind::Null), "a null source")?;
    forbid(
        sources.iter().any(|source| source.ty.is_float() != is_float),
        "float and integer sources together",
    )?;
    forbid(sources[1..].iter().any(|source| source.ty.size() == 1), "only the first source may be bytes")?;
    forbid(
        !matches!(op, AluOp::Mov | AluOp::Cmp) && destination.ty.is_float() != is_float,
        "only mov converts to or from float",
    )?;
    let is_dword = |operand: &Operand| operand.ty.size() == 4;
    match op {
        AluOp::Mov | AluOp::Sel | AluOp::Add => Ok(()),
        AluOp::Cmp | AluOp::Csel => forbid(alu.condition.is_none(), "a comparison with no condition"),
        AluOp::Mul | AluOp::Mad => forbid(
            !is_float && is_dword(&sources[sources.len() - 1]),
            "the multiplier is 32 bits by 16, and the last factor is the short one",
        ),
        AluOp::Not | AluOp::And | AluOp::Or | AluOp::Xor => forbid(
            is_float || sources.iter().any(|source| source.absolute),
            "logic on floats or absolute values",
        ),
        AluOp::Shl | AluOp::Shr | AluOp::Asr => forbid(is_float, "a shift of floats"),
        // Intel's compiler counts and finds the bits of a flag register's half.
        AluOp::Fbl | AluOp::Cbit if sources[0].ty == Type::Uw && !is_modified => Ok(()),
        AluOp::Ror | AluOp::Rol | AluOp::Bfrev | AluOp::Lzd | AluOp::Fbl | AluOp::Cbit => {
            forbid(is_float || is_modified || !is_dword(&sources[0]), "bit operations take plain dwords")
        }
        AluOp::Addc | AluOp::Subb => forbid(
            width > 8
                || is_modified
                || !alu.writes_accumulator
                || all().any(|operand| operand.ty != Type::Ud),
            "addc and subb take up to 8 plain unsigned dwords, and need AccWrEn",
        ),
        AluOp::Mach => forbid(width > 8 || is_float || !all().all(is_dword), "mach takes up to 8 dwords"),
        AluOp::Math(Math::Quotient | Math::Remainder) => forbid(
            width > 8
                || is_modified
                || is_float
                || all().any(|operand| !is_dword(operand) || operand.ty != destination.ty),
            "integer division takes up to 8 plain dwords of one type",
        ),
        AluOp::Frc | AluOp::Rndu | AluOp::Rndd | AluOp::Rnde | AluOp::Rndz | AluOp::Math(_) => {
            forbid(!is_float, "this instruction takes floats")
        }
    }
}

fn check_layout(alu: &Alu, width: u32) -> Legality {
    let Alu { op, destination, sources, .. } = alu;
    let executed_size = sources.iter().map(|source| source.ty.size()).fold(2, u16::max);
    forbid(width * u32::from(executed_size) > 64, "more than 16 channels of dwords")?;
    forbid(
        alu.writes_accumulator && !matches!(op, AluOp::Mach | AluOp::Addc | AluOp::Subb),
        "AccWrEn is simulated for mach, addc and subb alone",
    )?;
    forbid(
        width > 8 && destination.span.is_accumulator() && matches!(destination.ty, Type::D | Type::Ud),
        "the accumulator holds 8 integer dwords",
    )?;
    if destination.kind == OperandKind::Null || width == 1 {
        return Ok(());
    }
    let step = destination.offsets[1] - destination.offsets[0];
    let is_byte_copy = *op == AluOp::Mov && sources[0].ty.size() == 1;
    forbid(step == 1 && !is_byte_copy, "a packed byte destination")?;
    forbid(
        destination.ty.size() < executed_size
            && step < executed_size
            && !is_byte_copy
            && destination.ty != Type::Hf,
        "a narrow destination must be strided to the size of the sources",
    )?;
    // An instruction that writes two registers runs as two halves, and the second reads what the first wrote.
    if destination.span.registers().count_ones() == 2 {
        let first = ..width as usize / 2;
        let second = first.end..width as usize;
        let clobbers = |source: &Operand| {
            source.span.overlaps(destination.span)
                && source.offsets[second.clone()].iter().any(|&read| {
                    let hits = |&written: &u16| {
                        read < written + destination.ty.size() && written < read + source.ty.size()
                    };
                    destination.offsets[first].iter().any(hits)
                })
        };
        forbid(sources.iter().any(clobbers), "the first half overwrites a source of the second")?;
    }
    Ok(())
}
