// Without checks, nothing is left of them or of an assertion.
// after: tidy
// not: cruller\.(stop|line|name)|sideeffect|icmp|i64 %\d+\)
kernel void unchecked(global int *out, int at) {
    assert(at > 0);
    out[at] = 1;
}
