// Bit fields of every length, from none to the whole word.
// global: 33
// args: out:i32:33 in:i32:33
kernel void bit_fields(global uint *out, global const uint *in) {
    uint i = get_global_id(0), x = in[i], hash = bitfield_extract_unsigned(x, (32 - i) / 2, i);
    hash = hash * 31 + bitfield_extract_signed(x, 32 - i, i);
    hash = hash * 31 + bitfield_insert(x, ~x, (32 - i) / 2, i);
    hash = hash * 31 + bitfield_extract_signed(as_uchar4(x), 1, i % 8).x;
    hash = hash * 31 + bitfield_extract_unsigned(upsample(x, x), i, 32);
    hash = hash * 31 + bit_reverse(x);
    out[i] = hash * 31 + bit_reverse((uchar)x);
}
// expect: 576522606 433039172 251619895 596510572 2134493292 2443397584 1441511785 3188709748 3677681652 557447546 575955273 1630171104 4262101501 1981631944 2788600927 2991160442 1326002616 3953591982 3153832948 775447731 1122821012 1993883129 2176709430 4189922676 1605205866 708675331 132336988 2918326913 1858387957 281995682 2973677100 1103909898 456258469
