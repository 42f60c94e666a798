// global: 1024 256*
// args: out:f32:262144* in:f32:278528* in:f32:81 i32:9
kernel void convolution(global float *dst, global const float *src, constant float *filter, int side) {
    int x = get_global_id(0), y = get_global_id(1), width = get_global_size(0), pitch = width + side - 1;
    float sum = 0;
    for (int row = 0; row < side; row++)
        for (int column = 0; column < side; column++)
            sum += filter[row * side + column] * src[(y + row) * pitch + x + column];
    dst[y * width + x] = sum;
}
