// global: 100
// local: 25
// args: out:i32:200 in:i32:202
kernel void wide(global ulong *out, global const long *a) {
    size_t i = get_global_id(0);
    out[i] = (ulong)a[i] * a[i + 1] + (a[i] >> 3);
}
