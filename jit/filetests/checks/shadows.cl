// A struct that holds a pointer still moves to registers, with its shadows.
// checked: yes
// after: tidy
// needs: fold_shadows
// not: alloca
typedef struct { global int *words; int count; } Span;
typedef struct { Span *span; } Outer;
int last(Outer *outer) { return outer->span->words[outer->span->count - 1]; }

kernel void shadows(global int *out, int count) {
    Span span = {out, count};
    Outer outer = {&span};
    *out = last(&outer);
}
