// One lane stores a byte of a word that every lane computes. Its neighbours keep what they had.
// global: 32
// local: 16
// args: out:i32:8 in:i32:32
kernel void narrowing_store(global uchar *out, global uint *words) {
    int i = get_global_id(0);
    out[i] = 1;
    barrier(CLK_GLOBAL_MEM_FENCE);
    uint word = words[i] = (words[i] << 8) + 0x77777702;
    if (get_local_id(0) == 0) out[i] = word;
}
// expect: 16843010 16843009 16843009 16843009 16843010 16843009 16843009 16843009
