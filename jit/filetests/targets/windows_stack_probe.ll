; Each page of a large frame is touched in turn, with no call of a routine of Windows's.
; target: x86_64-windows/x86-64-v3
; after: assembly
; check: subq\s+\$4096, %rsp\s+movq\s+\$0, \(%rsp\)
; not: call
define void @windows_stack_probe(i64 %at) {
  %frame = alloca [65536 x i8]
  %byte = getelementptr i8, ptr %frame, i64 %at
  store volatile i8 1, ptr %byte
  ret void
}
