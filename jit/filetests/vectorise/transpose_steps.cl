// Four columns take two steps of four permutes, and not three shuffles each.
// global: 4096
// lanes: 16
// after: assembly
// needs: fence_transposes
// not: vshuf[fi]64x2
kernel void transpose_steps(global float *out, global const float4 *in) {
    float4 v = in[get_global_id(0)];
    out[get_global_id(0)] = fma(v.x, v.y, v.z) / v.w;
}
