// Pointers and indices that advance through nested loops, from rows that end within a pack.
// global: 45
// args: out:i32:45 in:i32:512 i32:7
kernel void advancing_pointers(global uint *out, global const uint *in, int width) {
    int id = get_global_id(0), y = id / width, x = id % width, at = y * 9 + x + 200;
    global const uint *pixel = in + y * (width + 2) + x, *weight = in + 300 + id / (3 * width), *end = in + x;
    uint sum = 0;
#pragma nounroll
    for (int row = 0; row < width; row++, pixel += width, at -= 11) {
#pragma nounroll
        for (int column = 0; column < row; column++, pixel++, weight += 2)
            if ((x + column) % 3) sum += pixel[0] * *weight + pixel[1];
        if (row & 2) weight -= 3;
        sum = sum * 3 + in[at];
    }
    // Each lane leaves this loop at a time of its own.
    while (*end % 5 && end < in + 400) end += 6;
    out[id] = sum + (pixel - in) + 1000 * (end - in);
}
// expect: -1688554745 2122766084 1165167736 -664912089 -2145438454 1412540002 480050488 -66794349 1721257167
// expect: 205487701 -753753006 -192414261 1419803239 -285331368 -917416357 -572243846 1717295195 1779102981
// expect: 1983663100 -443652803 585572138 1765826366 -1294299663 958354616 -1294767132 -1454177755 1772839974
// expect: -1107551372 -2019818218 -1583330265 1180497983 -1979170507 409214948 -1040274886 -2036940844 -1978995370
// expect: -1251632001 309767575 -1841839594 -1644615221 595953492 608090348 -200153382 -1259030546 807867547
