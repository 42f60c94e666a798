// Pointers that leave their arrays, or come by way of integers. A checked kernel reports none of them.
// global: 4
// args: out:i32:4 in:i32:4 i32:1
typedef union { global int *pointer; ulong bits; } Link;

kernel void pointers_that_stray(global int *out, global int *other, int one) {
    int i = get_global_id(0);
    other[i] = i;
    global int *kept[2] = {other - 1000, other + 1000};
    int sum = kept[one][i - 1000] + kept[one - 1][i + 1000];
    long distances[2] = {0, other - out};
    sum += out[distances[one] + i];

    Link links[2] = {{out}, {out}};
    links[one].bits = (ulong)(other + i);
    sum += *links[one].pointer;
    __builtin_memcpy(out + 1000, other + 1000, one - 1);
    out[i] = sum + *(global int *)((global char *)0 + (ulong)(other + i));
}
// expect: 0 5 10 15
