// Atomics on one word for all work-items, and appends. The results do not depend on the order of the work-items.
// global: 70
// local: 70
// args: out:i32:14 in:i32:70
kernel void shared_counters(global int *out, global const int *in) {
    local int count, kept[70], some[70], gaps;
    int i = get_local_id(0), value = in[i] * 0x9e3779b1u;
    if (i < 14) out[i] = i == 4 || i == 5 ? -1 : 0;
    kept[i] = some[i] = count = gaps = 0;
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    if (value % 3) {
        kept[atomic_inc(&count)] = value;
        atomic_min(out, value), atomic_max(out + 1, value), atomic_max((global uint *)out + 2, value);
        atomic_xor(out + 3, value), atomic_min((global uint *)out + 4, value);
        atomic_and(out + 5, value | 0x7ff0), atomic_or(out + 6, value & 0x8421);
        // Whatever the order, the ranges that the work-items take tile one range.
        int size = value & 15, start = atomic_add(out + 7, size), end = atomic_sub(out + 8, size);
        atomic_add(out + 9, size * (2 * start + size) + 3 * size * (size - 2 * end));
    }
    int place = atomic_inc(&gaps);
    if (place % 4 != 1) some[place] = place + 1;
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    atomic_add(out + 10, kept[i]), atomic_add(out + 11, i < count && kept[i]);
    atomic_add(out + 12, some[i] * i), atomic_dec(out + 13);
}
// expect: -2026437164 2102425276 -43444201 1595731532 139172141 32752 33825 356 -356 506944 -2060140508 45 83878
// expect: -70
