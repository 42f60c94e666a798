; A NaN that the kernel chooses is not swapped for the square root's own.
; after: assembly
; needs: fence_square_roots
; check: 0x7fffffff
define float @replaced_nan(float %x) {
  %root = call float @llvm.sqrt(float %x)
  %is_negative = fcmp olt float %x, 0.0
  %chosen = select i1 %is_negative, float 0x7FFFFFFFE0000000, float %root
  ret float %chosen
}
