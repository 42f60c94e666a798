; The two comparisons may become one of a maximum, but only of operands that a product has made quiet.
; target: aarch64-linux/armv8-a
; after: assembly
; needs: keep_comparisons
; check: (?s)fmul.*fmul.*fcmp
define i1 @joined_comparisons(float %a, float %b, float %bound) {
  %first = fcmp oge float %a, %bound
  %second = fcmp oge float %b, %bound
  %either = or i1 %first, %second
  ret i1 %either
}
