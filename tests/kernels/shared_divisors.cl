// Quotients by a divisor that all work-items share, at and beside its largest multiples.
// global: 24
// args: out:i32:24 i32:8
constant int divisors[8] = {1, 3, 7, 49, 65537, INT_MAX, -3, INT_MIN};
kernel void shared_divisors(global uint *out, int count) {
    uint i = get_global_id(0), hash = 0;
#pragma nounroll
    for (int k = 0; k < count; k++) {
        int by = divisors[k];
        uint word = UINT_MAX / (uint)by * by - i / 3 * by + i % 3 - 1;
        int number = i & 4 ? word ^ 0x80000000 : INT_MAX / abs(by) * abs(by) * (i & 8 ? 1 : -1) + i % 3 - 1;
        hash = hash * 31 + word / (uint)by + 7 * (number / by);
    }
    out[i] = hash;
}
// expect: 1605909366 3580577295 3674625919 3240979254 1204093103 2261673888 3720065792 1399749840 4104891768 583087050 387428911 1444996249 4111379278 1791085429 2848666221 12084102 3165995795 2053251513 2826398715 506098356 3239995083 403412964 2378079689 3435660474
