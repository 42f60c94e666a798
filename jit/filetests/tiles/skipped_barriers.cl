// Each stage would be copied for every barrier before it, so all regions share one copy.
// lanes: 1
// after: tile
// check: store i32 777
// not: (?s)store i32 777.*store i32 777
#define STAGE(n) if (flags[n]) { out[n] = n; barrier(CLK_GLOBAL_MEM_FENCE); }
#define EIGHT(n) STAGE(n##0) STAGE(n##1) STAGE(n##2) STAGE(n##3) STAGE(n##4) STAGE(n##5) STAGE(n##6) STAGE(n##7)

kernel void skipped_barriers(global int *out, constant int *flags) {
    EIGHT(1) EIGHT(2) EIGHT(3) EIGHT(4) EIGHT(5) EIGHT(6) EIGHT(7) EIGHT(8)
    *out = 777;
}
