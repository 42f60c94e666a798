// global: 2
// args: out:i32:4
// expect: 26214 26214 102 102
// A narrow store of a float's bits takes the low ones, and does not convert the number.
kernel void low_bits_of_a_float(global uint *out) {
    size_t i = get_global_id(0);
    float x = (i + 1) * 1.8f;
    out[i] = out[2 + i] = 0;
    *(volatile global ushort *)(out + i) = as_uint(x);
    *(volatile global uchar *)(out + 2 + i) = as_uint(x);
}
