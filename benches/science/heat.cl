// global: 128 128 64*
// args: out:f32:1048576* in:f32:1048576* f32:0.1
// One step of diffusion in a box, whose walls keep their temperature.
kernel void heat(global float *next, global const float *now, float rate) {
    int x = get_global_id(0), y = get_global_id(1), z = get_global_id(2);
    int width = get_global_size(0), height = get_global_size(1), depth = get_global_size(2), layer = width * height;
    int i = z * layer + y * width + x;
    if (x == 0 || y == 0 || z == 0 || x == width - 1 || y == height - 1 || z == depth - 1) {
        next[i] = now[i];
        return;
    }
    float around = now[i - 1] + now[i + 1] + now[i - width] + now[i + width] + now[i - layer] + now[i + layer];
    next[i] = now[i] + rate * (around - 6 * now[i]);
}
