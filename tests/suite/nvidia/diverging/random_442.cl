// global: 128 2
// local: 64 2
// args: out:i32:3072 in:i32:4096 in:u8:16384 i32:1520008105 i32:1 local:512
#pragma OPENCL FP_CONTRACT OFF
typedef struct { uchar tag; ushort parts[3]; ulong wide; } Record;
constant uint table[8] = {3, 1, 4, 1, 5, 9, 2, 6};
uint mixed(uint x) { return x * 2654435761u ^ x >> 15; }
kernel void random_442(global uint *restrict out, global const uint *in, global const uchar *bytes, uint salt, uint rounds, local uint *restrict shared) {
    int x = get_global_id(0), y = get_global_id(1), items = get_global_size(0) * get_global_size(1);
    int item = (y - get_global_offset(1)) * get_global_size(0) + (x - get_global_offset(0));
    uint u = in[item], v = salt ^ x, turn = 0, array[12] = {1, 2, 3}, fuel = 40;
    char c = u; uchar uc = u >> 8; short s = v; ushort us = y; int i = -x; long l = (int)u; ulong ul = (ulong)u << 20;
    uint4 quad = (uint4)(u, v, 3, x); uchar4 bytes4 = as_uchar4(u); ushort2 pair = as_ushort2(v);
    Record record = {7, {1, 2, 3}, u};
    global uint *own = out + 8 * item, *planes = out + 8 * items;
if (any(as_int4(quad) > (int)turn)) {
pair ^= convert_ushort2(vload8(0, bytes + (543 - x)).s27);
if ((as_uint(bytes4.wzyx + as_uchar4((uint)s)) % 5 == 0)) {
planes[2 * items - 1 - item] ^= (uint)((long)(uint)v >> (int)(in[(int)(uchar)(x + 215)] % 13 + 2));
}
own[5] += as_uint(bytes4.wzyx + as_uchar4(in[((x + 0) / 2)]));
}
shared[get_local_id(1) * get_local_size(0) + get_local_id(0)] = (uint)((int)in[2626] >> (int)(popcount((uint)u) % 13 + 2));
barrier(CLK_LOCAL_MEM_FENCE);
atomic_add(shared + u % (get_local_size(0) * get_local_size(1)), v);
barrier(CLK_LOCAL_MEM_FENCE);
v += shared[(get_local_id(1) * get_local_size(0) + get_local_id(0) + 7) % (get_local_size(0) * get_local_size(1))];
barrier(CLK_LOCAL_MEM_FENCE);
for (uint n8 = 469853758u % 4; n8 > 0; n8--) {
turn += n8;
if (((uint)(((ulong)l * (ulong)(uint)x * 5u) >> 35) % 3 == 0)) goto middle2;
top1: if ((mixed((uint)c) % 2 == 0)) goto middle5;
top4: if (((int)((uint)quad.w >> (uint)l) < (int)(uint)u)) goto after3;
for (uint n6 = 0; n6 < in[3290] % 5; n6++) {
v += in[x + n6];
record.parts[(uint)get_global_size(0) % 3] = in[(x + (int)(turn % 64))];
}
middle5: for (uint n7 = 0; n7 < (uint)get_global_size(0) % 5; n7++) {
v += in[x + n7];
record.wide = (all(as_int4(quad) > (int)(uint)record.wide) ? ((3146783420u % 2 == 0) ? salt : (uint)record.wide) : (uint)(short)(uint)y);
bytes4 += vload4(0, bytes + (200 + (char)(x * 3) + ((x - 9) >> 1) + 5));
record.tag = as_uint(bytes4.wzyx + as_uchar4((salt & (uint)v)));
}
record.wide = ((uint)bytes[((x + 2) / (int)rounds)] & as_uint(fmax((float)(int)(uint)uc, floor((float)(uint)us * 0.25f) + 1.0f)));
if (((int)((uint)quad.x - (uint)quad.w) < (int)(uint)get_global_size(0)) && fuel > 0) { fuel--; goto top4; }
pair.s1 = table[(uint)record.parts[(uint)record.tag % 3] & 7];
if (((int)as_uint(bytes4.wzyx + as_uchar4((uint)pair.s1)) < (int)(uint)item)) goto after3;
after3:;
pair.s1 = ((uint)us & in[4058]);
record.parts[(uint)ul % 3] = table[mixed((uint)l) & 7];
middle2: quad = quad.yzwx * 3 + vload4(0, in + (912 - item));
record.parts[(uint)c % 3] = (uint)convert_uchar_sat(fma((float)(short)(uint)bytes[((x + y) % (int)rounds)], 0.375f, (float)(char)(uint)s));
if (((int)((uint)uc ^ (uint)us) < (int)(uint)ul) && fuel > 0) { fuel--; goto top1; }
s = as_uint(fmax((float)(int)(uint)record.tag, floor((float)mixed((uint)c) * 0.25f) + 1.0f));
}
ul = (uint)((short)(table[(uint)record.tag & 7] * ((uint)v | turn)) / (int)(as_uint(bytes4.xxyy + as_uchar4((uint)record.wide)) % 13 + 2));

end:
    for (int k = 0; k < 12; k++) u = mixed(u) + array[k];
    own[7] = mixed(u) ^ v ^ c ^ uc << 8 ^ (uint)s * 3 ^ us * 5u ^ (uint)i * 7 ^ (uint)(l >> 9) ^ (uint)(ul >> 30) ^ (uint)ul ^ turn;
    planes[3 * items + item] = quad.x + quad.y * 3 + quad.z * 5 + quad.w * 7 + as_uint(bytes4) + as_uint(pair) * 9 +
        record.tag + record.parts[0] + record.parts[1] * 3 + record.parts[2] * 5 + (uint)record.wide;
}
