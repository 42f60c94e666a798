// A float made from an integer, and carried through loops within loops, sends LLVM's peephole pass round for ever.
// global: 2
// args: out:i32:2 i32:3
kernel void bits_through_a_state_machine(global uint *out, uint rounds) {
    uint v = get_global_id(0) * 16 + 1;
    float g = as_float(v >> 2);
    do {
        v = v * 9 + (v >> 7);
        for (uint n = 0; n < rounds; n++) g = as_float(rounds << 12);
    } while (v & 16);
    if (v & 64) goto second;
first:
    v = v * 9 + (v >> 5);
second:
    v = v * 9 + (v >> 3);
    if ((v >> 5 & 3) == 0) goto second;
    if (v & 16) goto first;
    out[get_global_id(0)] = v + as_uint(g);
}
// expect: 13027 1707457449
