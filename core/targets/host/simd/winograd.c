// Each transform is a small one of a line, applied down the columns and then along the rows. They
// only add and halve, so small integers stay exact. A lane is one filter or one patch.
#include "targets/host/simd/winograd.h"

#include "ponte/kernel/vector.h"

enum { SIDE = 4 };

typedef struct line {
    pn_vf32 at[SIDE];
} line;

typedef line line_transform(line x);

PN_INLINE line of_filter(line g) {
    pn_vf32 ends = g.at[0] + g.at[2];
    return (line){{g.at[0], (ends + g.at[1]) * 0.5F, (ends - g.at[1]) * 0.5F, g.at[2]}};
}

PN_INLINE line of_patch(line d) {
    return (line){{d.at[0] - d.at[2], d.at[1] + d.at[2], d.at[2] - d.at[1], d.at[1] - d.at[3]}};
}

PN_INLINE line of_products(line m) {
    return (line){{m.at[0] + m.at[1] + m.at[2], m.at[1] - m.at[2] - m.at[3]}};
}

// From a square of `side` to one of `result_side`.
PN_INLINE void transform_square(line_transform *transform, line *rows, int result_side,
                                const float *from, int64_t stride, int side) {
    line columns[SIDE] = {0};
#pragma GCC unroll 4
    for (int x = 0; x < side; x++) {
#pragma GCC unroll 4
        for (int y = 0; y < side; y++)
            columns[x].at[y] = pn_load_f32(from + (y * side + x) * stride);
        columns[x] = transform(columns[x]);
    }
#pragma GCC unroll 4
    for (int y = 0; y < result_side; y++)
        rows[y] = transform(
            (line){{columns[0].at[y], columns[1].at[y], columns[2].at[y], columns[3].at[y]}});
}

PN_INLINE void to_points(line_transform *transform, int side, float *to, int64_t to_stride,
                         const float *from, int64_t from_stride, int64_t count) {
    for (int64_t j = 0; j < count; j += PN_LANES_F32) {
        line rows[SIDE];
        transform_square(transform, rows, SIDE, from + j, from_stride, side);
#pragma GCC unroll 16
        for (int point = 0; point < PN_WINOGRAD_POINTS; point++)
            pn_store_f32(to + point * to_stride + j, rows[point / SIDE].at[point % SIDE]);
    }
}

static void filters(float *to, int64_t to_stride, const float *from, int64_t from_stride,
                    int64_t count) {
    to_points(of_filter, 3, to, to_stride, from, from_stride, count);
}

static void patches(float *to, int64_t to_stride, const float *from, int64_t from_stride,
                    int64_t count) {
    to_points(of_patch, SIDE, to, to_stride, from, from_stride, count);
}

// The lanes that interleave half of two vectors, from lane i on.
#define ZIP_2(i) i, (i) + PN_LANES_F32, (i) + 1, (i) + 1 + PN_LANES_F32
#define ZIP_4(i) ZIP_2(i), ZIP_2((i) + 2)
#if PN_VECTOR_BYTES == 64
#define ZIP(i) ZIP_4(i), ZIP_4((i) + 4)
#elif PN_VECTOR_BYTES == 32
#define ZIP ZIP_4
#else
#define ZIP ZIP_2
#endif

static bool outputs(float *to, int64_t to_stride, const float *from, int64_t from_stride,
                    int64_t count) {
    pn_vf32 poison = {0}; // zero times a finite number is zero
    for (int64_t j = 0; j < count; j += PN_LANES_F32) {
        line rows[2];
        transform_square(of_products, rows, 2, from + j, from_stride, SIDE);
        for (int y = 0; y < 2; y++) {
            pn_vf32 even = rows[y].at[0], odd = rows[y].at[1];
            float *at = to + y * to_stride + 2 * j;
            pn_store_f32(at, __builtin_shufflevector(even, odd, ZIP(0)));
            pn_store_f32(at + PN_LANES_F32,
                         __builtin_shufflevector(even, odd, ZIP(PN_LANES_F32 / 2)));
            poison += even * 0 + odd * 0;
        }
    }
    return !pn_any_bits((pn_vbits)(poison != 0));
}

const pn_winograd_loops PN_ISA_TABLE(pn_winograd_loops) = {filters, patches, outputs};
