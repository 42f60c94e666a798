; A mask's upper lanes are cleared by an instruction that the register allocator does not take for a copy.
; after: assembly
; needs: keep-mask-clearing
; not: kmov\w\s+%k\d, %k\d
; check: korb
define void @cleared_mask(ptr %out, i8 %first, i8 %second, <16 x i32> %words, <8 x i64> %longs) {
  %bits = bitcast i8 %first to <8 x i1>
  %is_zero = icmp eq <8 x i64> %longs, zeroinitializer
  %narrow = xor <8 x i1> %bits, %is_zero
  %wide = shufflevector <8 x i1> %narrow, <8 x i1> zeroinitializer,
      <16 x i32> <i32 0, i32 1, i32 2, i32 3, i32 4, i32 5, i32 6, i32 7, i32 8, i32 8, i32 8, i32 8, i32 8, i32 8, i32 8, i32 8>
  call void @llvm.masked.store(<16 x i32> %words, ptr align 1 %out, <16 x i1> %wide)
  ret void
}
