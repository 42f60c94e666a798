// global: 48 2
// local: 24 1
// args: out:i32:3072 in:i32:4096 in:u8:16384 i32:-1038992785 i32:2 local:512
#pragma OPENCL FP_CONTRACT OFF
typedef struct { uchar tag; ushort parts[3]; ulong wide; } Record;
constant uint table[8] = {3, 1, 4, 1, 5, 9, 2, 6};
uint mixed(uint x) { return x * 2654435761u ^ x >> 15; }
kernel void random_516(global uint *restrict out, global const uint *in, global const uchar *bytes, uint salt, uint rounds, local uint *restrict shared) {
    int x = get_global_id(0), y = get_global_id(1), items = get_global_size(0) * get_global_size(1);
    int item = (y - get_global_offset(1)) * get_global_size(0) + (x - get_global_offset(0));
    uint u = in[item], v = salt ^ x, turn = 0, array[12] = {1, 2, 3}, fuel = 40;
    char c = u; uchar uc = u >> 8; short s = v; ushort us = y; int i = -x; long l = (int)u; ulong ul = (ulong)u << 20;
    uint4 quad = (uint4)(u, v, 3, x); uchar4 bytes4 = as_uchar4(u); ushort2 pair = as_ushort2(v);
    Record record = {7, {1, 2, 3}, u};
    global uint *own = out + 8 * item, *planes = out + 8 * items;
record.parts[(uint)bytes4.y % 3] = (uint)record.parts[table[in[((x + 0) & 0x155)] & 7] % 3];
shared[get_local_id(1) * get_local_size(0) + get_local_id(0)] = (uint)bytes[(200 + (char)(x * 0) + ((x - 9) >> 1) + 5)];
barrier(CLK_LOCAL_MEM_FENCE);
v += shared[(get_local_id(1) * get_local_size(0) + get_local_id(0) + 7) % (get_local_size(0) * get_local_size(1))];
barrier(CLK_LOCAL_MEM_FENCE);
switch (in[((item + y) % (int)rounds)] % 5) {
case 0: for (uint n2 = 0; n2 < 3 % 5; n2++) {
v += in[x + n2];
if ((in[(int)((uint)record.tag % 4079)] % 3 == 0)) {
i = ((((uint)ul + (uint)y) % 3 == 0) ? salt : (uint)c);
} else {
vstore3(quad.zyx, 0, own + 0);
}
if (((4170028686u % ((uint)i % 97 + 1)) % 3 == 0)) break;
}
for (uint n3 = 0; n3 < 3 % 5; n3++) {
v += in[x + n3];
quad.xyz ^= vload3(0, in + ((x + -5) & 7)) >> (clz(5u) & 7);
planes[2 * items - 1 - item] ^= as_uint(bytes4.wzyx + as_uchar4((uint)l));
quad = quad.yzwx * 3 + vload4(0, in + (int)min((uint)item + -3, 184u));
after4:;
v = table[table[salt & 7] & 7];
for (uint n5 = 0; n5 < 0u % 5; n5++) {
v += in[x + n5];
quad.xyz ^= vload3(0, in + (int)min((uint)x + -2, 106u)) >> (in[(int)min((uint)x + 4, 68u)] & 7);
}
}
case 3: own[617771132u % 7] = ~(array[8u % 12]);
if (any(as_int4(quad) > (int)(uint)l)) goto after1;
if ((min((uint)u, rounds) % 5 == 0)) break;
break;
default: own[2] += as_uint(fmax((float)(int)(uint)l, floor((float)(uint)quad.w * 0.25f) + 1.0f));
}
planes[2 * items - 1 - item] ^= (uint)((int)(in[1617] - (uint)uc) >> (int)(min((uint)record.wide, (uint)record.wide) % 13 + 2));
after1:;
for (uint n6 = 0; n6 < in[816] % 5; n6++) {
v += in[x + n6];
if (any(as_int4(quad) > (int)(uint)l)) goto middle8;
top7: if (((int)((uint)pair.s1 - (uint)quad.x) < (int)(uint)quad.w)) {
own[5] += array[1u % 12];
}
own[0] += (uint)bytes[((x + -2) & 7)];
s = (rounds ^ clz(rounds));
middle8: bytes4.y = (((uint)c - (uint)record.wide) ^ ((rotate((uint)bytes4.y, 1456374789u) % 2 == 0) ? as_uint(bytes4.xxyy + as_uchar4((uint)ul)) : (uint)record.parts[(uint)pair.s1 % 3]));
own[turn % 7] = ((uint)((int)(uint)record.parts[(uint)y % 3] >> (int)((uint)quad.w % 13 + 2)) - as_uint(fmax((float)(int)(uint)us, floor((float)(uint)get_group_id(0) * 0.25f) + 1.0f)));
if (((uint)(((ulong)l + (ulong)(uint)u * (uint)quad.w) >> 36) % 3 == 0) && fuel > 0) { fuel--; goto top7; }
}

end:
    for (int k = 0; k < 12; k++) u = mixed(u) + array[k];
    own[7] = mixed(u) ^ v ^ c ^ uc << 8 ^ (uint)s * 3 ^ us * 5u ^ (uint)i * 7 ^ (uint)(l >> 9) ^ (uint)(ul >> 30) ^ (uint)ul ^ turn;
    planes[3 * items + item] = quad.x + quad.y * 3 + quad.z * 5 + quad.w * 7 + as_uint(bytes4) + as_uint(pair) * 9 +
        record.tag + record.parts[0] + record.parts[1] * 3 + record.parts[2] * 5 + (uint)record.wide;
}
