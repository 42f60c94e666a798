// Edit this file while an example runs, and save it. The next frames use the new kernel.
kernel void wave(global float *heights, float time)
{
    float x = get_global_id(0) * 0.01f;
    heights[get_global_id(0)] = sin(x + time) + 0.25f * sin(3.0f * x - time);
}
