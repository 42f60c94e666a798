; The distance between unsigned words keeps its top bit, so it is not the magnitude of a signed difference.
; target: x86_64-linux/x86-64-v1
; after: assembly
; needs: spell_out_distances
; not: psrad\s+\$31
define <4 x i32> @unsigned_distance(<4 x i32> %x, <4 x i32> %y) {
  %a = or <4 x i32> %x, splat (i32 -2147483648)
  %b = and <4 x i32> %y, splat (i32 2147483647)
  %most = call <4 x i32> @llvm.umax(<4 x i32> %a, <4 x i32> %b)
  %least = call <4 x i32> @llvm.umin(<4 x i32> %a, <4 x i32> %b)
  %distance = sub <4 x i32> %most, %least
  ret <4 x i32> %distance
}
