// Dot products of bytes with every mix of signs, one that all work-items share, and sums that saturate.
// global: 24
// args: out:i32:24 in:i32:48
kernel void dot_products(global uint *out, global const uint *in) {
    uint i = get_global_id(0), a = i % 8 ? in[i] : 0x80808080, b = i % 3 ? in[i + 24] : 0xff80ff80;
    uint hash = dot(as_uchar4(a), as_uchar4(b));
    hash = hash * 31 + dot(as_char4(a), as_char4(b));
    hash = hash * 31 + dot_4x8packed_us_int(a, b);
    hash = hash * 31 + dot_4x8packed_su_int(a, b);
    hash = hash * 31 + dot_4x8packed_ss_int(in[0], in[1]);
    hash = hash * 31 + dot_acc_sat_4x8packed_uu_uint(a, b, UINT_MAX - 70000);
    out[i] = hash * 31 + dot_acc_sat(as_char4(a), as_char4(b), INT_MIN + 99);
}
// expect: 1287085121 218793547 2935977041 2036878036 4211511423 4041719949 844002833 4173243953 3617301454 3266323146 416765063 1939403985 1083729701 376354001 2952608149 794206745 4178759502 3563626910 3240609847 3848467870 741579153 3387932206 1146862129 1545152001
