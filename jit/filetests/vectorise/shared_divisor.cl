// A divisor that all lanes share is inverted once.
// global: 4096
// lanes: 16
// after: widen
// check: fmul <16 x double>
// not: fdiv <
kernel void shared_divisor(global int *data, int length) {
    data[get_global_id(0)] %= length;
}
