; The probe of a large frame comes first, when r11 holds nothing yet.
; after: assembly
; needs: avoid_shrink_wrap
; check: (?s)%r11.*\stest
define void @stack_probe(i1 %is_needed, i64 %at) {
  %frame = alloca [65536 x i8]
  br i1 %is_needed, label %use, label %done
use:
  %byte = getelementptr i8, ptr %frame, i64 %at
  store volatile i8 1, ptr %byte
  br label %done
done:
  ret void
}
