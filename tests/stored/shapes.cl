// Each way in which release 0.1.0 lowered a printf.
constant char *constant WORDS[2] = {"even", "odd"};
constant char NAME[] = "name";
static int tell(uint i) { return printf("%s %s\n", WORDS[i % 2], NAME); }
void never_called(void) { printf("never\n"); }
kernel void quiet(global uint *out) { *out = 1; }
kernel void k(global uint *out) {
    uint i = get_global_id(0);
    out[i] = i;
    if (i == 5)
        for (uint turn = 0; turn < 2; turn++) {
            out[i] += tell(i + turn) + printf("%lu ", 1ul);
            printf(turn ? "%d %s\n" : "%d, %s\n", printf("first "), NAME + 2);
        }
}
