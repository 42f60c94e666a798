// Trip counts differ, but all work-items meet the barriers on the same turns.
// global: 24
// local: 12
// args: out:i32:24 i32:3
kernel void barrier_in_uneven_loop(global uint *out, uint shared_rounds) {
    local uint slots[12];
    uint lane = get_local_id(0), value = get_global_id(0);
    for (uint round = 0; round < shared_rounds + lane % 5; round++) {
        value = value * 5 + round;
        if (round < shared_rounds) {
            slots[lane] = value;
            barrier(CLK_LOCAL_MEM_FENCE);
            value += slots[(lane + 7) % 12];
            barrier(CLK_LOCAL_MEM_FENCE);
        }
    }
    out[get_global_id(0)] = value;
}
// expect: 4524 27623 163119 753100 4390506 3524 22623 138119 815600 4703006 4024 25123 16524 87623 463119
// expect: 2253100 11890506 15524 82623 438119 2315600 12203006 16024 85123
