// Each loop gets a latch that only jumps back, and a phi for what is used after it.
// after: shape_loops
// needs: shape_loops
// check: ; preds = %\d+\n  br label %\d+\n
// check: phi i32 \[ %\d+, %\d+ \]\n
kernel void shape_loops(global uint *data) {
    uint x = data[get_global_id(0)];
    do x = x * 3 + 1;
    while (x & 64);
    data[get_global_id(0)] = x;
}
