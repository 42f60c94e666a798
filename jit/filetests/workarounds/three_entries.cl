// Every jump into a cycle with three entries goes through one dispatcher, even two from the same branch.
// after: add_dispatchers
// needs: add_dispatchers
// check: phi i32( \[ \d, %\d+ \],?){6,}\n
// check: switch i32
kernel void three_entries(global uint *data) {
    uint x = data[get_global_id(0)], left = (x & 7) + 2;
    if (x & 16) goto b;
    if (x & 32) goto c;
a:  x = x * 3 + 7;
    if (x & 64) goto c;
b:  x += x >> 5;
    if (--left == 0) goto end;
c:  x ^= x << 2;
    if (--left == 0) goto end;
    if (x & 8) goto b;
    goto a;
end:
    data[get_global_id(0)] = x;
}
