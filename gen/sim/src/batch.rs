//! The command streamer. It knows the commands of a compute batch, and refuses every other.

use crate::memory::GpuMemory;
use crate::{Refusal, SimOptions, SubmissionReport, walker};

const MI_NOOP: u32 = 0x00;
const MI_ARB_CHECK: u32 = 0x05;
const MI_BATCH_BUFFER_END: u32 = 0x0a;
const MI_LOAD_REGISTER_IMM: u32 = 0x22;
const MI_BATCH_BUFFER_START: u32 = 0x31;

const STATE_BASE_ADDRESS: u32 = 0x6101;
const STATE_COMPUTE_MODE: u32 = 0x6105;
const PIPELINE_SELECT: u32 = 0x6904;
const MEDIA_VFE_STATE: u32 = 0x7000;
const MEDIA_INTERFACE_DESCRIPTOR_LOAD: u32 = 0x7002;
const MEDIA_STATE_FLUSH: u32 = 0x7004;
const GPGPU_WALKER: u32 = 0x7105;
const PIPE_CONTROL: u32 = 0x7a00;

const PIPELINE_GPGPU: u32 = 2;

/// The base addresses that offsets in other state are relative to.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Bases {
    pub general: u64,
    pub surface: u64,
    pub dynamic: u64,
    pub indirect: u64,
    pub instruction: u64,
}

/// From `MEDIA_VFE_STATE`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct FrontEnd {
    /// Relative to the general state base; 0 where there is no scratch space.
    pub scratch: u32,
    /// Each thread has 1 KiB shifted left by this.
    pub scratch_size_code: u32,
    pub threads: u32,
}

/// What earlier commands have set. A hardware context keeps it from one submission to the next.
#[derive(Clone, Debug, Default)]
pub(crate) struct StreamerState {
    pipeline: Option<u32>,
    bases: Option<Bases>,
    front_end: Option<FrontEnd>,
    /// The offset and length of the interface descriptors.
    descriptors: Option<(u32, u32)>,
    /// A walker has started since the command streamer last stalled.
    busy: bool,
}

pub(crate) fn run(
    state: &mut StreamerState,
    memory: &GpuMemory,
    start: u64,
    options: SimOptions,
) -> Result<SubmissionReport, Refusal> {
    let mut report = SubmissionReport::default();
    let mut address = start;
    let mut caller = None;
    loop {
        let command = fetch(memory, address)?;
        address += 4 * command.len() as u64;
        match command[0] >> 23 {
            MI_BATCH_BUFFER_START => {
                let is_second_level = command[0] & 1 << 22 != 0;
                if is_second_level {
                    caller = Some(address);
                }
                address = address_at(&command, 1);
                continue;
            }
            MI_BATCH_BUFFER_END => match caller.take() {
                Some(back) => address = back,
                // The kernel driver flushes and stalls after every batch.
                None => {
                    state.busy = false;
                    return Ok(report);
                }
            },
            MI_NOOP | MI_ARB_CHECK | MI_LOAD_REGISTER_IMM => {}
            _ => state.execute(memory, &command, options, &mut report)?,
        }
        report.commands.push(command);
    }
}

fn fetch(memory: &GpuMemory, address: u64) -> Result<Vec<u32>, Refusal> {
    let dword = |index: u32| {
        let address = address + 4 * u64::from(index);
        let unmapped = || Refusal::Batch(format!("a command at unmapped address {address:#x}"));
        memory.dwords(address).map(|[dword]| dword).ok_or_else(unmapped)
    };
    let header = dword(0)?;
    let length = match (header >> 23, header >> 16) {
        (MI_NOOP | MI_ARB_CHECK | MI_BATCH_BUFFER_END, _) | (_, PIPELINE_SELECT) => return Ok(vec![header]),
        (MI_LOAD_REGISTER_IMM, _) => (header & 0xff) + 2,
        (MI_BATCH_BUFFER_START, _) => 3,
        (_, STATE_BASE_ADDRESS) => 22,
        (_, STATE_COMPUTE_MODE | MEDIA_STATE_FLUSH) => 2,
        (_, MEDIA_VFE_STATE) => 9,
        (_, MEDIA_INTERFACE_DESCRIPTOR_LOAD) => 4,
        (_, GPGPU_WALKER) => 15,
        (_, PIPE_CONTROL) => 6,
        _ => return Err(Refusal::Batch(format!("unknown command {header:#010x}"))),
    };
    if (header & 0xff) + 2 != length {
        return Err(Refusal::Batch(format!("command {header:#010x} must be {length} dwords long")));
    }
    (0..length).map(dword).collect()
}

fn address_at(command: &[u32], index: usize) -> u64 {
    u64::from(command[index]) | u64::from(command[index + 1]) << 32
}

impl StreamerState {
    fn execute(
        &mut self,
        memory: &GpuMemory,
        command: &[u32],
        options: SimOptions,
        report: &mut SubmissionReport,
    ) -> Result<(), Refusal> {
        let opcode = command[0] >> 16;
        if opcode >> 8 == 0x70 || opcode == GPGPU_WALKER {
            require(self.pipeline == Some(PIPELINE_GPGPU), "a media command outside the GPGPU pipeline")?;
        }
        if matches!(opcode, STATE_BASE_ADDRESS | MEDIA_VFE_STATE | PIPELINE_SELECT) {
            require(!self.busy, "state changes under a running walker, with no stall before it")?;
        }
        match opcode {
            PIPELINE_SELECT if command[0] & 0x300 == 0x300 => self.pipeline = Some(command[0] & 3),
            STATE_BASE_ADDRESS => {
                let bases = self.bases.get_or_insert_default();
                let Bases { general, surface, dynamic, indirect, instruction } = bases;
                for (base, index) in
                    [(general, 1), (surface, 4), (dynamic, 6), (indirect, 8), (instruction, 10)]
                {
                    if command[index] & 1 != 0 {
                        *base = address_at(command, index) & !0xfff;
                    }
                }
            }
            MEDIA_VFE_STATE => {
                require(command[1] & 0xf <= 11, "more than 2 MiB of scratch space for each thread")?;
                self.front_end = Some(FrontEnd {
                    scratch: command[1] & !0x3ff,
                    scratch_size_code: command[1] & 0xf,
                    threads: (command[3] >> 16) + 1,
                });
            }
            MEDIA_INTERFACE_DESCRIPTOR_LOAD => {
                require(command[3].is_multiple_of(64), "interface descriptors must be aligned to 64 bytes")?;
                self.descriptors = Some((command[3], command[2]));
            }
            GPGPU_WALKER => {
                let (Some(bases), Some(front_end), Some((table, length))) =
                    (self.bases, self.front_end, self.descriptors)
                else {
                    return require(
                        false,
                        "a walker needs base addresses, VFE state and interface descriptors",
                    );
                };
                let offset = (command[1] & 0x3f) * 32;
                require(offset < length, "the walker's interface descriptor was not loaded")?;
                let descriptor = memory
                    .dwords(bases.dynamic + u64::from(table + offset))
                    .ok_or_else(|| Refusal::Batch("the interface descriptor is unmapped".into()))?;
                report.walks.push(walker::run(memory, bases, front_end, descriptor, command, options)?);
                self.busy = true;
            }
            PIPE_CONTROL => self.pipe_control(memory, command)?,
            _ => {}
        }
        Ok(())
    }

    fn pipe_control(&mut self, memory: &GpuMemory, command: &[u32]) -> Result<(), Refusal> {
        let stalls = command[1] & 1 << 20 != 0;
        if stalls {
            self.busy = false;
        }
        let post_sync_operation = command[1] >> 14 & 3;
        match post_sync_operation {
            0 => Ok(()),
            1 => {
                require(!self.busy, "completion is written with no stall for the walker")?;
                let written = memory.write(address_at(command, 2), &address_at(command, 4).to_le_bytes());
                require(written.is_some(), "PIPE_CONTROL writes to an unmapped address")
            }
            _ => require(false, "PIPE_CONTROL's counters and time stamps are not simulated"),
        }
    }
}

pub(crate) fn require(holds: bool, otherwise: &str) -> Result<(), Refusal> {
    if holds { Ok(()) } else { Err(Refusal::Batch(otherwise.into())) }
}
