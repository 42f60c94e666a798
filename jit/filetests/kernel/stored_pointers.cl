// A pointer that is loaded may point into any buffer, though no two of them overlap.
// global: 64
// after: specialise
// not: noalias
typedef struct { global int *body; } Joint;

kernel void stored_pointers(global Joint *joints, global int *bodies) {
    *joints[get_global_id(0)].body += bodies[0];
}
