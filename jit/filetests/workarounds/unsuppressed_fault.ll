; `vpmaddwd` reads all of its memory operand whatever its mask, so a masked load stays an instruction of its own.
; after: assembly
; needs: fence_masked_loads
; not: vpmaddwd\s+\(%rdi\)
; show: %rdi
define <16 x i32> @unsuppressed_fault(ptr %in, <16 x i32> %x, <32 x i16> %factors) {
  %mask = icmp sgt <16 x i32> %x, zeroinitializer
  %loaded = call <16 x i32> @llvm.masked.load(ptr align 1 %in, <16 x i1> %mask, <16 x i32> zeroinitializer)
  %shorts = bitcast <16 x i32> %loaded to <32 x i16>
  %sums = call <16 x i32> @llvm.x86.avx512.pmaddw.d.512(<32 x i16> %factors, <32 x i16> %shorts)
  %chosen = select <16 x i1> %mask, <16 x i32> %sums, <16 x i32> zeroinitializer
  ret <16 x i32> %chosen
}
; > vmovdqu32 (%rdi), %zmm0 {%k1} {z}
