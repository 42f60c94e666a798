//! A Gen12LP GPU in software: the command streamer, the GPGPU walker and the execution units.
//!
//! It is a judge first. It shares no code with Cruller's back end, sees only the bytes of a submission, and
//! stops with a [`Refusal`] wherever hardware would carry on and be wrong. Intel's compiler and driver run on
//! it, which is how we know that it reads those bytes as Intel does.

mod batch;
mod eu;
mod isa;
mod memory;
mod walker;

use serde::{Deserialize, Serialize};

pub use memory::PinnedObject;

/// The PCI id of the part that is simulated: Tiger Lake GT2.
pub const DEVICE_ID: u32 = 0x9a49;
pub const EXECUTION_UNITS: u32 = 96;
pub const DUAL_SUBSLICES: u32 = 6;

/// How a submission is run.
#[derive(Clone, Copy, Debug, Default)]
pub struct SimOptions {
    /// Gen12LP's execution units run in fused pairs, so a thread is dragged, with every channel off, through
    /// code that only its partner wants. This plays the worst partner: one that skips no block and makes an
    /// extra trip round every loop. A masked instruction there is dropped, with its waits (Wa_1407528679).
    pub contrary_partner: bool,
    /// Refuses what Wa_14018126777 forbids. Binaries of our first release, and Debian's release of Intel's compiler,
    /// are older than that workaround.
    pub checks_shared_reads: bool,
}

/// What a submission did.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SubmissionReport {
    /// Each command as it was executed, without the jumps between batch buffers.
    pub commands: Vec<Vec<u32>>,
    pub walks: Vec<Walk>,
}

/// What one `GPGPU_WALKER` read and ran.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Walk {
    pub interface_descriptor: [u32; 8],
    pub indirect_data: Vec<u8>,
    pub counters: Counters,
}

/// Totals over all hardware threads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counters {
    pub threads: u64,
    pub instructions: u64,
    /// The instructions that were sends.
    pub messages: u64,
}

/// Why the simulator refused to go on.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("bad batch: {0}")]
    Batch(String),
    #[error("illegal instruction at byte {offset}: {reason}")]
    Illegal { offset: u32, reason: String },
    #[error("missing scoreboard wait at byte {offset}: {reason}")]
    Scoreboard { offset: u32, reason: String },
    #[error("stray access at byte {offset}: {reason}")]
    Stray { offset: u32, reason: String },
    #[error("the work-group hangs: {0}")]
    Hang(String),
}

/// A hardware context: the state that commands set lasts from one submission to the next.
#[derive(Clone, Debug, Default)]
pub struct HardwareContext {
    state: batch::StreamerState,
    options: SimOptions,
}

impl HardwareContext {
    pub fn new(options: SimOptions) -> Self {
        Self { state: batch::StreamerState::default(), options }
    }

    /// Runs the batch buffer at GPU address `batch`, with only `mappings` resident. A refusal resets the context.
    ///
    /// # Safety
    /// Each mapping's host memory must be valid for reads and writes until this returns.
    pub unsafe fn execute(
        &mut self,
        mappings: &[PinnedObject],
        batch: u64,
    ) -> Result<SubmissionReport, Refusal> {
        // SAFETY: the caller's promise is the one that `GpuMemory` asks for.
        let memory = unsafe { memory::GpuMemory::new(mappings) }?;
        batch::run(&mut self.state, &memory, batch, self.options)
            .inspect_err(|_| *self = Self::new(self.options))
    }
}
