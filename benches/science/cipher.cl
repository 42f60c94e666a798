// global: 131072*
// args: out:i32:524288* in:i32:524288* in:i32:256 in:i32:44 i32:10
// Rounds of table look-ups and round keys, in the manner of AES.
kernel void cipher(global uint4 *dst, global const uint4 *src, constant uint *table, constant uint4 *keys, int rounds) {
    uint4 state = src[get_global_id(0)] ^ keys[0];
    for (int round = 1; round <= rounds; round++) {
        uint4 mixed = keys[round];
        for (uint byte = 0; byte < 4; byte++) {
            uint4 index = (state >> 8 * byte) & 255;
            mixed ^= rotate((uint4)(table[index.x], table[index.y], table[index.z], table[index.w]), (uint4)(8 * byte));
            state = state.yzwx;
        }
        state = mixed;
    }
    dst[get_global_id(0)] = state;
}
