// Variables of the program, with first values that point to each other and to constants.
// options: -cl-std=CL2.0
// global: 4
// local: 4
// args: out:i32:4
// expect: 11 122 133 144
constant char greeting[] = "abcd";
global int table[4] = {10, 20, 30, 40}, unset[1000];
global struct { char tag; int *row; constant char *text; } view = {7, table + 1, greeting};
global int *constant last = &table[3];

int doubled(int x) {
    static const global int factor = 2;
    return factor * x;
}

kernel void program_variables(global int *out) {
    int id = get_global_id(0), *rows[2] = {table, unset};
    unset[999 - id] = id;
    out[id] = (id ? view.row[id - 1] + doubled(*last + 10) : rows[id][0]) + view.text[rows[1][999 - id]] - 'a' + view.tag - 6;
}
