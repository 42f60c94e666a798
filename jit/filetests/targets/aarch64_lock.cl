// The relaxed atomics of OpenCL C 1.x both acquire and release, since kernels build locks from them.
// target: aarch64-linux/armv8.2-a
// after: assembly
// needs: order_atomics
// check: casal\s
// check: swpal\s
kernel void aarch64_lock(global int *lock, global int *sum) {
    while (atomic_cmpxchg(lock, 0, 1)) {}
    sum[0] += 1;
    sum[1] = atomic_xchg(lock, 0);
}
