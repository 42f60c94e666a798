; Under a mask, a choice of bits by a constant in memory gets the table of `memory ? first : second`.
; after: assembly
; needs: mend-bit-selects
; check: vpternlogd\s+\$228,
define <16 x i32> @masked_bit_select(<16 x i32> %kept, <16 x i32> %other, i16 %mask) {
  %magnitude = bitcast <16 x i32> %kept to <16 x float>
  %sign = bitcast <16 x i32> %other to <16 x float>
  %signed = call <16 x float> @llvm.copysign(<16 x float> %magnitude, <16 x float> %sign)
  %bits = bitcast <16 x float> %signed to <16 x i32>
  %lanes = bitcast i16 %mask to <16 x i1>
  %chosen = select <16 x i1> %lanes, <16 x i32> %bits, <16 x i32> %kept
  ret <16 x i32> %chosen
}
