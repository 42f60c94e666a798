//! Work-items that wait for each other: in one thread, in one group, and across groups.

use cruller::settings::{DeviceChoice, SimdWidth, TierPolicy};

use super::devices::on_stand_in;
use crate::support::{Case, open, settings};

const ITEMS: u32 = 192;
const GROUP: u32 = 48;

/// `body` may use `shared`, which starts as zeros, and sets `result`.
fn case(body: &str) -> Case {
    let source = format!(
        "// global: {ITEMS}\n// local: {GROUP}\n// args: out:i32:{} i32:3
        #define READ(word) atomic_or(word, 0)
        kernel void wait(global uint *out, int three) {{
            uint id = get_global_id(0), item = get_local_id(0), result;
            volatile global uint *shared = out + {ITEMS};
            local uint own[{GROUP}];
            own[item] = 0;
            // The buffer starts with any bytes. The last work-item of all clears it, so every group waits for the last.
            if (id == {ITEMS} - 1) {{
                for (int i = 0; i < 4; i++) shared[i] = 0;
                mem_fence(CLK_GLOBAL_MEM_FENCE);
                atomic_xchg(shared + 4, 1);
            }}
            while (READ(shared + 4) != 1);
            {body}
            out[id] = result;
        }}",
        ITEMS + 5
    );
    Case::parse("wait", &source)
}

/// Each gives the work-items the numbers below `ITEMS`, in some order.
const WAITS: &[&str] = &[
    // The lock that is advised for GPUs.
    "for (bool done = false; !done;)
        if (atomic_cmpxchg(shared, 0, 1) == 0) {
            result = shared[1]++;
            mem_fence(CLK_GLOBAL_MEM_FENCE);
            atomic_xchg(shared, 0);
            done = true;
        }",
    "while (atomic_cmpxchg(shared, 0, 1) != 0);
    result = shared[1]++;
    mem_fence(CLK_GLOBAL_MEM_FENCE);
    atomic_xchg(shared, 0);",
    "uint ticket = atomic_inc(shared);
    while (shared[1] != ticket);
    result = shared[2]++;
    mem_fence(CLK_GLOBAL_MEM_FENCE);
    atomic_inc(shared + 1);",
    // A chain of flags against the order of the channels.
    "barrier(CLK_LOCAL_MEM_FENCE);
    uint before = 0;
    if (item + 1 < get_local_size(0))
        while ((before = READ(own + item + 1)) == 0);
    atomic_xchg(own + item, before + 1);
    barrier(CLK_LOCAL_MEM_FENCE);
    result = id - item + own[(item + 17) % get_local_size(0)] - 1;",
    // A lock in a loop, in a loop with barriers. Its holder has a loop to run too.
    "result = id;
    for (int round = 1; round <= three; round++) {
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int again = 0; again <= item % 2; again++) {
            while (atomic_xchg(own, 1));
            for (int i = 0; i < three; i++) ((volatile local uint *)own)[1]++;
            mem_fence(CLK_LOCAL_MEM_FENCE);
            atomic_xchg(own, 0);
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        result += own[1] - round * get_local_size(0) * 9 / 2;
    }",
];

fn check_waits(device: DeviceChoice) {
    for tier in [TierPolicy::One, TierPolicy::Two] {
        for width in [SimdWidth::W8, SimdWidth::W16] {
            let context = open(settings(tier).devices([device]).simd_width(width));
            for body in WAITS {
                let mut results = case(body).run(&context)[..ITEMS as usize].to_vec();
                results.sort_unstable();
                assert_eq!(results, Vec::from_iter(0..ITEMS), "at {tier:?}, {width:?}:\n{body}");
            }
        }
    }
}

#[test]
fn locks_tickets_and_flags_end() {
    check_waits(DeviceChoice::GenSimulator);
}

#[test]
fn they_end_beside_a_contrary_partner() {
    on_stand_in("progress::on_hardware", &[("I915_STAND_IN_CONTRARY", "1")]);
}

#[test]
#[ignore = "needs the stand-in"]
fn on_hardware() {
    check_waits(DeviceChoice::Gen);
}
