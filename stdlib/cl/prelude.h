// The builtins that Clang does not declare by itself. This follows Clang's own header in every source.

#ifdef cl_intel_subgroups
#define __ACROSS __attribute__((overloadable, convergent))
#define __EACH_BLOCK(F, T, ...) F(T, , __VA_ARGS__) F(T##2, 2, __VA_ARGS__) F(T##4, 4, __VA_ARGS__) F(T##8, 8, __VA_ARGS__)
#define __EACH_WIDTH(F, T) F(T) F(T##2) F(T##3) F(T##4) F(T##8) F(T##16)

#define __SHUFFLES(T)                                                                                        \
    __ACROSS T intel_sub_group_shuffle(T, uint);                                                             \
    __ACROSS T intel_sub_group_shuffle_xor(T, uint);                                                         \
    __ACROSS T intel_sub_group_shuffle_down(T, T, uint);                                                     \
    __ACROSS T intel_sub_group_shuffle_up(T, T, uint);
__EACH_WIDTH(__SHUFFLES, short) __EACH_WIDTH(__SHUFFLES, ushort) __EACH_WIDTH(__SHUFFLES, int)
__EACH_WIDTH(__SHUFFLES, uint) __EACH_WIDTH(__SHUFFLES, float) __SHUFFLES(long) __SHUFFLES(ulong)
#ifdef cl_khr_fp64
__SHUFFLES(double)
#endif
#ifdef cl_khr_fp16
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
__SHUFFLES(half)
#pragma OPENCL EXTENSION cl_khr_fp16 : disable
#endif

#ifdef __opencl_c_read_write_images
#define __EACH_ACCESS(F, only, ...) F(only, __VA_ARGS__) F(__read_write, __VA_ARGS__)
#else
#define __EACH_ACCESS(F, only, ...) F(only, __VA_ARGS__)
#endif
#define __IMAGE_READ(access, Vector, name) __ACROSS Vector name(access image2d_t, int2);
#define __IMAGE_WRITE(access, Vector, name) __ACROSS void name(access image2d_t, int2, Vector);
#define __BLOCKS(Vector, width, T, suffix)                                                                   \
    __ACROSS Vector intel_sub_group_block_read##suffix##width(const __global T *);                           \
    __EACH_ACCESS(__IMAGE_READ, __read_only, Vector, intel_sub_group_block_read##suffix##width)              \
    __ACROSS void intel_sub_group_block_write##suffix##width(__global T *, Vector);                          \
    __EACH_ACCESS(__IMAGE_WRITE, __write_only, Vector, intel_sub_group_block_write##suffix##width)
__EACH_BLOCK(__BLOCKS, uint, uint, ) __EACH_BLOCK(__BLOCKS, uint, uint, _ui) __EACH_BLOCK(__BLOCKS, ushort, ushort, _us)
__BLOCKS(ushort16, 16, ushort, _us)

#define __BROADCAST(T) __ACROSS T intel_sub_group_broadcast(T, uint);
__EACH_WIDTH(__BROADCAST, short) __EACH_WIDTH(__BROADCAST, ushort)
#define __SCANS(op, T)                                                                                       \
    __ACROSS T intel_sub_group_reduce_##op(T);                                                               \
    __ACROSS T intel_sub_group_scan_inclusive_##op(T);                                                       \
    __ACROSS T intel_sub_group_scan_exclusive_##op(T);
__SCANS(add, short) __SCANS(min, short) __SCANS(max, short) __SCANS(add, ushort) __SCANS(min, ushort) __SCANS(max, ushort)

#undef __ACROSS
#undef __EACH_BLOCK
#undef __EACH_WIDTH
#undef __SHUFFLES
#undef __EACH_ACCESS
#undef __IMAGE_READ
#undef __IMAGE_WRITE
#undef __BLOCKS
#undef __BROADCAST
#undef __SCANS
#endif
