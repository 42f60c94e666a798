//! Marks the dependences between instructions, which Gen12 leaves to software.
//!
//! In-order instructions are waited for by distance, and sends and math by one of 16 tokens. A branch waits for
//! the in-order pipeline, so no distance crosses one. Tokens do cross forward branches, so that a load can be in
//! flight over them; a back edge waits for all.
//!
//! A thread can be dragged through code by its fused partner with every channel off. A masked instruction is then
//! dropped, and its waits with it (Wa_1407528679). So it is trusted only to wait for what runs under the same mask.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::allocate::Assignment;
use super::{
    Branch, GRF_BYTES, GRF_COUNT, Instruction, MachineProgram, Op, Operand, OperandKind, Reg, Sync, Token,
};

/// An in-order instruction has finished once this many more have been issued.
const PIPELINE_DEPTH: u32 = 10;
const MAX_DISTANCE: u32 = 7;
const DWORDS: usize = GRF_COUNT * GRF_BYTES as usize / 4;

/// The general registers that the holder of a token may still touch, a bit for each.
#[derive(Clone, Copy, Default)]
struct TokenHolder {
    reads: u128,
    writes: u128,
    /// Whether the holder may be in flight although no channel is on now: it has no mask, or a branch came after it. A
    /// masked instruction cannot be trusted to wait for such a one.
    outlasts_mask: bool,
}

impl TokenHolder {
    fn is_free(&self) -> bool {
        self.reads | self.writes == 0
    }
}

struct Marker<'a> {
    program: &'a MachineProgram,
    assignment: &'a Assignment,
    code: Vec<Instruction>,
    tokens: [TokenHolder; 16],
    last_token: usize,
    /// In-order instructions are numbered from 1. These hold the last to write each dword, and to touch it.
    written: Vec<u32>,
    touched: Vec<u32>,
    issued: u32,
    /// The last that has finished, provided that some channel is on. The waits of masked instructions count for this.
    finished: u32,
    /// The last that has finished even if every channel is off.
    surely_finished: u32,
    last_unmasked: u32,
}

pub fn mark(code: Vec<Instruction>, program: &MachineProgram, assignment: &Assignment) -> Vec<Instruction> {
    let mut marker = Marker {
        program,
        assignment,
        code: Vec::with_capacity(code.len()),
        tokens: Default::default(),
        last_token: 15,
        written: vec![0; DWORDS],
        touched: vec![0; DWORDS],
        issued: 0,
        finished: 0,
        surely_finished: 0,
        last_unmasked: 0,
    };
    // For each label, what may be in flight at the branches that go there.
    let mut arriving = FxHashMap::<_, [TokenHolder; 16]>::default();
    let merge = |into: &mut [TokenHolder; 16], from: &[TokenHolder; 16]| {
        for (a, b) in into.iter_mut().zip(from) {
            *a = TokenHolder { reads: a.reads | b.reads, writes: a.writes | b.writes, outlasts_mask: true };
        }
    };
    for instruction in code {
        match instruction.op {
            Op::Label(label) => merge(&mut marker.tokens, &arriving.remove(&label).unwrap_or_default()),
            Op::Branch(Branch::Goto { next, .. } | Branch::Join { next }) => {
                merge(arriving.entry(next).or_default(), &marker.tokens)
            }
            _ => {}
        }
        if matches!(instruction.op, Op::Branch(_)) {
            for holder in &mut marker.tokens {
                holder.outlasts_mask = true;
            }
        }
        marker.issue(instruction);
    }
    marker.code
}

type Dwords = std::ops::Range<usize>;

fn registers(spans: &[Dwords]) -> u128 {
    spans
        .iter()
        .flat_map(|span| span.start / 8..span.end.div_ceil(8))
        .fold(0, |set, register| set | 1 << register)
}

/// Wa_14018126777: where two sources lie in one register, all of it may be read once and kept for both.
fn widen_shared_reads(reads: &mut [Dwords]) {
    let each: SmallVec<[u128; 3]> = reads.chunks(1).map(registers).collect();
    for (span, own) in reads.iter_mut().zip(&each) {
        if each.iter().filter(|&other| other & own != 0).count() > 1 {
            *span = span.start / 8 * 8..span.end.next_multiple_of(8);
        }
    }
}

impl Marker<'_> {
    fn operand_dwords(&self, operand: &Operand, width: u8) -> Option<Dwords> {
        let OperandKind::Reg(reg, offset) = operand.kind else { return None };
        let start = usize::from(self.assignment.byte(reg) + offset);
        let size = usize::from(u16::from(width - 1) * operand.stride + operand.ty.size());
        Some(start / 4..(start + size).div_ceil(4))
    }

    fn whole(&self, reg: Reg) -> Dwords {
        let start = usize::from(self.assignment.byte(reg));
        start / 4..(start + usize::from(self.program.size(reg))) / 4
    }

    fn reads_and_writes(&self, instruction: &Instruction) -> (Vec<Dwords>, Vec<Dwords>) {
        if instruction.message().is_some() {
            let whole = |reg| self.whole(reg);
            return (instruction.reads().map(whole).collect(), instruction.writes().map(whole).collect());
        }
        let dwords = |operand| self.operand_dwords(operand, instruction.width);
        let reads = instruction.sources.iter().filter_map(dwords).collect();
        (reads, dwords(&instruction.destination).into_iter().collect())
    }

    fn issue(&mut self, mut instruction: Instruction) {
        if matches!(instruction.op, Op::Label(_) | Op::Sync(_)) {
            return self.code.push(instruction);
        }
        let (mut reads, writes) = self.reads_and_writes(&instruction);
        widen_shared_reads(&mut reads);
        self.wait_for_pipeline(&mut instruction, &reads, &writes);
        let now = TokenHolder {
            reads: registers(&reads),
            writes: registers(&writes),
            outlasts_mask: instruction.no_mask,
        };
        self.wait_for_tokens(&mut instruction, now);
        if !instruction.is_out_of_order() {
            self.issued += 1;
            self.finish(self.issued.saturating_sub(PIPELINE_DEPTH), true);
            if instruction.no_mask {
                self.last_unmasked = self.issued;
            }
            for span in &writes {
                self.written[span.clone()].fill(self.issued);
            }
            for span in reads.iter().chain(&writes) {
                self.touched[span.clone()].fill(self.issued);
            }
        }
        self.code.push(instruction);
    }

    fn wait_for_pipeline(&mut self, instruction: &mut Instruction, reads: &[Dwords], writes: &[Dwords]) {
        let latest = |numbers: &[u32], spans: &[Dwords]| {
            spans.iter().flat_map(|span| &numbers[span.clone()]).copied().max().unwrap_or(0)
        };
        let is_control = |instruction: &Instruction| instruction.destination.kind == OperandKind::Control;
        let is_branch = matches!(instruction.op, Op::Branch(_));
        // A change of cr0 needs the pipeline to itself, so it is drained before and after one.
        let awaited = if is_branch || is_control(instruction) || self.code.last().is_some_and(is_control) {
            self.issued
        } else if instruction.is_out_of_order() {
            latest(&self.written, reads).max(latest(&self.touched, writes))
        } else {
            latest(&self.written, reads)
        };
        if is_branch && self.last_unmasked > self.surely_finished {
            // The branch is masked, so an unmasked `sync` waits in its stead. That goes before any labels, which a `join`
            // must keep. Whatever jumps to them has waited already.
            let at = self
                .code
                .iter()
                .rposition(|each| !matches!(each.op, Op::Label(_)))
                .map_or(0, |last| last + 1);
            self.code.insert(
                at,
                Instruction { distance: 1, ..Instruction::new(Op::Sync(Sync::Nop), 1).unmasked() },
            );
            self.finish(self.issued, true);
        }
        let finished = if instruction.no_mask { self.surely_finished } else { self.finished };
        if awaited > finished {
            let distance = (self.issued + 1 - awaited).min(MAX_DISTANCE);
            instruction.distance = distance as u8;
            self.finish(self.issued + 1 - distance, instruction.no_mask);
        }
        if is_branch {
            // What was left is masked: either it never ran, or some channel has waited for it.
            self.finish(self.issued, true);
        }
    }

    fn finish(&mut self, number: u32, is_sure: bool) {
        self.finished = self.finished.max(number);
        if is_sure {
            self.surely_finished = self.surely_finished.max(number);
        }
    }

    fn wait_for_tokens(&mut self, instruction: &mut Instruction, now: TokenHolder) {
        let goes_back = matches!(instruction.op, Op::Branch(Branch::While { .. } | Branch::GotoBack { .. }));
        let needed = if goes_back { TokenHolder { reads: u128::MAX, writes: u128::MAX, ..now } } else { now };
        let holders = |test: &dyn Fn(&TokenHolder) -> bool| {
            (0..16).filter(|&token| test(&self.tokens[token])).fold(0u16, |set, token| set | 1 << token)
        };
        let mut to_finish = holders(&|holder| holder.writes & (needed.reads | needed.writes) != 0);
        let mut to_read = holders(&|holder| holder.reads & needed.writes != 0) & !to_finish;
        // The tokens that the instruction itself cannot be trusted to wait for.
        let by_sync = holders(&|holder| holder.outlasts_mask && !holder.is_free() && !instruction.no_mask);
        for (token, holder) in self.tokens.iter_mut().enumerate() {
            if to_finish & 1 << token != 0 {
                *holder = TokenHolder::default();
            } else if to_read & 1 << token != 0 {
                holder.reads = 0;
            }
        }
        // An instruction can wait for one token itself. The others are left to `sync` instructions before it.
        let is_one = |set: u16| (set & !by_sync).count_ones() == 1;
        let take = |set: &mut u16| {
            let token = (*set & !by_sync).trailing_zeros();
            *set &= by_sync;
            token as u8
        };
        if instruction.is_out_of_order() {
            // Taking a token waits for its last holder, so taking one that must be waited for anyway saves a `sync`.
            let mut in_turn = (1..=16).map(|step| (self.last_token + step) % 16);
            let token = match to_finish {
                0 => {
                    in_turn.find(|&token| self.tokens[token].is_free()).unwrap_or((self.last_token + 1) % 16)
                }
                _ => to_finish.trailing_zeros() as usize,
            };
            to_finish = to_finish & !(1 << token) | by_sync & 1 << token;
            self.tokens[token] = now;
            self.last_token = token;
            let ends_thread = instruction.message().is_some_and(|message| message.ends_thread());
            instruction.token = (!ends_thread).then_some(Token::Set(token as u8));
        } else if is_one(to_finish) {
            instruction.token = Some(Token::WaitWritten(take(&mut to_finish)));
        } else if is_one(to_read) && instruction.distance == 0 {
            instruction.token = Some(Token::WaitRead(take(&mut to_read)));
        }
        self.sync(to_finish, Sync::AllWritten, Token::WaitWritten);
        self.sync(to_read, Sync::AllRead, Token::WaitRead);
    }

    fn sync(&mut self, tokens: u16, several: fn(u16) -> Sync, one: fn(u8) -> Token) {
        let (sync, token) = match tokens.count_ones() {
            0 => return,
            1 => (Sync::Nop, Some(one(tokens.trailing_zeros() as u8))),
            _ => (several(tokens), None),
        };
        self.code.push(Instruction { token, ..Instruction::new(Op::Sync(sync), 1).unmasked() });
    }
}
