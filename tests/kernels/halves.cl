// Arithmetic, conversions and builtins of halves, with a tie that only an exact `fma` breaks, a subnormal and two NaNs.
// global: 24
// args: out:i32:24 in:i32:24
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
kernel void halves(global uint *out, global const uint *in) {
    uint i = get_global_id(0), hash = 0;
    half2 v = as_half2(in[i] & 0x83ff83ff | 0x40003c00);
    float f = (in[i] >> 8) * 0x1p-20f;
#define SEE(x) hash = hash * 31 + as_ushort(x)
    SEE((v.x + v.y) * v.y);
    SEE(fma(as_half((ushort)(0x3c01 + 2 * i)), 1536.0h, i & 1 ? 0x1p-24h : -0x1p-24h));
    SEE(ldexp(v.x, -20));
    SEE(convert_half_rtp(f));
    SEE(convert_half_rtz(-f));
    hash = hash * 31 + convert_char_sat_rtn(v.y * 40.0h);
    SEE(fmax(v.x, v.y));
    SEE(dot(v, v.yx));
    SEE(shuffle2(v, -v, (ushort2)i).y);
    SEE(sqrt(-fabs(v.x)));
    SEE(bitselect(as_half((ushort)(0xfc01 + i)), 0.0h, -0.0h));
    out[i] = hash;
}
// expect: 2738158001 641248963 148603215 1536770067 3290704207 184647229 2596287889 2650750335 2011200506 3512305777 3094912520 1605006160 3866078324 2409393595 2685558504 1389122305 553776143 599263500 486553096 1122725800 3900816825 1685535983 2995386612 3297898129
