// Each array gets the same values at the same indices in every work-item that writes it. But only the first stays the same in all.
// global: 8
// local: 8
// args: out:i32:8 i32:3
// expect: 1003 1073 2703 2773 3703 3773 3703 3773
kernel void arrays_that_part(global int *out, int three) {
    int id = get_global_id(0), same[8] = {0}, odd[8] = {0}, copied[8] = {0}, counted[8] = {0};
    for (int i = 0; i <= three; i++) same[i] = i;
    if (id & 1) odd[same[three]] = 7;
    copied[three] = id > 1 ? 7 : same[three - 3];
    for (int i = 0; i <= id / 2 && i < three; i++) counted[three] = i + 1;
    int at = same[three];
    out[id] = at + 10 * odd[at] + 100 * copied[at] + 1000 * counted[at];
}
