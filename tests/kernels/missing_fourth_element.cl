// `.hi` and `.odd` name the fourth element of a 3-vector. It reads as zero, and keeps nothing.
// global: 1
// args: out:i32:6 i32:3
kernel void missing_fourth_element(global int *out, int three) {
    int4 four = (int4)(1, 2, three, 4);
    int3 triple = four.xyz;
    triple.hi.y = 9;
    triple.odd.y++;
    out[0] = triple.lo.x + triple.lo.y + triple.hi.x + triple.hi.y;
    out[1] = triple.hi.y == 0 ? 7 : 8;
    out[2] = triple[three] + 5;
    out[3] = four.xyz.hi.x;
    vstore2(four.wzy.odd, 2, out);
}
// expect: 6 7 5 3 3 0
