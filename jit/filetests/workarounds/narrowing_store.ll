; One lane's byte is stored as one byte, and not as the word that it was cut from.
; after: assembly
; needs: fence_masked_stores
; check: vpextrb.*\(%rdi\)|movb.*\(%rdi\)
; show: %rdi
define void @narrowing_store(ptr %out, <8 x i32> %words) {
  %bytes = trunc <8 x i32> %words to <8 x i8>
  call void @llvm.masked.store(<8 x i8> %bytes, ptr align 1 %out, <8 x i1> <i1 1, i1 0, i1 0, i1 0, i1 0, i1 0, i1 0, i1 0>)
  ret void
}
; > vpextrb $0, %xmm0, (%rdi)
