//! The batch buffer and the interface descriptor of one launch.
//!
//! Each batch sets all the state that it needs, in the order and with the flushes of Intel's driver. Some of
//! those are workarounds that only silicon could show to be needless.

use cruller_abi::Range;

use super::payload::Payload;
use super::{PAGE, heap};
use crate::kernel::{Kernel, LOCAL_ID_BYTES, payload_size};

const SELECT_3D: u32 = 0x6904_1310;
const SELECT_GPGPU: u32 = 0x6904_1312;
const BATCH_BUFFER_END: u32 = 0x0500_0000;

/// Bits of `PIPE_CONTROL`.
const FLUSH_DATA_CACHE: u32 = 1 << 5;
const NOTIFY: u32 = 1 << 8;
const INVALIDATE_TEXTURE_CACHE: u32 = 1 << 10;
const WRITE_IMMEDIATE: u32 = 1 << 14;
const STALL: u32 = 1 << 20;
/// This one lies in the command's header.
const FLUSH_HDC_PIPELINE: u32 = 1 << 9;

/// Entry 2 of i915's table of memory object controls (MOCS), which caches in L3 and the LLC. Bit 0 is no part of the index.
const CACHED: u32 = 2 << 1;
/// Marks a base address or a size as changed.
const MODIFY: u32 = 1;
const WHOLE_4_GIB: u32 = 0xffff_f000 | MODIFY;

/// All that one launch's commands depend on. The addresses are the GPU's, which are also the host's.
pub(super) struct BatchInputs<'a> {
    pub kernel: &'a Kernel,
    pub payload: &'a Payload,
    pub range: &'a Range,
    pub heap: u64,
    pub instructions: u64,
    /// 0 where the kernel needs none.
    pub scratch: u64,
    pub execution_units: u32,
}

/// A command's header holds its length less 2.
fn command(header: u32, body: &[u32]) -> Vec<u32> {
    [&[header | (body.len() as u32 - 1)], body].concat()
}

fn halves(address: u64) -> [u32; 2] {
    [address as u32, (address >> 32) as u32]
}

fn pipe_control(flags: u32, address: u64, value: u32) -> Vec<u32> {
    let [low, high] = halves(address);
    command(0x7a00_0000, &[flags, low, high, value, 0])
}

impl BatchInputs<'_> {
    pub fn commands(&self) -> Vec<u32> {
        let stall = || pipe_control(STALL, 0, 0);
        let mut flush_data_port = pipe_control(STALL | INVALIDATE_TEXTURE_CACHE | FLUSH_DATA_CACHE, 0, 0);
        flush_data_port[0] |= FLUSH_HDC_PIPELINE;
        let media_state_flush = || command(0x7004_0000, &[0]);
        let completion = self.heap + heap::COMPLETION as u64;
        [
            // State that is not pipelined must be set with the 3D pipeline selected.
            vec![SELECT_3D],
            command(0x6105_0000, &[0x0018_0010]), // STATE_COMPUTE_MODE: no snooping of the CPU while a kernel runs
            vec![SELECT_GPGPU],
            stall(),
            self.front_end_state(),
            // CS_CHICKEN1: preempt between work-groups. A whole range is one command, and i915 resets a context that
            // keeps the desktop waiting.
            command(0x1102_0000, &[0x2580, 0x0006_0002]),
            flush_data_port,
            vec![SELECT_3D],
            self.base_addresses(),
            vec![SELECT_GPGPU],
            stall(),
            media_state_flush(),
            command(0x7002_0000, &[0, 32, 0]), // MEDIA_INTERFACE_DESCRIPTOR_LOAD: one, first in the dynamic state
            self.walker(),
            media_state_flush(),
            pipe_control(STALL | WRITE_IMMEDIATE | NOTIFY | FLUSH_DATA_CACHE, completion, 1),
            vec![BATCH_BUFFER_END, 0],
        ]
        .concat()
    }

    /// `MEDIA_VFE_STATE`. A scratch offset of 0 means none, so scratch space starts a page above its base.
    fn front_end_state(&self) -> Vec<u32> {
        let size_code = (self.kernel.scratch >> 10).checked_ilog2();
        let scratch = size_code.map_or(0, |code| PAGE as u32 | code << 4 | code);
        let threads = 8 * self.execution_units;
        let urb_entries = 1;
        let urb_entry_size = 0x400;
        command(
            0x7000_0000,
            &[scratch, 0, (threads - 1) << 16 | urb_entries << 8, 0, urb_entry_size << 16, 0, 0, 0],
        )
    }

    /// `STATE_BASE_ADDRESS`. No surface is ever bound, but the base for them must be valid.
    fn base_addresses(&self) -> Vec<u32> {
        let base =
            |address: u64, memory_control: u32| halves(address | u64::from(memory_control << 4 | MODIFY));
        let body: [&[u32]; 8] = [
            &base(self.scratch.saturating_sub(PAGE as u64), 0),
            &[CACHED << 16],
            &base(self.heap, 0),
            &base(self.heap + heap::INTERFACE_DESCRIPTOR as u64, 0),
            &base(self.heap + heap::INDIRECT_DATA as u64, 0),
            &base(self.instructions, CACHED),
            &[WHOLE_4_GIB, PAGE as u32 | MODIFY, WHOLE_4_GIB, WHOLE_4_GIB],
            &[0; 6], // bindless surfaces and samplers
        ];
        command(0x6101_0000, &body.concat())
    }

    /// `GPGPU_WALKER`
    fn walker(&self) -> Vec<u32> {
        let [x, y, z] = self.range.groups().map(|count| count as u32);
        let threads = u32::from(self.kernel.simd / 16) << 30 | (self.payload.threads_in_group - 1);
        let length = self.payload.indirect_data.len() as u32;
        let mask = self.payload.last_thread_mask;
        command(0x7105_0000, &[0, length, 0, threads, 0, 0, x, 0, 0, y, 0, z, mask, u32::MAX])
    }

    pub fn interface_descriptor(&self) -> [u32; 8] {
        let kernel_sets_denormals = 1 << 19;
        let no_preemption_within_threads = 1 << 20;
        let local_size_code = match self.payload.local_memory {
            0 => 0,
            size => size.div_ceil(1024).next_power_of_two().ilog2() + 1,
        };
        [
            0,
            0,
            kernel_sets_denormals | no_preemption_within_threads,
            0,
            0,
            (LOCAL_ID_BYTES / 32) << 16,
            u32::from(self.kernel.has_barrier) << 21 | local_size_code << 16 | self.payload.threads_in_group,
            payload_size(&self.kernel.payload) / 32,
        ]
    }
}
