// The address of a private array leaves through a store to another address space, and comes back.
// global: 4
// local: 4
// args: out:i32:4
// expect: 10 21 32 43
kernel void private_address_in_local_memory(global int *out) {
    private int *local kept[4];
    int id = get_local_id(0), numbers[4];
    for (int i = 0; i < 4; i++) numbers[i] = 10 * (i + 1) + id;
    kept[id] = numbers;
    barrier(CLK_LOCAL_MEM_FENCE);
    out[id] = kept[id][id];
}
