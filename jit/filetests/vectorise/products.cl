// The halves of a product stay in lanes of 32 bits.
// global: 4096
// lanes: 16
// after: assembly
// needs: narrow
// check: vpmuludq
// not: vpmovzxdq|vpmovqd
kernel void products(global uint *data, int rounds) {
    uint a = data[get_global_id(0)], b = 1;
    for (int round = 0; round < rounds; round++) {
        ulong product = (ulong)(a ^ 77) * (b ^ 99);
        a = product, b = product >> 32;
    }
    data[get_global_id(0)] = a ^ b;
}
