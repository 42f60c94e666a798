; A signalling NaN fails the test and gives the bound, where `fmaxnm` would give a NaN.
; target: aarch64-linux/armv8-a
; after: assembly
; needs: keep_comparisons
; not: fmaxnm
define float @chosen_extremum(float %x) {
  %is_above = fcmp ogt float %x, 2.0
  %chosen = select i1 %is_above, float %x, float 2.0
  ret float %chosen
}
