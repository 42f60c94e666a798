// Only what may be read of an array is cleared.
// after: drop_needless_clearing
// needs: drop_needless_clearing
// check: memset.*i64 32,
kernel void unread_memory(global int *data, int written, int read) {
    int own[256];
    own[written] = 1;
    *data = own[read & 7];
}
