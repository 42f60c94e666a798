// global: 262144*
// args: out:i32:262145* in:f32:786432*
// Lists the points within a ball. The list's order is that of the atomics.
kernel void append(global uint *list, global const float *points) {
    uint id = get_global_id(0);
    if (length(vload3(id, points)) < 0.7f) list[1 + atomic_inc(list) % get_global_size(0)] = id;
}
