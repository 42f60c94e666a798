// Each trip serves the lanes that share the first lane's key, so each work-item learns how many have its own.
// options: -cl-std=CL3.0
// global: 8
// local: 8
// args: out:i32:8
// expect: 1 2 2 5 5 5 5 5
kernel void waterfall(global uint *out) {
    uint id = get_global_id(0), key = (id > 0) + (id > 2), alike = 0;
    bool done = false;
    while (!done) {
        if (sub_group_broadcast_first(key) == key) {
            alike = sub_group_non_uniform_reduce_add(1);
            done = true;
        }
    }
    out[id] = alike;
}
