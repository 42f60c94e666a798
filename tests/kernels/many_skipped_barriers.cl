// 216 stages, each with a barrier that the whole launch may skip. Those numbered 111, 222 and so on run.
// global: 8
// local: 4
// args: out:i32:8 i32:111
#define STAGE(n)                                       \
    if (n % every == 0) {                              \
        slots[side][own] = value;                      \
        barrier(CLK_LOCAL_MEM_FENCE);                  \
        value = value * 3 + slots[side][(own + n) % 4]; \
        side ^= 1;                                     \
    }
#define SIX(n) STAGE(n##1) STAGE(n##2) STAGE(n##3) STAGE(n##4) STAGE(n##5) STAGE(n##6)
#define THIRTY_SIX(n) SIX(n##1) SIX(n##2) SIX(n##3) SIX(n##4) SIX(n##5) SIX(n##6)

kernel void many_skipped_barriers(global uint *out, uint every) {
    local uint slots[2][4];
    uint own = get_local_id(0), value = get_global_id(0), side = 0;
    THIRTY_SIX(1) THIRTY_SIX(2) THIRTY_SIX(3) THIRTY_SIX(4) THIRTY_SIX(5) THIRTY_SIX(6)
    out[get_global_id(0)] = value;
}
// expect: 5568 5760 6208 7040 21952 22144 22592 23424
