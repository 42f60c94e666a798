// The high words of products, signed and unsigned, some of them in idle lanes' neighbours.
// global: 21
// args: out:i32:42 in:i32:64
kernel void high_words(global uint *out, global const uint *in) {
    int x = get_global_id(0);
    uint a = in[x] * 0x9e3779b1u, b = ~in[x + 21] * 77777;
    for (int round = 0; round < 3; round++) {
        ulong product = (ulong)a * 0xd2511f53u;
        a = (uint)(product >> 32) ^ b ^ round, b = product;
    }
    out[x] = a + mul_hi(a, b);
    out[x + 21] = x % 3 ? mul_hi((int)a, (int)b) + (int)((long)(int)b * -12345 >> 32) : (long)(int)a * b >> 32;
}
// expect: 48579317 1959621177 1787948104 2081491733 -639073724 433426249 1941526629 -559050261 2048431528 -45149605
// expect: 111428280 58182005 -1793471756 1228599806 425398655 -255239690 744627786 1313749892 28328234 1660357081
// expect: -873072795 -420634084 -32108578 103690419 -969184400 -64784572 527689388 -808307137 -393489911 507315095
// expect: -947021751 23450540 216538210 -282633911 -49976041 447490486 -7088771 -56018911 372033690 12540222
// expect: 225182981 -263511165
