// Padding, a 3-vector's fourth element and memory that was never written are zero, in each of two groups.
// global: 2
// local: 1
// args: out:i32:16 local:16
typedef struct { uchar tag; uint value; } Padded;
typedef struct { int3 triple; Padded padded; uint private_word, local_word; } Result;

kernel void unwritten_bytes(global Result *out, local uint *given) {
    local Padded shared[2];
    uint i = get_global_id(0), own[9];
    Result result;
    shared[i].tag = 7;
    own[i] = given[i] = 5;
    barrier(CLK_LOCAL_MEM_FENCE);
    result.triple = (int3)(1, 2, 3) * (int)(i + 1);
    result.padded = shared[i];
    result.private_word = own[1 - i];
    result.local_word = given[1 - i] + shared[1 - i].tag;
    out[i] = result;
}
// expect: 1 2 3 0 7 0 0 0  2 4 6 0 7 0 0 0
