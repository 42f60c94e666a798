// A null `local` pointer differs from one to the first byte of local memory, in a variable and in a constant.
// global: 4
// local: 4
// args: out:i32:4 i32:0
typedef struct { local int *next; int value; } Node;
constant Node ends[2] = {{0, 10}, {0, 20}};

kernel void null_local_pointer(global int *out, int zero) {
    local int words[4];
    int i = get_local_id(0);
    local int *own = i % 2 ? ends[zero].next : words + i;
    if (own) *own = i + 1;
    out[i] = own ? *own : ends[i / 2].value;
}
// expect: 1 10 3 20
