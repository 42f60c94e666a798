// A struct's copy becomes words, which the lanes can move together.
// after: expand_block_copies
// needs: expand_block_copies
// not: call .*memcpy
typedef struct { int words[3]; } Triple;

kernel void block_copies(global Triple *out, global const Triple *in) {
    out[get_global_id(0)] = in[get_global_id(0)];
}
