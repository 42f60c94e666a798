// Neither an append in a counted loop nor an update that is tried again waits for anyone.
// after: vectorise
// check: fadd <\d+ x float>
kernel void lock_free(volatile global float *sum, global int *list, int turns) {
    for (int turn = 0; turn < turns; turn++)
        if (atomic_inc(list) < 100) list[1] = turn;
    float seen;
    do seen = *sum;
    while (atomic_cmpxchg((volatile global int *)sum, as_int(seen), as_int(seen + 1)) != as_int(seen));
}
