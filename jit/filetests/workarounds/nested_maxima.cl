// The inner maximum passes a NaN on and the outer one replaces it, so the second test must stay.
// device: nvidia
// after: optimise
// check: fcmp olt
// check: fcmp ogt
kernel void nested_maxima(global float *data) {
    data[get_global_id(0)] = fmax(max(data[get_global_id(0)], 1.0f), 1.0f);
}
