// A chain of arithmetic is tested for NaN once, at its end. What is only moved is not tested.
// after: tidy
// needs: canonicalise_nans
// check: select i1 %\d+, float 0x7FFFFFFFE0000000
// show: fmul|fadd|fcmp|select|store
kernel void nans(global float *out, global const float *in, int turns) {
    float sum = 0;
    for (int turn = 0; turn < turns; turn++) sum += in[turn];
    out[0] = sum * 3;
    out[1] = in[0];
}
// > % = fadd float %, %
// > % = fmul float %, 3.000000e+00
// > % = fcmp uno float %, 0.000000e+00
// > % = select i1 %, float 0x7FFFFFFFE0000000, float %
// > store float %, ptr addrspace(1) %, align 4
// > store float %, ptr addrspace(1) %, align 4
