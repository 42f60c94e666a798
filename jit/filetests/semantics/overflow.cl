// Nothing is assumed of overflow, of pointers on their way to an element, or of `restrict`.
// after: inline
// needs: define_semantics
// not: nsw|nuw|inbounds|noalias
// show: = (mul|add|getelementptr)
kernel void overflow(global int *restrict out, int x) {
    (out - 1)[x] = x * 73856093 + 1;
}
// > % = mul i32 %, 73856093
// > % = add i32 %, 1
// > % = getelementptr i32, ptr addrspace(1) %, i64 -1
// > % = getelementptr i32, ptr addrspace(1) %, i64 %
