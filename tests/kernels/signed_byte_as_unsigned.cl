// global: 2
// args: out:i32:2
// expect: 128 4
// A negative byte that is widened to `uint` converts to a large float, not to a negative one.
kernel void signed_byte_as_unsigned(volatile global uint *out) {
    size_t i = get_global_id(0);
    out[i] = i ? 0x400 : 0x8000;
    float number = (uint)(char)(out[i] >> 8);
    out[i] = number > 1000.0f ? 128 : (int)number;
}
