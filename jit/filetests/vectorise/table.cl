// A small table is permuted without a test.
// global: 4096
// after: widen
// check: vpermi2var
// not: gather
constant int table[8] = {3, 1, 4, 1, 5, 9, 2, 6};

kernel void look_up(global int *data) {
    data[get_global_id(0)] = table[data[get_global_id(0)] & 7];
}
