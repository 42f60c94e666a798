// An output of 16 MiB that is only written bypasses the cache.
// global: 4194304
// after: widen
// check: store .*!nontemporal
kernel void stream(global int *out) {
    out[get_global_id(0)] = 7;
}
