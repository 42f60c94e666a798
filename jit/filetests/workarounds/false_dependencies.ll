; Where there are vectors, no register is cleared on the strength of being read as undefined.
; target: x86_64-linux/x86-64-v3
; after: assembly
; needs: avoid_break_false_deps
; not: vxorps
define void @false_dependencies(ptr %out, ptr %in, i32 %x) {
  %all = load volatile <128 x float>, ptr %in
  store volatile <128 x float> %all, ptr %out
  %converted = sitofp i32 %x to float
  store volatile float %converted, ptr %out
  ret void
}
