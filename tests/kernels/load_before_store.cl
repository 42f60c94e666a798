// Some lanes swap a value with memory. They must get what was there before their store.
// global: 32
// args: out:i32:64
kernel void load_before_store(global int *out) {
    int i = get_global_id(0), held = -i;
    out[32 + i] = 100 + i;
    mem_fence(CLK_GLOBAL_MEM_FENCE);
    if (i % 3 == 0) {
        int old = out[32 + i];
        out[32 + i] = held;
        held = old;
    }
    out[i] = held;
}
// expect: 100 -1 -2 103 -4 -5 106 -7 -8 109 -10 -11 112 -13 -14 115
// expect: -16 -17 118 -19 -20 121 -22 -23 124 -25 -26 127 -28 -29 130 -31
// expect: 0 101 102 -3 104 105 -6 107 108 -9 110 111 -12 113 114 -15
// expect: 116 117 -18 119 120 -21 122 123 -24 125 126 -27 128 129 -30 131
