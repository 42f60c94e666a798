// Each kind of access, to each kind of memory.
// global: 64
// local: 32
// args: out:i32:64 in:i32:16 local:32 i32:1
#define KERNEL(name) kernel void name(global int *out, constant int *in, local int *shared, int one)
#define ID ((int)get_global_id(0))
constant short primes[3] = {2, 3, 5};
typedef struct { int parts[5]; } Five;

KERNEL(store) { out[ID + one] = 1; } // fails: store (63, 0, 0): a write of 4 bytes at offset 256 is outside `out`, which has 256 bytes
KERNEL(before) { out[ID] = in[ID / 8 - (ID == 5)]; } // fails: before (5, 0, 0): a read of 4 bytes at offset -4 is outside `in`, which has 64 bytes
KERNEL(wild) { out[ID == 9 ? (long)one << 44 : ID] = 1; } // fails: wild (9, 0, 0): a write of 4 bytes at offset 70368744177664 is outside `out`, which has 256 bytes
KERNEL(wraps) { out[ID == 2 ? INT_MAX + one : ID] = 1; } // fails: wraps (2, 0, 0): a write of 4 bytes at offset -8589934592 is outside `out`, which has 256 bytes
KERNEL(unused) { int unused = out[ID + one]; } // fails: unused (63, 0, 0): a read of 4 bytes at offset 256 is outside `out`, which has 256 bytes
KERNEL(argument) { if (ID < 9) shared[ID] = 1; } // fails: argument (8, 0, 0): a write of 4 bytes at offset 32 is outside `shared`, which has 32 bytes
KERNEL(table) { out[ID] = primes[3]; } // fails: table (*): a read of 2 bytes at offset 6 is outside `primes`, which has 6 bytes
KERNEL(string) { out[ID] = "abc"[3 + one]; } // fails: string (*): a read of 1 byte at offset 4 is outside `string literal`, which has 4 bytes
KERNEL(vector_load) { out[ID] = vload4(0, in + (ID == 7 ? 13 : 12)).x; } // fails: vector_load (7, 0, 0): a read of 16 bytes at offset 52 is outside `in`, which has 64 bytes
KERNEL(vector_store) { if (ID < 22) vstore3((int3)1, ID, out); } // fails: vector_store (21, 0, 0): a write of 4 bytes at offset 256 is outside `out`, which has 256 bytes
KERNEL(halves) { vstore_half(1.0f, 2 * ID + 2, (global half *)out); } // fails: halves (63, 0, 0): a write of 2 bytes at offset 256 is outside `out`, which has 256 bytes
KERNEL(atomic) { atomic_inc(out + ID + one); } // fails: atomic (63, 0, 0): a write of 4 bytes at offset 256 is outside `out`, which has 256 bytes
KERNEL(exchange) { atomic_cmpxchg(out + ID - one, 0, 1); } // fails: exchange (0, 0, 0): a write of 4 bytes at offset -4 is outside `out`, which has 256 bytes
KERNEL(copy) { if (ID < 13) ((global Five *)out)[ID] = *(constant Five *)in; } // fails: copy (12, 0, 0): a write of 20 bytes at offset 240 is outside `out`, which has 256 bytes
KERNEL(builtin) { frexp(3.0f, out + ID + one); } // fails: builtin (63, 0, 0): a write of 4 bytes at offset 256 is outside `out`, which has 256 bytes

KERNEL(local_array) {
    local int tile[4][8];
    tile[get_local_id(0) / 8][ID % 8 + (ID == 63)] = 1; // fails: local_array (63, 0, 0): a write of 4 bytes at offset 128 is outside `tile`, which has 128 bytes
}

KERNEL(private_array) {
    int sums2[4] = {0};
    for (int i = 0; i < 4 + (ID == 40); i++) sums2[i] += i; // fails: private_array (40, 0, 0): a read of 4 bytes at offset 16 is outside `sums2`, which has 16 bytes
    out[ID] = sums2[one];
}

KERNEL(constant_index) {
    int pair[2] = {ID, one};
    out[ID] = pair[2]; // fails: constant_index (*): a read of 4 bytes at offset 8 is outside `pair`, which has 8 bytes
}

KERNEL(scalar) {
    int only = ID;
    out[ID] = (&only)[ID == 3]; // fails: scalar (3, 0, 0): a read of 4 bytes at offset 4 is outside `only`, which has 4 bytes
}

KERNEL(async_copy) {
    event_t copied = async_work_group_copy(shared, out, 8 + get_group_id(0), 0); // fails: async_copy (*): a write of 4 bytes at offset 32 is outside `shared`, which has 32 bytes
    wait_group_events(1, &copied);
}

KERNEL(endless) {
    if (ID == 1)
        for (uint i = 3; i >= 0; i--) out[i] = 0; // fails: endless (1, 0, 0): a write of 4 bytes at offset 17179869180 is outside `out`, which has 256 bytes
}

KERNEL(assertion) {
    assert(ID >= 0);
    assert(ID * one != 17); // fails: assertion (17, 0, 0): assertion `ID * one != 17` failed
}
