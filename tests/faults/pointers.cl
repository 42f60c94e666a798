// The ways by which a pointer comes to its access. The test adds `ballast`, which keeps the `noinline` functions calls.
// options: -cl-std=CL3.0
// global: 64
// local: 24
// args: out:i32:64 in:i32:16 i32:1
#define KERNEL(name) kernel void name(global int *out, global int *in, int one)
#define ID ((int)get_global_id(0))
#define CALLED __attribute__((noinline))
uint ballast(uint, bool);
global int counters[5], after_counters[5];
typedef struct { int count; global int *words; } Span;
typedef struct { Span *span; } Outer;
typedef struct { int parts[3]; } Three;

KERNEL(selected) { out[ID] = (ID & 1 ? out : in)[ID == 16 ? 16 : ID & 1 ? ID : 0]; } // fails: selected (16, 0, 0): a read of 4 bytes at offset 64 is outside `in`, which has 64 bytes
KERNEL(variable) { if (ID < 6) counters[ID] = after_counters[0]; } // fails: variable (5, 0, 0): a write of 4 bytes at offset 20 is outside `counters`, which has 20 bytes
KERNEL(null) { *(ID == 60 ? 0 : out + ID) = 1; } // fails: null (60, 0, 0): a write of 4 bytes goes through a null pointer
KERNEL(from_integer) { *(global int *)(ID == 4 ? 8ul * one : (ulong)(out + ID)) = 1; } // fails: from_integer (4, 0, 0): a write of 4 bytes goes through a null pointer
KERNEL(distance) { out[ID] = in[(in + ID / 4) - in + (ID == 63)]; } // fails: distance (63, 0, 0): a read of 4 bytes at offset 64 is outside `in`, which has 64 bytes

KERNEL(element) { if (ID < 17) ((global int4 *)out)[ID].y = 1; } // fails: element (16, 0, 0): a write of 16 bytes at offset 256 is outside `out`, which has 256 bytes

constant int few[2] = {1, 2}, more[4] = {3, 4, 5, 6};
constant struct { int count; constant int *words; } tables[3] = {{0, few + 2}, {4, more}, {1, few + 1}};
KERNEL(table) { if (ID % 3) out[ID] = tables[ID % 3].words[ID % tables[ID % 3].count + (ID == 44)]; } // fails: table (44, 0, 0): a read of 4 bytes at offset 8 is outside `few`, which has 8 bytes

KERNEL(walking) {
    int sum = 0;
    for (global int *at = in; at < in + 16 + (ID == 33); at += one) sum += *at; // fails: walking (33, 0, 0): a read of 4 bytes at offset 64 is outside `in`, which has 64 bytes
    out[ID] = sum;
}

KERNEL(any_space) {
    local int tile[24];
    int own[3] = {0}, *places[3] = {in, tile, own};
    out[ID] = places[ID % 3 * one][ID == 50 ? 3 : 2]; // fails: any_space (50, 0, 0): a read of 4 bytes at offset 12 is outside `own`, which has 12 bytes
}

KERNEL(first_value) {
    int *rows[3] = {counters, after_counters, counters};
    out[ID] = rows[ID % 3][4 + (ID == 7)]; // fails: first_value (7, 0, 0): a read of 4 bytes at offset 20 is outside `after_counters`, which has 20 bytes
}

Span span_of(global int *words) { return (Span){16, words - 1}; }
int last(Outer outer, int more) { return outer.span->words[outer.span->count + more]; } // fails: in_structs (6, 0, 0): a read of 4 bytes at offset 64 is outside `in`, which has 64 bytes
KERNEL(in_structs) {
    Span span = span_of(in), copy = span;
    out[ID] = last((Outer){&copy}, ID == 6);
}

int part(Three three, int at) { return three.parts[at]; } // fails: by_value (8, 0, 0): a read of 4 bytes at offset 12 is outside `three`, which has 12 bytes
KERNEL(by_value) { out[ID] = part((Three){1, 2, 3}, 2 + (ID == 8)); }

// Gen inlines every call, and has no room for the ballast.
#ifndef cl_khr_fp64
#define ballast(x, is_run) x
#endif
CALLED void put(int *to, int at) { to[at] = 1; } // fails: real_call (11, 0, 0): a write of 4 bytes at offset 8 is outside `own`, which has 8 bytes
CALLED void put_twice(int *to, int at) { put(to, 0), put(to, at); }
KERNEL(real_call) {
    int own[2];
    put_twice(own, 1 + (ID == 11));
    // Only a work-item that went on after its fault would get stuck here.
    while (!own[one]) mem_fence(CLK_GLOBAL_MEM_FENCE);
    out[ID] = ballast(own[0], false);
}

CALLED global int *words_of(Span *span) { return span->words + span->count; }
KERNEL(returned) {
    Span span = {ballast(15, false) * 0 + 15, in};
    out[ID] = words_of(&span)[ID == 12]; // fails: returned (12, 0, 0): a read of 4 bytes at offset 64 is outside `in`, which has 64 bytes
}
#undef ballast
