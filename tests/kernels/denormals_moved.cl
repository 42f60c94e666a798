// A denormal that is only moved, chosen or given a sign keeps its bits under flushing, and so do denormal halves.
// options: -cl-denorms-are-zero
// global: 2
// args: out:i32:18 i32:5
kernel void denormals_moved(global float *out, int five) {
    int i = get_global_id(0);
    float tiny = as_float(five + i), sum = tiny;
    for (int turn = 0; turn < i; turn++) sum += 1.0f;
    ushort halves[2] = {five + i};
    vstore_half(vload_half(0, (half *)halves) * 2, 1, (half *)halves);
    out += 9 * i;
    out[0] = tiny;
    out[1] = -tiny;
    out[2] = fabs(as_float(five | INT_MIN));
    out[3] = tiny < 2.0f ? tiny : 2.0f;
    out[4] = max(tiny, -1.0f);
    out[5] = sum;
    out[6] = i ? tiny * 3 : tiny;
    out[7] = as_float((int)halves[1]);
    out[8] = as_float((int)as_ushort((_Float16)(__builtin_astype(halves[0], _Float16) * (_Float16)five)));
}
// expect: 5 -2147483643 5 5 5 5 5 10 25
// expect: 6 -2147483642 5 6 6 1065353216 0 12 30
