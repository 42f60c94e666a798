// The block of a `break` or a `return` runs with the lanes of its own trip, though it never leads back into the loop.
// options: -cl-std=CL3.0
// global: 8
// local: 8
// args: out:i32:8
// expect: 811 622 622 355 355 355 355 355
uint present(void) { return sub_group_non_uniform_reduce_add(1); }

uint alike_by_return(uint key) {
    while (true) {
        if (sub_group_broadcast_first(key) == key) return present();
    }
}

kernel void waterfall_with_breaks(global uint *out) {
    uint id = get_global_id(0), key = (id > 0) + (id > 2), alike = 0;
    for (uint outer = 0; outer < 3; outer++) {
        for (uint inner = 0; inner <= outer; inner++) {
            if (inner == key) {
                alike = popcount(sub_group_ballot(1).x);
                goto found;
            }
        }
    }
found:
    // All have met again.
    alike += 100 * (present() - (key == 1 ? 2 : key == 2 ? 5 : 0));
    out[id] = alike + 10 * alike_by_return(key);
}
