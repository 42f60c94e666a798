; Each page of a large frame is touched in turn.
; target: aarch64-linux/armv8-a
; after: assembly
; check: (?s)sub\s+sp, sp, #1, lsl #12.{0,80}xzr, \[sp\]
define void @aarch64_stack_probe(i64 %at) {
  %frame = alloca [65536 x i8]
  %byte = getelementptr i8, ptr %frame, i64 %at
  store volatile i8 1, ptr %byte
  ret void
}
