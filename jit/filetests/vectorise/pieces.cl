// Each row of a tile is copied in one piece and with no shuffle, though the rows' distance is no constant.
// global: 4096
// lanes: 16
// after: widen
// check: load <32 x float>
// check: store <32 x float>
kernel void pieces(global float4 *out, global const float4 *in, int pitch) {
    uint i = get_global_id(0);
    out[i / 8 * 40 + i % 8] = in[i / 8 * pitch + i % 8];
}
