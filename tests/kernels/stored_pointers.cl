// A buffer is reached through its parameter, through a pointer kept in another buffer, and through an integer.
// global: 8
// args: out:i32:8 in:i32:16 in:i32:8 i32:0
typedef struct { global uint *body; } Joint;

kernel void stored_pointers(global uint *out, global Joint *joints, global uint *bodies, int zero) {
    int i = get_global_id(0);
    joints[i].body = bodies + i;
    uint before = bodies[i];
    *joints[i + zero].body += i;
    *(global uint *)((ulong)joints[i + zero].body + zero) += 100;
    out[i] = bodies[i] - before;
}
// expect: 100 101 102 103 104 105 106 107
