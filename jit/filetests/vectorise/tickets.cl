// A row's work-items wait in a queue, and then take their places in the list with one atomic.
// global: 4096
// lanes: 16
// after: optimise
// needs: batch_tickets
// check: alloca \[3072 x i32\]
// check: llvm.experimental.vector.compress.v16i32
// check: atomicrmw add ptr addrspace\(1\)
kernel void tickets(global int *list, global int *count, global const float *in, int capacity) {
    int i = get_global_id(0);
    if (in[i] > 0) {
        int place = atomic_inc(count);
        if (place < capacity) list[place] = i;
    }
}
