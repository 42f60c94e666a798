// Barriers that part of a group misses, and work-items that wait for one that has failed.
// global: 96 2
// local: 48 2
// args: out:i32:192 i32:1
#define KERNEL(name) kernel void name(global int *out, int one)
#define X ((int)get_local_id(0))
#define OWN out[get_global_id(1) * 96 + get_global_id(0)]
#define MEET barrier(CLK_LOCAL_MEM_FENCE)

KERNEL(returned) {
    if (X == 47 && get_local_id(1) == 1) return;
    MEET; // fails: returned (*): only part of the work-group reaches this barrier
    OWN = 1;
}

KERNEL(one_row) {
    if (get_local_id(1) == 0) MEET; // fails: one_row (*): only part of the work-group reaches this barrier
    OWN = 1;
}

KERNEL(few_then_all) {
    if (X < 3) MEET; // fails: few_then_all (*): only part of the work-group reaches this barrier
    OWN = 1;
    MEET;
}

KERNEL(either_branch) {
    if (X & one) { OWN = 1; MEET; } else { MEET; OWN = 2; } // fails: either_branch (*): only part of the work-group reaches this barrier
}

KERNEL(one_more_turn) {
    for (int turn = 0; turn < 3 + (X == 20); turn++) {
        OWN += turn;
        MEET; // fails: one_more_turn (*): only part of the work-group reaches this barrier
    }
}

KERNEL(as_often_in_other_turns) {
    for (int turn = 0; turn < 4; turn++) {
        if (X % 4 == turn) continue;
        MEET; // fails: as_often_in_other_turns (*): only part of the work-group reaches this barrier
        OWN += turn;
    }
}

KERNEL(fault_before_barrier) {
    local int left, tile[48];
    if (X + get_local_id(1) == 0) left = 3, tile[47 + one] = 0; // fails: fault_before_barrier (*): a write of 4 bytes at offset 192 is outside `tile`, which has 192 bytes
    MEET;
    while (left > 0) {
        MEET;
        if (X + get_local_id(1) == 0) left--;
        MEET;
    }
}

KERNEL(holds_the_lock) {
    if (X + get_local_id(1) > 0) return;
    while (atomic_xchg(out, 0) == 0) {}
    out[191 + one] = 1; // fails: holds_the_lock (*): a write of 4 bytes at offset 768 is outside `out`, which has 768 bytes
    atomic_xchg(out, 1);
}
