//! Memory that outlives a launch without being a buffer: shared virtual memory, and a program's variables.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use cruller::settings::TierPolicy;
use cruller::{Arg, Context, Program, SharedMemory, Source, Tier};

use crate::support::{Programs, open, settings, wait_for_promotions};

const ITEMS: usize = 256;

const SHARED: &str = "
typedef struct Node { global struct Node *next; long value; } Node;
kernel void sum_to_the_end(global Node *nodes, global long *sums) {
    long sum = 0;
    for (Node *node = &nodes[get_global_id(0)]; node; node = node->next) sum += node->value;
    sums[get_global_id(0)] = sum;
}
kernel void overwrite(global int *out, global const int *in) {
    size_t id = get_global_id(0);
    int before = in[id];
    out[id] = 7;
    out[id] = in[id] - before;
}
kernel void answer(global atomic_uint *turn) {
    atomic_store_explicit(turn, 1, memory_order_release, memory_scope_all_svm_devices);
    while (atomic_load_explicit(turn, memory_order_acquire, memory_scope_all_svm_devices) != 2) {}
    atomic_store_explicit(turn, 3, memory_order_release, memory_scope_all_svm_devices);
}";

const VARIABLES: &str = "
global int totals[256] = {5};
kernel void add(int term) { totals[get_global_id(0)] += term; }
kernel void tell(global int *out) { out[get_global_id(0)] = totals[get_global_id(0)]; }";

fn build(context: &Context, source: &str) -> Program {
    context.program(Source::new(source).options("-cl-std=CL3.0")).unwrap()
}

/// Only for as long as no kernel uses the memory.
#[expect(clippy::mut_from_ref)]
unsafe fn elements<T>(memory: &SharedMemory) -> &mut [T] {
    // SAFETY: the memory is zeroed and aligned for the integers that these tests keep in it.
    unsafe { std::slice::from_raw_parts_mut(memory.as_ptr().cast(), memory.size() / size_of::<T>()) }
}

pub fn check_shared_memory(context: &Context) {
    let queue = context.queue();
    let program = build(context, SHARED);
    let nodes = context.shared_memory(16 * ITEMS).unwrap();
    let sums = context.buffer::<i64>(ITEMS).unwrap();
    // SAFETY: nothing has been launched yet.
    for (index, node) in unsafe { elements::<[usize; 2]>(&nodes) }.iter_mut().enumerate() {
        *node = [if index == 0 { 0 } else { nodes.as_ptr().addr() + 16 * (index - 1) }, index];
    }
    // SAFETY: each work-item has a node and a sum, and every list ends.
    unsafe { queue.launch(&program.kernel("sum_to_the_end").unwrap(), ITEMS, &[&nodes, &sums]) }.unwrap();
    drop(nodes);
    assert_eq!(
        queue.read(&sums).unwrap(),
        Vec::from_iter((0..ITEMS as i64).map(|last| last * (last + 1) / 2))
    );

    // Code that was made for pointers apart must not serve pointers that meet.
    let overwrite = program.kernel("overwrite").unwrap();
    let memory = context.shared_memory(8 * ITEMS).unwrap();
    let half = |index: usize| Arg::pointer(memory.as_ptr().wrapping_add(4 * ITEMS * index));
    for (out, input, expected) in [(0, 1, 0), (1, 0, 0), (1, 1, 4), (0, 0, 4)] {
        // SAFETY: both halves have an element for each work-item, and the host waits before it looks.
        unsafe {
            elements::<i32>(&memory).fill(3);
            queue.launch(&overwrite, ITEMS, &[&half(out), &half(input)]).unwrap().wait().unwrap();
            assert_eq!(elements::<i32>(&memory)[ITEMS * out..][..ITEMS], [expected; ITEMS]);
        }
    }
}

/// The context must promote its kernels as soon as they have run.
pub fn check_variables(context: &Context) {
    let queue = context.queue();
    let out = context.buffer::<i32>(ITEMS).unwrap();
    // The second build finds the first one's code, and must not find its values.
    for program in [build(context, VARIABLES), build(context, VARIABLES)] {
        let [add, tell] = ["add", "tell"].map(|name| program.kernel(name).unwrap());
        let mut launches = 0;
        while launches < 3 || add.tier() != Some(Tier::Two) && launches < 1000 {
            // SAFETY: `totals` has an element for each work-item.
            unsafe { queue.launch(&add, ITEMS, &[&2]) }.unwrap().wait().unwrap();
            wait_for_promotions(context);
            launches += 1;
        }
        // SAFETY: and so has `out`.
        unsafe { queue.launch(&tell, ITEMS, &[&out]) }.unwrap();
        let mut expected = [2 * launches; ITEMS];
        expected[0] += 5;
        assert_eq!(queue.read(&out).unwrap(), expected);
    }
}

#[test]
fn kernels_follow_the_host_s_pointers_at_both_tiers() {
    for tier in [TierPolicy::One, TierPolicy::Two] {
        check_shared_memory(&open(settings(tier)));
    }
}

#[test]
fn a_program_s_kernels_and_tiers_share_its_variables() {
    check_variables(&open(settings(TierPolicy::Auto).hot_threshold(Duration::ZERO)));
}

#[test]
fn a_running_kernel_and_the_host_take_turns_through_an_atomic_on_the_stack() {
    for tier in [TierPolicy::One, TierPolicy::Two] {
        let context = open(settings(tier));
        let turn = AtomicU32::new(0);
        let answer = build(&context, SHARED).kernel("answer").unwrap();
        std::thread::scope(|scope| {
            scope.spawn(|| {
                while turn.compare_exchange(1, 2, Ordering::AcqRel, Ordering::Acquire).is_err() {
                    std::thread::yield_now();
                }
            });
            // SAFETY: `turn` outlives the wait, and both sides use it atomically.
            let launch = unsafe { context.queue().launch(&answer, 1, &[&Arg::pointer(turn.as_ptr())]) };
            launch.unwrap().wait().unwrap();
        });
        assert_eq!(turn.into_inner(), 3);
    }
}
