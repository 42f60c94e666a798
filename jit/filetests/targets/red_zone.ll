; Linux leaves the 128 bytes below the stack pointer alone, and Windows does not.
; target: x86_64-windows/x86-64-v3
; after: assembly
; check: subq\s+\$\d+, %rsp
; not: -\d+\(%rsp
define void @red_zone(i64 %at) {
  %frame = alloca [64 x i8]
  %byte = getelementptr i8, ptr %frame, i64 %at
  store volatile i8 1, ptr %byte
  ret void
}
