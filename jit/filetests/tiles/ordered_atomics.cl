// No access may leave a critical section that is built from relaxed atomics.
// after: order_atomics
// needs: order_atomics
// check: atomicrmw xchg .* seq_cst
kernel void ordered_atomics(global int *lock) {
    lock[1] += 1;
    atomic_xchg(lock, 0);
}
