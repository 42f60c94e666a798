// More work-items take tickets than one queue holds, and the row ends within a pack. The sums of the tickets and of
// what the work-items bring with them do not depend on their order.
// global: 9001
// args: out:i32:6
kernel void queued_tickets(global uint *out) {
    uint i = get_global_id(0);
    uchar low = i * 7;
    if (i % 3) {
        uint ticket = atomic_inc(out);
        atomic_add(out + 1, ticket);
        atomic_add(out + 2, low + get_global_id(0));
    } else {
        uint amount = i % 5, first = atomic_add(out + 3, amount);
        for (uint k = 0; k < amount; k++) atomic_add(out + 4, first + k);
        atomic_xor(out + 5, i);
    }
}
// expect: 3006379923 1035060657 1063878994 3684234807 2554558175 3110922546
