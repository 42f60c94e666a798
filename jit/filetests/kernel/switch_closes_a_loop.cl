// A loop that a switch closes can be marked for unrolling too.
// device: nvidia
// after: unroll_inner_loops
// needs: unroll_inner_loops
// check: \], !llvm.loop
kernel void switch_closes_a_loop(global uint *out) {
    uint x = get_global_id(0) * 77 + 5;
    for (;;) {
        x = x * 9 + (x >> 3);
        switch (x >> 4 & 7) { case 0: out[get_global_id(0)] = 1; return; case 3: out[get_global_id(0)] = x; return; case 5: return; }
    }
}
