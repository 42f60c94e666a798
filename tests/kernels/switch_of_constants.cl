// LLVM would make a table of each switch.
// global: 8
// args: out:i32:8
kernel void switch_of_constants(global int *out) {
    int i = get_global_id(0), number = -1;
    float weight = 0;
    switch (i) {
    case 0: number = 70001; break;
    case 1: number = 13; break;
    case 2: number = -900; break;
    case 3: number = 4; break;
    case 4: number = 123456; break;
    case 5: number = 8; break;
    }
    switch (i % 4) {
    case 0: weight = 2.0f; break;
    case 1: weight = 30.0f; break;
    case 2: weight = 500.0f; break;
    case 3: weight = -7.0f; break;
    }
    out[i] = number + (int)weight;
}
// expect: 70003 43 -400 -3 123458 38 499 -8
