// global: 65536*
// args: out:f32:65536* in:f32:2097152* in:u8:2097152* in:u8:65536* in:f32:65536*
// A banded sparse matrix times a vector. Each row has up to 31 entries, which lie together.
kernel void sparse(global float *product, global const float *entries, global const uchar *columns,
                   global const uchar *lengths, global const float *vector) {
    uint row = get_global_id(0), last = get_global_size(0) - 1, start = 32 * row, end = start + lengths[row] % 32;
    float sum = 0;
    for (uint entry = start; entry < end; entry++) sum += entries[entry] * vector[min(row + columns[entry], last)];
    product[row] = sum;
}
