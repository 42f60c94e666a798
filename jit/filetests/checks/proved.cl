// Scalar evolution bounds the counters, and the tests on the way do the rest.
// checked: yes
// global: 64
// local: 16
// after: tile
// needs: drop_proved_checks
// not: call void @cruller.stop\(ptr [^,]*, i32 1,
kernel void proved(global float *out, int turns) {
    local float tile[16][20];
    float sum = 0;
    for (int row = 0; row < 16; row++)
        for (int at = 0; at < 300; at++)
            if (at / 16 + row < 20) sum += tile[row][at / 16 + get_local_id(0) % 2];
    out[get_global_id(0)] = sum;
}
