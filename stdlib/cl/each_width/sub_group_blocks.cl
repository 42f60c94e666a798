// Intel's block reads and writes. Neighbouring work-items take neighbouring elements, and a vector's elements lie one
// sub-group apart in a buffer, and one row apart in an image.

#include "../once/texel.h"
#include "../sub_group.h"

#if WIDTH != 3

#if WIDTH == 1
#define ROWS 0
#define ELEMENT(x, row) (x)
#else
#define ROWS (((int16)(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15)).JOIN(FIRST_, WIDTH))
#define FIRST_2 s01
#define FIRST_4 s0123
#define FIRST_8 s01234567
#define FIRST_16 s0123456789abcdef
#define ELEMENT(x, row) (x)[row]
#endif

#define READ_BUFFER(row, p) (p)[LANE + (row) * FULL_SIZE]
#define WRITE_BUFFER(row, p, x) (READ_BUFFER(row, p) = ELEMENT(x, row))

// An image is taken as rows of bytes. A read beyond them gives the nearest element, and a write there is dropped.
#define BLOCKS(suffix, T)                                                                                    \
    static BUILTIN global T *element_of(Image image, int2 at, T of_type) {                                   \
        int last = image.width * image.texel_size - (int)sizeof(T);                                          \
        long row = clamp(at.y, 0, image.height - 1);                                                         \
        return (global T *)(image.data + row * image.row_pitch + max(min(at.x, last), 0));                   \
    }                                                                                                        \
    static BUILTIN T read_row(int row, Image image, int2 at, T of_type) {                                    \
        return *element_of(image, at + (int2)(LANE * sizeof(T), row), of_type);                              \
    }                                                                                                        \
    static BUILTIN int write_row(int row, Image image, int2 at, VECTOR(T) x) {                               \
        at += (int2)(LANE * sizeof(T), row);                                                                 \
        bool is_inside = at.x >= 0 & at.x + sizeof(T) <= image.width * image.texel_size & (uint)at.y < image.height; \
        if (is_inside) *element_of(image, at, (T)0) = ELEMENT(x, row);                                       \
        return 0;                                                                                            \
    }                                                                                                        \
    NAMED(suffix, T)
#define NAMED(suffix, T)                                                                                     \
    BUILTIN VECTOR(T) VECTOR(intel_sub_group_block_read##suffix)(const global T *p) { return MAP(T, READ_BUFFER, ROWS, p); } \
    BUILTIN void VECTOR(intel_sub_group_block_write##suffix)(global T *p, VECTOR(T) x) {                     \
        (void)(LANES(WRITE_BUFFER, COMMA, ROWS, p, x));                                                      \
    }                                                                                                        \
    READS(suffix, T, read_only) READS(suffix, T, read_write) WRITES(suffix, T, write_only) WRITES(suffix, T, read_write)
#define READS(suffix, T, access)                                                                             \
    BUILTIN VECTOR(T) VECTOR(intel_sub_group_block_read##suffix)(access image2d_t image, int2 at) {          \
        return MAP(T, read_row, ROWS, DESCRIBE(image), at, (T)0);                                            \
    }
#define WRITES(suffix, T, access)                                                                            \
    BUILTIN void VECTOR(intel_sub_group_block_write##suffix)(access image2d_t image, int2 at, VECTOR(T) x) { \
        (void)(LANES(write_row, COMMA, ROWS, DESCRIBE(image), at, x));                                       \
    }
BLOCKS(, uint)
NAMED(_ui, uint)
BLOCKS(_us, ushort)

#endif
