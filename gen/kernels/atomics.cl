// global: 600
// local: 100
// args: out:i32:857 in:u8:600
kernel void atomics(global uint *hist, global const uchar *in) {
    local uint h[256];
    uint l = get_local_id(0);
    for (uint k = l; k < 256; k += get_local_size(0)) h[k] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    uchar v = in[get_global_id(0)];
    atomic_inc(&h[v]);
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    for (uint k = l; k < 256; k += get_local_size(0)) atomic_add(&hist[k], h[k]);
    atomic_max((global int *)hist + 256, (int)v << 23);
    global uint *own = hist + 257 + get_global_id(0);
    atomic_cmpxchg(own, *own + v % 2, v);
}
