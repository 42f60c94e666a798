//! What an engine does besides enqueueing: recorded frames, its own jobs, and launches on its own threads.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use cruller::settings::TierPolicy;
use cruller::{Context, ErrorKind, Executor, Job, Local, Tier, WorkSize};
use rayon::prelude::*;

use super::{FOLD, Fold, context};
use crate::support::{Programs, open, settings, wait_for_promotions};

const SUMS: &str = "kernel void sums(global uint *out, global const uint *in, local uint *room, uint by) {
    room[get_local_id(0)] = in[get_global_id(0)] + by;
    barrier(CLK_LOCAL_MEM_FENCE);
    out[get_global_id(0)] = room[0] + room[get_local_id(0)];
}";

fn promoting() -> Context {
    open(settings(TierPolicy::Auto).hot_threshold(Duration::ZERO))
}

#[test]
fn a_replay_keeps_the_commands_that_it_had_when_it_was_enqueued() {
    let context = context();
    let fold = Fold::new(&context);
    let queue = context.queue();
    let gate = context.user_event();
    let mut frame = queue.command_buffer();
    // SAFETY: one work-item touches the one element, or none does.
    unsafe {
        let [_, second] = [1u32, 2].map(|link| frame.launch(&fold.kernel, 1, &[&fold.total, &link]).unwrap());
        queue.after([gate.event().clone()]).replay(&frame).unwrap();
        frame.set_arg(second, 1, &7u32).unwrap();
        assert_eq!(frame.set_arg(second, 1, &7.0f32).unwrap_err().kind(), ErrorKind::ArgValue);
        assert_eq!(
            frame.set_size(second, WorkSize::from(3).local([2])).unwrap_err().kind(),
            ErrorKind::GroupSize
        );
        queue.replay(&frame).unwrap();
        frame.set_size(second, 0).unwrap();
        queue.replay(&frame).unwrap();
        assert_eq!(queue.command_buffer().set_size(second, 1).unwrap_err().kind(), ErrorKind::Value);
    }
    drop(frame);
    gate.complete();
    fold.assert_is(&queue, [1, 2, 1, 7, 1]);
}

#[test]
#[cfg_attr(windows, ignore = "needs the compiler")]
fn a_kernel_is_promoted_under_a_replay() {
    let context = promoting();
    let fold = Fold::of(&context, context.build(FOLD).unwrap().kernel("fold").unwrap());
    let queue = context.queue();
    let mut frame = queue.command_buffer();
    // SAFETY: one work-item touches the one element.
    unsafe { frame.launch(&fold.kernel, 1, &[&fold.total, &5u32]) }.unwrap();
    for _ in 0..2 {
        queue.replay(&frame).unwrap().wait().unwrap();
        wait_for_promotions(&context);
    }
    assert_eq!(fold.kernel.tier(), Some(Tier::Two));
    fold.assert_is(&queue, [5, 5]);
}

#[test]
fn the_parts_of_a_prepared_launch_run_on_any_threads_at_both_tiers_whatever_is_changed() {
    let context = promoting();
    let kernel = context.program(SUMS).unwrap().kernel("sums").unwrap();
    let queue = context.queue();
    let out = context.buffer::<u32>(4096).unwrap();
    let input = context.buffer_from(&Vec::from_iter(0..4096u32)).unwrap();
    let hold = context.platform().hold_promotions();
    let size = WorkSize::from(4096).local([64]);
    let mut launch =
        context.prepare_launch(&kernel, size, &[&out, &input, &Local::of::<u32>(64), &1u32]).unwrap();
    let check = |launch: &cruller::PreparedLaunch, by: u32, tier| {
        // SAFETY: each group writes its own elements, after it has read them, and no command is under way.
        (0..launch.parts())
            .into_par_iter()
            .for_each(|part| unsafe { launch.run_parts(part..part + 1) }.unwrap());
        assert!(queue.read(&out).unwrap().into_iter().eq((0..4096).map(|id| id + id / 64 * 64 + 2 * by)));
        assert_eq!(launch.tier(), tier);
    };
    check(&launch, 1, Tier::One);
    drop(hold);
    wait_for_promotions(&context);
    let hot = if cruller::HAS_COMPILER { Tier::Two } else { Tier::One };
    check(&launch, 1, hot);
    launch.set_arg(3, &9u32).unwrap();
    check(&launch, 9, hot);

    launch.set_arg(1, &out).unwrap();
    wait_for_promotions(&context);
    queue.copy(&input, &out).unwrap().wait().unwrap();
    check(&launch, 9, hot);
    // SAFETY: nothing runs.
    assert_eq!(unsafe { launch.run_parts(0..65) }.unwrap_err().kind(), ErrorKind::Value);
}

/// Runs every other job on a thread of its own, and drops the rest.
struct Careless(Arc<AtomicUsize>);

impl Executor for Careless {
    fn threads(&self) -> usize {
        5
    }

    fn spawn(&self, job: Job) {
        if self.0.fetch_add(1, Ordering::Relaxed).is_multiple_of(2) {
            std::thread::spawn(|| job.run());
        }
    }
}

#[test]
fn the_host_s_executor_helps_with_launches_and_copies_and_may_drop_its_jobs() {
    let context = context();
    let jobs = Arc::new(AtomicUsize::new(0));
    context.set_executor(Careless(jobs.clone())).unwrap();
    assert!(context.set_executor(Careless(jobs.clone())).is_err());
    let kernel = context.program(SUMS).unwrap().kernel("sums").unwrap();
    let queue = context.queue();
    let [out, input] = [(); 2].map(|()| context.buffer::<u32>(1 << 20).unwrap());
    queue.fill(&input, 3).unwrap().wait().unwrap();
    assert_eq!(jobs.load(Ordering::Relaxed), 4);
    let size = WorkSize::from(out.len()).local([64]);
    // SAFETY: both buffers have an element for each work-item.
    unsafe { queue.launch(&kernel, size, &[&out, &input, &Local::of::<u32>(64), &1u32]) }
        .unwrap()
        .wait()
        .unwrap();
    assert_eq!(jobs.load(Ordering::Relaxed), 8);
    assert!(queue.read(&out).unwrap().iter().all(|&sum| sum == 8));
}
