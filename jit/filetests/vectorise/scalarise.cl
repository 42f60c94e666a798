// after: scalarise
// needs: scalarise
// not: (load|mul|store) <4 x
kernel void scalarise(global uint4 *data) {
    data[get_global_id(0)] *= 3;
}
