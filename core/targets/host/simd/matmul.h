// The single-threaded pieces of a matrix product, for use inside a task. The right factor is packed
// into panels a few vectors wide; the left is read where it lies, one broadcast element at a time.
// kernels/matmul.h builds products of any size from these.
//
// The tables are static, and the loops only borrow memory, at any alignment. They read f32, bf16,
// f16 or f64, and write its math dtype. Those that pack or stream also read i8, as f32.
#ifndef PN_HOST_SIMD_MATMUL_H
#define PN_HOST_SIMD_MATMUL_H

#include "base/dtype.h"
#include "targets/host/isa.h"

// Strides count elements, and may be zero.
typedef struct pn_matrix {
    void *data;
    pn_dtype dtype;
    int64_t row_stride, column_stride;
} pn_matrix;

static inline pn_matrix pn_row_major(void *data, pn_dtype dtype, int64_t row_stride) {
    return (pn_matrix){data, dtype, row_stride, 1};
}

static inline pn_matrix pn_transposed(pn_matrix x) {
    return (pn_matrix){x.data, x.dtype, x.column_stride, x.row_stride};
}

// The part of x that starts at [row, column].
static inline pn_matrix pn_matrix_from(pn_matrix x, int64_t row, int64_t column) {
    int64_t offset = row * x.row_stride + column * x.column_stride;
    x.data = (char *)x.data + offset * pn_dtype_size(x.dtype);
    return x;
}

// The step and the least weight of a group of four-bit codes, as bfloat16, the step first.
typedef uint32_t pn_range __attribute__((aligned(2)));

// c[rows, columns] = a[rows, depth] b[depth, columns], or += if it accumulates. No size is zero.
// c has a column stride of 1, and overlaps neither factor.
typedef struct pn_matmul {
    int64_t rows, depth, columns;
    pn_matrix a, b, c;
    bool accumulates;
    int64_t later_columns; // of b, beyond these: they may be prefetched
    // Only for `dot_columns`: unless zero, it also computes as many columns again at each further
    // multiple of this, to PN_STREAMS in all.
    int64_t stream_gap;
    // Unless NULL, b is the transposed codes of a PN_INT4_DOT, with a byte for two steps of depth.
    const pn_range *ranges;
    int64_t group;
} pn_matmul;

static inline int64_t pn_groups_in_column(const pn_matmul *p) {
    return 2 * p->b.column_stride >> __builtin_ctzll((uint64_t)p->group);
}

// The part that starts at [row, k] of `a` and [k, column] of b. Where b has groups, the part must
// start with one or lie within one.
static inline pn_matmul pn_matmul_from(const pn_matmul *p, int64_t row, int64_t k, int64_t column) {
    pn_matmul part = *p;
    part.rows -= row;
    part.depth -= k;
    part.columns -= column;
    part.a = pn_matrix_from(p->a, row, k);
    part.b = pn_matrix_from(p->b, p->ranges ? k / 2 : k, column);
    part.c = pn_matrix_from(p->c, row, column);
    if (p->ranges) part.ranges += column * pn_groups_in_column(p) + k / p->group;
    return part;
}

// Memory that is wanted next: `runs` runs of `run_bytes` each. It is only ever prefetched.
typedef struct pn_upcoming {
    const char *data;
    int64_t runs, run_bytes, stride_bytes;
} pn_upcoming;

// A register tile is PN_TILE_ROWS rows of one panel.
enum { PN_TILE_ROWS = 6, PN_MAX_PANEL_BYTES = 256 };

typedef struct pn_pack_loops {
    // Widens from[rows, columns] into rows that are `to_stride` elements apart.
    void (*copy)(void *to, int64_t to_stride, pn_matrix from, int64_t rows, int64_t columns);
    // Widens b[depth, columns] into panels[ceil(columns / width)][depth][width], where a row of
    // `width` elements has panel_bytes. Zeros fill the last panel.
    void (*pack)(void *panels, pn_matrix b, int64_t depth, int64_t columns);
    // One such panel of bfloat16, unwidened: each of its rows holds two rows of b, interleaved.
    // Zeros follow an odd depth.
    void (*pack_pairs)(void *panel, pn_matrix b, int64_t depth, int64_t columns);
    // Makes a panel of pairs from one of f32, rounding to bfloat16 or else to int16.
    void (*pair_up)(void *panel, const void *floats, int64_t depth, bool makes_integers);
} pn_pack_loops;

// These take factors in c's dtype, `a` with any strides. Each element is summed from zero in order
// of depth, and then stored or added, so its bits do not depend on where in c it falls. They are
// fastest when b fits the second-level cache. `upcoming` may be NULL.
typedef struct pn_tile_loops {
    int64_t panel_bytes;
    // b.data is what `pack` made, of the same depth.
    void (*multiply_packed)(const pn_matmul *product, const pn_upcoming *upcoming);
    // b has a column stride of 1, and a whole number of panels.
    void (*multiply_in_place)(const pn_matmul *product, const pn_upcoming *upcoming);
    // For factors of int16, or with PN_ISA_AVX512_BF16 of bfloat16, whose subnormals count as zero.
    // The depth is even, the rows of `a` are dense, and b.data is panels of pairs.
    void (*multiply_pairs)(const pn_matmul *product, const pn_upcoming *upcoming);
} pn_tile_loops;

enum { PN_SUMS_BYTES = 16 << 10, PN_STREAMS = 4 };

// For very few rows: these read b once, in its own dtype. `a` has c's dtype and a column stride
// of 1. An element's bits do not depend on where in c it falls, but a lone row is summed in an
// order of its own.
typedef struct pn_stream_loops {
    // b has a row stride of 1. This one also takes `a` of int16 with b of int8, for c of int32.
    void (*dot_columns)(const pn_matmul *product);
    // b has a column stride of 1, and c, rounded up to whole panels, has at most PN_SUMS_BYTES.
    void (*sum_rows)(const pn_matmul *product);
} pn_stream_loops;

// Products of one shape, whose matrices are so many elements apart.
typedef struct pn_batch {
    int64_t count, a_stride, b_stride, c_stride;
} pn_batch;

typedef struct pn_plain_loops {
    // By the dtype of all three matrices: f32, f64, i32 or i64. They do not accumulate.
    void (*multiply[PN_DTYPE_COUNT])(const pn_matmul *first, pn_batch batch);
} pn_plain_loops;

typedef struct pn_distance_loops {
    // As `multiply_packed` on one panel of f32, but it sums the squares of differences, or else
    // their magnitudes.
    void (*sum_differences)(const pn_matmul *pairs, bool is_absolute);
} pn_distance_loops;

PN_ISA_DECLARE(pn_distance_loops, pn_distance_loops);
PN_ISA_DECLARE(pn_plain_loops, pn_plain_loops);
PN_ISA_DECLARE(pn_pack_loops, pn_pack_loops);
PN_ISA_DECLARE(pn_tile_loops, pn_tile_loops);
PN_ISA_DECLARE(pn_stream_loops, pn_stream_loops);

#endif
