// Generic pointers: some whose space is plain to see, and some that only tell at run time.
// options: -cl-std=CL2.0
// global: 12
// local: 4
// args: out:i32:12 local:16
// expect: 11 11512 21511 31528 11 11516 21511 31532 11 11520 21511 31536
typedef struct { int a[5]; } Five;

int space_of(const int *p) { return !p ? 0 : to_global(p) ? 1 : to_local(p) ? 2 : to_private(p) ? 3 : 9; }

kernel void generic_pointers(global int *out, local int *shared) {
    local atomic_int count;
    local Five fives[4];
    int id = get_global_id(0), own = 0;
    local int *nothing = 0;
    int *places[4] = {nothing, out + id, shared + id % 4, &own}, *place = places[id % 4];
    if (place) *place = 7;
    Five mine = {{1, 2, 3, 4, id}}, other, *from = id & 1 ? &mine : (Five *)&fives[id % 4], *to = &other;
    *to = *from;
    atomic_fetch_add((atomic_int *)&count, 1);
    barrier(CLK_LOCAL_MEM_FENCE);
    int read = place ? *place + (place - 1)[1] + (vload2(0, (const short *)place).x == 7) : 0;
    out[id] = space_of(place) * 10000 + read * 100 + other.a[4] + own * 2 + shared[2] + atomic_load(&count);
}
