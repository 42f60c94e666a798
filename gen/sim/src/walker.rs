//! `GPGPU_WALKER`: makes each work-group's hardware threads, fills their registers, and runs them.
//!
//! Groups run one after another, and a group's threads each run as far as the next barrier.

use crate::batch::{Bases, FrontEnd, require};
use crate::eu::{Pause, Ports, Thread};
use crate::isa::{GRF_BYTES, Program};
use crate::memory::Memory;
use crate::{Counters, Fault, Options, Walk};

/// What memory holds before a kernel writes it, so that no kernel gets away with counting on zeros.
pub(crate) const POISON: u8 = 0xcd;

const MAX_THREADS_IN_GROUP: u32 = 64;

pub(crate) fn run(
    memory: &Memory,
    bases: Bases,
    front_end: FrontEnd,
    descriptor: [u32; 8],
    walker: &[u32],
    options: Options,
) -> Result<Walk, Fault> {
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

    let program = Program::decode(memory, bases.instruction + u64::from(descriptor[0] & !0x3f))?;
    let mut ports = Ports {
        memory,
        bases,
        binding_table: descriptor[4] & 0xffe0,
        local: vec![0; if local_size_code == 0 { 0 } else { 512 << local_size_code }],
        scratch_size: if front_end.scratch == 0 { 0 } else { 1024 << front_end.scratch_size_code },
        barrier: None,
    };
    let mut threads: Vec<_> = (0..thread_count).map(|_| Thread::new(options)).collect();
    let mut counters = Counters::default();
    let mut barrier_id = 0;

    for z in walker[11]..walker[12] {
        for y in walker[8]..walker[10] {
            for x in walker[5]..walker[7] {
                barrier_id = (barrier_id + 1) % 32;
                ports.barrier = (descriptor[6] & 1 << 21 != 0).then_some(barrier_id);
                ports.local.fill(POISON);
                for (index, thread) in threads.iter_mut().enumerate() {
                    // Slots are handed out from the top, so a scratch buffer that is too small shows at once.
                    let slot =
                        front_end.threads - 1 - (counters.threads % u64::from(front_end.threads)) as u32;
                    let scratch = front_end.scratch + slot * ports.scratch_size;
                    let header = [
                        0,
                        x,
                        barrier_id << 24,
                        front_end.scratch_size_code,
                        ports.binding_table,
                        scratch | slot & 0x3ff,
                        y,
                        z,
                    ];
                    let is_last = index as u32 == thread_count - 1;
                    let channels = if is_last { walker[13] & all_channels } else { all_channels };
                    thread.start(channels, header, &local_ids[index * per_thread..][..per_thread], shared);
                    counters.threads += 1;
                }
                run_group(&mut threads, &program, &mut ports, &mut counters)?;
            }
        }
    }
    Ok(Walk { interface_descriptor: descriptor, indirect_data, counters })
}

fn run_group(
    threads: &mut [Thread],
    program: &Program,
    ports: &mut Ports,
    counters: &mut Counters,
) -> Result<(), Fault> {
    loop {
        let mut waiting = 0;
        for thread in &mut *threads {
            waiting += usize::from(thread.run(program, ports, counters)? == Pause::Barrier);
        }
        if waiting == 0 {
            return Ok(());
        }
        if waiting < threads.len() {
            return Err(Fault::Hang(format!(
                "only {waiting} of its {} threads reach a barrier",
                threads.len()
            )));
        }
    }
}
