//! Work-groups that wait for each other, as many as the CPU has compute units.

use cruller::settings::TierPolicy;
use cruller::{Context, Kernel, WorkSize};

use super::context;
use crate::support::{Programs, open, settings};

const UNITS: usize = 4;

/// The first work-item of each group waits for `groups` arrivals. The wait is bounded, so that a fault is no hang.
const MEET: &str = "kernel void meet(volatile global uint *state, uint groups) {
    if (!(IS_FIRST) || groups == 0) return;
    atomic_inc(state);
    for (ulong turn = 0; state[0] < groups; turn++)
        if (turn == 1ul << 34) {
            state[1] = 1;
            return;
        }
}";

fn meet_after_brief_launches(context: &Context, kernel: &Kernel) {
    let queue = context.queue();
    for groups in [0, 0, 0, UNITS as u32].repeat(10) {
        let state = context.buffer::<u32>(2).unwrap();
        // SAFETY: the kernel touches the two words, and only with atomic and volatile accesses.
        unsafe { queue.launch(kernel, WorkSize::from(UNITS * 8).local([8]), &[&state, &groups]) }.unwrap();
        assert_eq!(queue.read(&state).unwrap(), [groups, 0]);
    }
}

#[test]
fn groups_meet_after_a_brief_launch_and_on_two_queues_at_once() {
    for tier in [TierPolicy::One, TierPolicy::Two] {
        for is_first in ["get_local_id(0) == 0", "get_global_id(0) % 8 == 0"] {
            let context = open(settings(tier).threads(UNITS));
            let kernel = context.program(MEET.replace("IS_FIRST", is_first)).unwrap().kernel("meet").unwrap();
            meet_after_brief_launches(&context, &kernel);
            std::thread::scope(|scope| {
                scope.spawn(|| meet_after_brief_launches(&context, &kernel));
                meet_after_brief_launches(&context, &kernel);
            });
        }
    }
}

#[test]
fn only_a_repeated_atomic_or_volatile_read_of_global_memory_counts_as_a_wait() {
    let context = context();
    for (body, may_wait) in [
        ("while (atomic_add(p, 0) == 0) {}", true),
        ("while (!peek(p)) {}", true),
        ("goto test; again: p[1]++; test: if (!peek(p)) goto again;", true),
        ("for (int i = 0; i < 9; i++) p[i] += p[i + 1];", false),
        ("for (int i = 0; i < 9; i++) atomic_inc(p + i);", false),
        ("local int lock; while (atomic_xchg(&lock, 1)) {}", false),
        ("int place = atomic_inc(p) + peek(p); for (int i = 0; i < 9; i++) p[place + i] = 0;", false),
    ] {
        let source = format!(
            "int peek(volatile global int *p) {{ return *p; }} kernel void k(global int *p) {{ {body} }}"
        );
        assert_eq!(context.program(source).unwrap().kernels()[0].may_wait, may_wait, "{body}");
    }
}
