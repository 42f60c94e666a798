// global: 8
// args: out:i32:8
// expect: 2 1 2 1 2 1 2 1
// A trap ends its own work-item, and nothing else.
void require(bool holds) {
    if (!holds) __builtin_trap();
}

kernel void trap(global int *out) {
    size_t id = get_global_id(0);
    out[id] = 1;
    require(id % 2 == 0);
    out[id] = 2;
}
