; Where the sum is zero, its negation is -0, and `fnmadd` would give +0.
; target: aarch64-linux/armv8-a
; after: assembly
; needs: fence_fused_multiply_adds
; not: fnmadd
define float @negated_fma(float %a, float %b, float %c) {
  %sum = call float @llvm.fma(float %a, float %b, float %c)
  %negated = fneg float %sum
  ret float %negated
}
