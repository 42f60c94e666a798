//! The software scoreboard. Gen12 does not track dependences on general registers: the compiler marks them.
//!
//! The simulator finishes each instruction at once, so a missing mark would never show in a result. Instead
//! this assumes that everything is as slow as it may be, and refuses any access that could come too early.
//! It grants only what Intel's compiler counts on: that the hardware tracks accumulators and flags, that a unit
//! reads the payloads of its messages in order, that a result in flight touches only its own channels,
//! and that a jump outlasts the pipeline.

use super::channels;
use crate::isa::{GRF_END, Instruction, InstructionKind, Span, Token};
use crate::{Refusal, SimOptions};

/// An in-order instruction has finished once this many more have been issued.
const PIPELINE_DEPTH: u64 = 10;

/// The bytes of the general registers that an instruction may still touch.
#[derive(Clone, Copy, Default)]
struct Footprint {
    reads: [Span; 3],
    writes: Span,
    /// For a send, the unit that it goes to.
    unit: Option<u32>,
    channels: u32,
}

impl Footprint {
    fn of(instruction: &Instruction, active: u32) -> Self {
        let channels = if instruction.no_mask { u32::MAX } else { active };
        match &instruction.kind {
            InstructionKind::Alu(alu) => Self {
                reads: std::array::from_fn(|index| {
                    alu.sources.get(index).map_or_else(Span::default, |source| source.span)
                }),
                writes: if instruction.writes == 0 { Span::default() } else { alu.destination.span },
                unit: None,
                channels,
            },
            InstructionKind::Send(send) => Self {
                reads: [send.payload[0], send.payload[1], Span::default()],
                writes: send.response,
                unit: Some(send.unit),
                channels,
            },
            _ => Self::default(),
        }
    }

    /// The registers in which two sources lie. All of one is read at once, and kept for both (Wa_14018126777).
    fn shared_registers(&self) -> impl Iterator<Item = Span> {
        let [a, b, c] = self.reads;
        [(a, b), (a, c), (b, c)]
            .into_iter()
            .map(|(a, b)| Span {
                start: a.start.max(b.start) / 32 * 32,
                end: a.end.min(b.end).next_multiple_of(32),
            })
            .filter(|span| span.start < span.end && span.end <= GRF_END)
    }

    fn reads_from(&self, span: Span) -> bool {
        self.reads.iter().any(|read| read.overlaps(span))
    }
}

#[derive(Default)]
pub(super) struct Scoreboard {
    tokens: [Footprint; 16],
    /// For each token, the whole registers that its holder names: a quick filter.
    token_registers: [u128; 16],
    /// For each token, those that were taken before it by messages to the same unit.
    ahead: [u16; 16],
    /// The tokens that have a holder in flight.
    held: u16,
    /// The last in-order instructions, by their number modulo 16.
    pipeline: [Footprint; 16],
    /// For each of those, the whole registers that it names: a quick filter.
    pipeline_registers: [u128; 16],
    issued: u64,
    finished: u64,
    checks_shared_reads: bool,
}

impl Scoreboard {
    pub fn new(options: SimOptions) -> Self {
        Self { checks_shared_reads: options.checks_shared_reads, ..Self::default() }
    }

    pub fn drain_pipeline(&mut self) {
        self.finished = self.issued;
    }

    /// An instruction that is dropped waits for nothing and touches nothing, but has its place in the pipeline.
    pub fn drop_instruction(&mut self, instruction: &Instruction) {
        if !instruction.is_out_of_order()
            && !matches!(instruction.kind, InstructionKind::Sync { .. } | InstructionKind::WaitForBarrier)
        {
            self.record(instruction, Footprint::default());
        }
    }

    #[inline]
    pub fn issue(&mut self, instruction: &Instruction, active: u32) -> Result<(), Refusal> {
        if instruction.distance != 0 {
            self.finished = self.finished.max((self.issued + 1).saturating_sub(instruction.distance.into()));
        }
        match instruction.token {
            Token::None => {}
            Token::Source(token) => self.wait(1 << token, false),
            // Taking a token waits for its last holder.
            Token::Destination(token) | Token::Set(token) => self.wait(1 << token, true),
        }
        match instruction.kind {
            InstructionKind::Sync { tokens, finished } => self.wait(tokens, finished),
            InstructionKind::WaitForBarrier => {}
            _ => {
                let footprint = Footprint::of(instruction, active);
                self.check(instruction, &footprint)?;
                self.record(instruction, footprint);
            }
        }
        Ok(())
    }

    #[inline]
    fn check(&self, instruction: &Instruction, now: &Footprint) -> Result<(), Refusal> {
        let early = |span: Span, what: &str| {
            Err(Refusal::Scoreboard {
                offset: instruction.offset,
                reason: format!("r{} {what}", span.start / 32),
            })
        };
        let named = instruction.reads | instruction.writes;
        for token in channels(self.held.into()).filter(|&token| self.token_registers[token] & named != 0) {
            let holder = &self.tokens[token];
            // Sharing a register with a result in flight is safe if the two have no channel in common.
            let is_apart = |span: Span| {
                span == holder.writes
                    && now.channels & holder.channels == 0
                    && holder.channels != 0
                    && now.channels != 0
            };
            if now
                .reads
                .into_iter()
                .chain([now.writes])
                .any(|span| span.overlaps(holder.writes) && !is_apart(span))
            {
                return early(holder.writes, "may still be written by a send or math");
            }
            if holder.reads_from(now.writes) && (now.unit.is_none() || now.unit != holder.unit) {
                return early(now.writes, "may still be read by a send or math");
            }
        }
        let is_out_of_order = instruction.is_out_of_order();
        let places = (self.finished..self.issued).map(|number| number as usize % 16);
        for place in places.filter(|&place| self.pipeline_registers[place] & named != 0) {
            let earlier = &self.pipeline[place];
            let is_read_whole = || {
                self.checks_shared_reads
                    && !is_out_of_order
                    && now.shared_registers().any(|span| span.overlaps(earlier.writes))
            };
            if now.reads_from(earlier.writes) || is_read_whole() {
                return early(earlier.writes, "is read while its writer is in the pipeline");
            }
            if is_out_of_order && (now.writes.overlaps(earlier.writes) || earlier.reads_from(now.writes)) {
                return early(now.writes, "is written while an instruction in the pipeline uses it");
            }
        }
        Ok(())
    }

    #[inline]
    fn record(&mut self, instruction: &Instruction, footprint: Footprint) {
        if let Token::Set(token) = instruction.token {
            let is_ahead =
                |&other: &usize| footprint.unit.is_some() && self.tokens[other].unit == footprint.unit;
            self.ahead[usize::from(token)] =
                channels(self.held.into()).filter(is_ahead).fold(0, |set, other| set | 1 << other);
            for ahead in &mut self.ahead {
                *ahead &= !(1 << token);
            }
            self.tokens[usize::from(token)] = footprint;
            self.token_registers[usize::from(token)] = instruction.reads | instruction.writes;
            self.held |= 1 << token;
        } else {
            self.pipeline[self.issued as usize % 16] = footprint;
            self.pipeline_registers[self.issued as usize % 16] = instruction.reads | instruction.writes;
            self.issued += 1;
            self.finished = self.finished.max(self.issued.saturating_sub(PIPELINE_DEPTH));
        }
    }

    fn wait(&mut self, tokens: u16, until_finished: bool) {
        // A unit reads payloads in order, so those of the messages ahead have been read too.
        let read = channels((tokens & self.held).into()).fold(tokens, |read, token| read | self.ahead[token]);
        for token in channels((read & self.held).into()) {
            self.tokens[token].reads = Default::default();
            if (until_finished && tokens & 1 << token != 0) || self.tokens[token].writes == Span::default() {
                self.held &= !(1 << token);
            }
        }
    }
}
