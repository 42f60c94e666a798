// global: 40 2
// local: 8 2
// args: out:i32:3072 in:i32:4096 in:u8:16384 i32:1474760558 i32:4 local:512
#pragma OPENCL FP_CONTRACT OFF
typedef struct { uchar tag; ushort parts[3]; ulong wide; } Record;
constant uint table[8] = {3, 1, 4, 1, 5, 9, 2, 6};
uint mixed(uint x) { return x * 2654435761u ^ x >> 15; }
kernel void random_561(global uint *restrict out, global const uint *in, global const uchar *bytes, uint salt, uint rounds, local uint *restrict shared) {
    int x = get_global_id(0), y = get_global_id(1), items = get_global_size(0) * get_global_size(1);
    int item = (y - get_global_offset(1)) * get_global_size(0) + (x - get_global_offset(0));
    uint u = in[item], v = salt ^ x, turn = 0, array[12] = {1, 2, 3}, fuel = 40;
    char c = u; uchar uc = u >> 8; short s = v; ushort us = y; int i = -x; long l = (int)u; ulong ul = (ulong)u << 20;
    uint4 quad = (uint4)(u, v, 3, x); uchar4 bytes4 = as_uchar4(u); ushort2 pair = as_ushort2(v);
    Record record = {7, {1, 2, 3}, u};
    global uint *own = out + 8 * item, *planes = out + 8 * items;
shared[get_local_id(1) * get_local_size(0) + get_local_id(0)] = (uint)convert_short_sat(fma((float)(short)(uint)us, 0.375f, (float)(char)3501872136u));
barrier(CLK_LOCAL_MEM_FENCE);
v += shared[(get_local_id(1) * get_local_size(0) + get_local_id(0) + 8) % (get_local_size(0) * get_local_size(1))];
barrier(CLK_LOCAL_MEM_FENCE);
for (uint n2 = 2568638535u % 4; n2 > 0; n2--) {
turn += n2;
for (uint n1 = 0; n1 < 3 % 5; n1++) {
v += in[x + n1];
s = (uint)bytes[(int)((in[((x + 0) / 2)] % (as_uint(fmax((float)(int)(uint)s, floor((float)6u * 0.25f) + 1.0f)) % 97 + 1)) % 4079)];
vstore3(quad.zyx, 0, own + 3);
}
shared[get_local_id(1) * get_local_size(0) + get_local_id(0)] = (((uint)quad.x >> (uint)bytes4.y) << (uint)ul);
barrier(CLK_LOCAL_MEM_FENCE);
v += shared[(get_local_id(1) * get_local_size(0) + get_local_id(0) + 5) % (get_local_size(0) * get_local_size(1))];
barrier(CLK_LOCAL_MEM_FENCE);
}
for (uint n4 = 8u % 4; n4 > 0; n4--) {
turn += n4;
quad = quad.yzwx * 3 + vload4(0, in + (int)(as_uint(bytes4.xyzw + as_uchar4((uint)v)) % 4079));
vstore3(bytes4.wzy, 0, (global uchar *)(planes + 2 * items + item));
quad.xyz ^= vload3(0, in + ((x + 0) / (int)rounds)) >> ((uint)(uchar)in[(y * 100 + clamp(x + 3, 0, 42))] & 7);
after3:;
array[6u % 12] = (uint)record.parts[(uint)bytes[(int)min((uint)x + -4, 60u)] % 3];
}
record.parts[4u % 3] = (uint)convert_int_sat(fma((float)(short)(uint)c, 0.375f, (float)(char)array[turn % 12]));
pair ^= convert_ushort2(vload8(0, bytes + ((item + y) % 16)).s27);
for (uint n9 = 6u % 4; n9 > 0; n9--) {
turn += n9;
if (all(as_int4(quad) > (int)(uint)i)) goto middle6;
top5: if ((table[(uint)get_group_id(0) & 7] % 2 == 0)) goto middle8;
top7: quad.xyz ^= vload3(0, in + (716 - item)) >> (in[(812 - x)] & 7);
switch ((((uint)pair.s1 % 2 == 0) ? (uint)record.wide : (uint)pair.s1) % 5) {
case 0: quad.x = ((uint)(ushort)(uint)quad.w - (uint)(((ulong)l ^ (ulong)(uint)quad.w * (uint)convert_uchar_sat(fma((float)(short)(uint)y, 0.375f, (float)(char)(uint)i))) >> 37));
quad = quad.yzwx * 3 + vload4(0, in + (x * 4 + 39));
case 3: own[3] += ~((uint)u);
break;
default: bytes4 += vload4(0, bytes + (200 + (char)(x * -2) + ((x - 9) >> 1) + 5));
if ((rounds & 1)) break;
}
l = as_uint(fmax((float)(int)(uint)y, floor((float)(uint)((ul * (ulong)(uint)i * (uint)y) >> 58) * 0.25f) + 1.0f));
middle8: record.parts[(uint)quad.x % 3] = ((uint)((long)(uint)item % (int)((uint)bytes4.y % 13 + 2)) << (uint)(((ulong)l + (ulong)((uint)quad.x >> 1u) * (uint)quad.w) >> 60));
planes[2 * items - 1 - item] ^= (uint)record.parts[(clz((uint)x) + (uint)i) % 3];
if ((x >= 18) && fuel > 0) { fuel--; goto top7; }
middle6: record.parts[(uint)v % 3] = (uint)((int)(uint)uc >> (int)(((uint)bytes4.y >> (uint)uc) % 13 + 2));
own[(uint)bytes4.y % 7] = (in[(int)min((uint)item + -3, 178u)] + in[((item + -3) & 1022)]);
quad = quad.yzwx * 3 + vload4(0, in + ((x + y) % 16));
if ((x < 4) && fuel > 0) { fuel--; goto top5; }
own[(uint)s % 7] = (uint)((int)(uint)(((ulong)l ^ (ulong)(uint)s * (uint)item) >> 27) % (int)((uint)item % 13 + 2));
}
if ((((uint)quad.x % 3 == 0) || ((int)salt < (int)rounds))) {
if ((((uint)x - (uint)get_global_size(0)) % 5 == 0)) return;
} else {
v = (in[(776 - x)] - (uint)quad.x);
}

end:
    for (int k = 0; k < 12; k++) u = mixed(u) + array[k];
    own[7] = mixed(u) ^ v ^ c ^ uc << 8 ^ (uint)s * 3 ^ us * 5u ^ (uint)i * 7 ^ (uint)(l >> 9) ^ (uint)(ul >> 30) ^ (uint)ul ^ turn;
    planes[3 * items + item] = quad.x + quad.y * 3 + quad.z * 5 + quad.w * 7 + as_uint(bytes4) + as_uint(pair) * 9 +
        record.tag + record.parts[0] + record.parts[1] * 3 + record.parts[2] * 5 + (uint)record.wide;
}
