//! `GPGPU_WALKER`: makes each work-group's hardware threads, fills their registers, and runs them.
//!
//! Threads take turns, so that one may wait for another. A new group starts after each round, as long as the GPU has
//! room for it. Most groups end within their first round, and so run one after another.

use std::collections::VecDeque;

use crate::batch::{Bases, FrontEnd, require};
use crate::eu::{Pause, Ports, Thread};
use crate::isa::{DecodedProgram, GRF_BYTES};
use crate::memory::GpuMemory;
use crate::{Counters, DUAL_SUBSLICES, Refusal, SimOptions, Walk};

/// What memory holds before a kernel writes it, so that no kernel gets away with counting on zeros.
pub(crate) const POISON: u8 = 0xcd;

const MAX_THREADS_IN_GROUP: u32 = 64;
/// What a dual subslice has. A group lies within one.
const THREADS_IN_SUBSLICE: u32 = 16 * 7;
const LOCAL_MEMORY_IN_SUBSLICE: u32 = 128 << 10;
/// How many barriers a group may pass before the others get their turn.
const BARRIERS_IN_A_ROUND: u32 = 32;

/// A work-group that has started.
struct Group<'a> {
    ports: Ports<'a>,
    /// Each with why it last stopped.
    threads: Vec<(Thread, Pause)>,
    /// Each thread's place among the GPU's, which selects its scratch space.
    slots: Vec<u32>,
}

pub(crate) fn run(
    memory: &GpuMemory,
    bases: Bases,
    front_end: FrontEnd,
    descriptor: [u32; 8],
    walker: &[u32],
    options: SimOptions,
) -> Result<Walk, Refusal> {
    let simd = 8 << (walker[4] >> 30);
    let thread_count = (walker[4] & 0x3f) + 1;
    let per_thread = (descriptor[5] >> 16) as usize * GRF_BYTES;
    let cross_thread = (descriptor[7] & 0xff) as usize * GRF_BYTES;
    let local_size_code = descriptor[6] >> 16 & 0x1f;
    let all_channels = u32::MAX >> (32 - simd.min(32));
    require(simd <= 32, "the walker's SIMD size is reserved")?;
    require(walker[4] & 0x3fff_ffc0 == 0, "thread heights and depths are not simulated")?;
    require(
        thread_count == descriptor[6] & 0x3ff,
        "the walker and its descriptor count threads differently",
    )?;
    require(thread_count <= MAX_THREADS_IN_GROUP.min(front_end.threads), "too many threads in a group")?;
    require(local_size_code <= 7, "more than 64 KiB of local memory")?;
    require(GRF_BYTES + per_thread + cross_thread <= 128 * GRF_BYTES, "the payload overflows the registers")?;
    require(walker[3].is_multiple_of(64), "indirect data must be aligned to 64 bytes")?;
    require(walker[13] & all_channels != 0, "the last thread has no channels")?;
    require(walker[14] & all_channels == all_channels, "the bottom execution mask is not simulated")?;

    let mut indirect_data = vec![0; cross_thread + per_thread * thread_count as usize];
    require(walker[2] as usize >= indirect_data.len(), "the indirect data is shorter than the payload")?;
    let found = memory.read(bases.indirect + u64::from(walker[3]), &mut indirect_data);
    require(found.is_some(), "the indirect data is unmapped")?;
    let (shared, local_ids) = indirect_data.split_at(cross_thread);

    let program = DecodedProgram::decode(memory, bases.instruction + u64::from(descriptor[0] & !0x3f))?;
    let local_size = if local_size_code == 0 { 0 } else { 512 << local_size_code };
    let scratch_size = if front_end.scratch == 0 { 0 } else { 1024 << front_end.scratch_size_code };
    let binding_table = descriptor[4] & 0xffe0;
    let new_group = || Group {
        ports: Ports {
            memory,
            bases,
            binding_table,
            local: vec![0; local_size as usize],
            scratch_size,
            barrier: None,
        },
        threads: (0..thread_count).map(|_| (Thread::new(options), Pause::End)).collect(),
        slots: Vec::new(),
    };
    let in_subslice = (THREADS_IN_SUBSLICE / thread_count).min(LOCAL_MEMORY_IN_SUBSLICE / local_size.max(1));
    let most_groups = (DUAL_SUBSLICES * in_subslice).min(front_end.threads / thread_count) as usize;
    let mut ids = (walker[11]..walker[12]).flat_map(|z| {
        (walker[8]..walker[10]).flat_map(move |y| (walker[5]..walker[7]).map(move |x| [x, y, z]))
    });
    // Slots are handed out from the top, so a scratch buffer that is too small shows at once.
    let mut free_slots: VecDeque<u32> = (0..front_end.threads).rev().collect();
    let mut running = Vec::new();
    let mut ended = Vec::new();
    let mut counters = Counters::default();
    let mut barrier_id = 0;

    loop {
        if running.len() < most_groups
            && let Some([x, y, z]) = ids.next()
        {
            let mut group = ended.pop().unwrap_or_else(new_group);
            barrier_id = (barrier_id + 1) % 32;
            group.ports.barrier = (descriptor[6] & 1 << 21 != 0).then_some(barrier_id);
            group.ports.local.fill(POISON);
            group.slots.extend(free_slots.drain(..thread_count as usize));
            for (index, ((thread, pause), slot)) in group.threads.iter_mut().zip(&group.slots).enumerate() {
                let scratch = (front_end.scratch + slot * scratch_size) | slot & 0x3ff;
                let header =
                    [0, x, barrier_id << 24, front_end.scratch_size_code, binding_table, scratch, y, z];
                let is_last = index as u32 == thread_count - 1;
                let channels = if is_last { walker[13] & all_channels } else { all_channels };
                thread.start(channels, header, &local_ids[index * per_thread..][..per_thread], shared);
                *pause = Pause::Runnable;
                counters.threads += 1;
            }
            running.push(group);
        }
        if running.is_empty() {
            return Ok(Walk { interface_descriptor: descriptor, indirect_data, counters });
        }
        for mut group in std::mem::take(&mut running) {
            if group.take_turns(&program, &mut counters)? {
                free_slots.extend(group.slots.drain(..));
                ended.push(group);
            } else {
                running.push(group);
            }
        }
    }
}

impl Group<'_> {
    /// Runs each thread that can run, and says whether the group has ended.
    fn take_turns(&mut self, program: &DecodedProgram, counters: &mut Counters) -> Result<bool, Refusal> {
        for _ in 0..BARRIERS_IN_A_ROUND {
            for (thread, pause) in self.threads.iter_mut().filter(|(_, pause)| *pause == Pause::Runnable) {
                *pause = thread.run(program, &mut self.ports, counters)?;
            }
            let count = |wanted| self.threads.iter().filter(|(_, pause)| *pause == wanted).count();
            let waiting = count(Pause::Barrier);
            let all = self.threads.len();
            if count(Pause::Runnable) > 0 || waiting == 0 {
                return Ok(count(Pause::End) == all);
            }
            if waiting < all {
                return Err(Refusal::Hang(format!("only {waiting} of its {all} threads reach a barrier")));
            }
            for (_, pause) in &mut self.threads {
                *pause = Pause::Runnable;
            }
        }
        Ok(false)
    }
}
