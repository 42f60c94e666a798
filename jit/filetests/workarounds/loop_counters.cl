// A counter that threads carry round a loop in which they part seems different in each thread.
// device: nvidia
// after: assembly
// needs: keep_counters_apart
// check: %laneid
kernel void loop_counters(global uint *data, int turns) {
    uint x = data[get_global_id(0)];
    for (int turn = 0; turn < turns; turn++)
        do x = x * 3 + turn;
        while (x & 64);
    data[get_global_id(0)] = x;
}
