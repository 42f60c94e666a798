// global: 2
// args: out:i32:26
// expect: 2139095045 2139095046  2139095045 2139095046  2139095045 2139095046  -8388603 -8388602  -1 -1  2147483647 2147483647  -1 -1  -1082130432 -1082130432  2147483647 2147483647  2147483647 2147483647  -8388603 -1  31749 31750  2139095045 2139095046
// A negation, `fabs` and `copysign` change a NaN's sign alone, whether the NaN was given or arithmetic made it.
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
kernel void changed_signs(global float *out) {
    int i = get_global_id(0);
    volatile float unseen[2] = {as_float(0xff800005 + i), 0};
    volatile half unseen_half = as_half((ushort)(0xfc05 + i));
    float given = unseen[0], zero = unseen[1], made = zero * INFINITY;
    out[i] = -given;
    out[2 + i] = fabs(given);
    out[4 + i] = copysign(given, made);
    out[6 + i] = copysign(-given, -zero);
    out[8 + i] = -made;
    out[10 + i] = fabs(-made);
    out[12 + i] = copysign(made, given);
    out[14 + i] = copysign(1.0f, -made);
    out[16 + i] = -made + 1;
    out[18 + i] = atan(given);
    float turned = given;
    for (int turn = 0; turn < i + zero; turn++) turned = -(turned + 1);
    out[20 + i] = turned;
    out[22 + i] = as_float((uint)as_ushort(-unseen_half));
    out[24 + i] = fabs((float4)(zero, given, made, 1)).y;
}
