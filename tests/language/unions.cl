// global: 1
// args: out:i32:5 i32:7
// expect: 7 8 9 10 11
// A returned union keeps the bytes that lie in the gaps of its first member.
typedef union { struct { char tag; int value; } padded; char bytes[8]; } Tagged;
typedef union { float3 xyz; int words[4]; } Row;
typedef struct { char flag; Row rows[2]; } Nested;

Tagged tagged(int x) { Tagged t = {0}; t.bytes[1] = x; t.bytes[3] = x + 1; return t; }
__attribute__((const)) Row row(int w) { Row r = {(float3)0}; r.words[3] = w; return r; }
Row next(int w) { return row(w + 1); }
Nested nested(int w) { Nested n = {1, {row(w), next(w)}}; return n; }

kernel void unions(global int *out, int seven) {
    Tagged t = tagged(seven);
    out[0] = t.bytes[1];
    out[1] = t.bytes[3];
    out[2] = row(seven + 2).words[3];
    Nested n = nested(seven + 3);
    out[3] = n.rows[0].words[3];
    out[4] = n.rows[1].words[3];
}
