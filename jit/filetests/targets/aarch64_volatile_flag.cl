// A volatile flag orders the accesses round it, as it does on x86.
// target: aarch64-linux/armv8-a
// lanes: 1
// after: assembly
// needs: order_volatile_accesses
// check: (?s)ldr\s+w.*dmb\s+ishld.*dmb\s+ish\s.*str\s+w
kernel void aarch64_volatile_flag(volatile global int *flags, global int *data) {
    while (!flags[0]) {}
    data[1] = data[0];
    flags[1] = 1;
}
