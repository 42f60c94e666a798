// Lanes in lock step would wait for each other for ever, so the kernel runs one work-item at a time.
// after: vectorise
// needs: find_waits
// not: <\d+ x
kernel void lock(global int *lock, global int *count) {
    while (atomic_cmpxchg(lock, 0, 1)) {}
    *count += 1;
    atomic_xchg(lock, 0);
}
