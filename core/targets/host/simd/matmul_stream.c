// Products of very few rows, where the time goes to reading b. Both loops read it once, in its own
// dtype, and use each piece for every row of `a` while it is at hand. They take b a band at a time,
// with one line from each quarter of it: that makes four long sequential streams, which memory
// serves much faster than it does four neighbouring lines.
#include "base/integer.h"
#include "targets/host/simd/matmul.h"
#include "targets/host/simd/reals.h"

enum { BAND = PN_STREAMS, TILE_ROWS = 3 * PN_VECTOR_REGISTERS / 16, AHEAD_BYTES = 1024 };

// The first `count` lanes, then zeros.
__attribute__((noinline)) static pn_reals load_partial(const void *from, int64_t count,
                                                       pn_dtype dtype) {
    pn_reals buffer = {0};
    memcpy(&buffer, from, (size_t)(count * pn_stored_size(dtype)));
    return pn_load_reals(&buffer, dtype);
}

__attribute__((noinline)) static pn_reals add_rest(pn_reals sum, const char *a, const char *b,
                                                   int64_t k, int64_t depth, pn_dtype dtype) {
    for (; k < depth; k += pn_lanes(dtype)) {
        int64_t some = pn_least(pn_lanes(dtype), depth - k);
        sum = pn_fma_reals(load_partial(a + k * pn_widened_size(dtype), some, pn_widened(dtype)),
                           load_partial(b + k * pn_stored_size(dtype), some, dtype), sum, dtype);
    }
    return sum;
}

// `sum` has the terms before k.
PN_INLINE void finish_dot(void *c, pn_reals sum, const char *a, const char *b, int64_t k,
                          const pn_matmul *p, pn_dtype dtype) {
    if (k < p->depth) sum = add_rest(sum, a, b, k, p->depth, dtype);
    sum = pn_sum_of_lanes(sum, dtype);
    pn_store_or_add_real(c, &sum, p->accumulates, dtype);
}

// `count` elements of c, `gap` columns apart, from one row of `a`.
PN_INLINE void dot_band(char *c, const char *a, const char *b, int64_t gap, const pn_matmul *p,
                        int count, pn_dtype dtype) {
    int64_t size = pn_stored_size(dtype), wide = pn_widened_size(dtype), lanes = pn_lanes(dtype);
    int64_t stride = gap * p->b.column_stride * size;
    pn_reals sums[BAND][2] = {0};
    int64_t k = 0;
    for (; k + 2 * lanes <= p->depth; k += 2 * lanes) {
#pragma GCC unroll 4
        for (int j = 0; j < count; j++) {
            const char *column = b + j * stride + k * size;
            for (int at = 0; at < 2 * lanes * size; at += PN_CACHE_LINE)
                __builtin_prefetch(column + AHEAD_BYTES + at);
#pragma GCC unroll 2
            for (int v = 0; v < 2; v++) {
                pn_reals x = pn_load_reals(a + (k + v * lanes) * wide, pn_widened(dtype));
                pn_reals y = pn_load_reals(column + v * lanes * size, dtype);
                sums[j][v] = pn_fma_reals(x, y, sums[j][v], dtype);
            }
        }
    }
#pragma GCC unroll 4
    for (int j = 0; j < count; j++)
        finish_dot(c + j * gap * wide, pn_add_reals(sums[j][0], sums[j][1], dtype), a,
                   b + j * stride, k, p, dtype);
}

// The same for `rows` rows of `a`, which share each load of b. The band's rows are taken in
// `passes`, and each pass prefetches its share of the next band.
PN_INLINE void dot_tile(char *c, const char *a, const char *b, int64_t gap, const pn_matmul *p,
                        int64_t pass, int64_t passes, int rows, int count, pn_dtype dtype) {
    int64_t size = pn_stored_size(dtype), wide = pn_widened_size(dtype), lanes = pn_lanes(dtype);
    int64_t stride = gap * p->b.column_stride * size, a_stride = p->a.row_stride * wide;
    int64_t pace = (2 * lanes * size + passes - 1) / passes;
    const char *ahead = b + p->b.column_stride * size + pass * pace * (p->depth / (2 * lanes));
    pn_reals sums[TILE_ROWS][BAND] = {0};
    int64_t k = 0;
    for (; k + 2 * lanes <= p->depth; ahead += pace) {
#pragma GCC unroll 4
        for (int j = 0; j < count; j++)
            __builtin_prefetch(ahead + j * stride, 0, 2);
#pragma GCC unroll 2
        for (int v = 0; v < 2; v++, k += lanes) {
            pn_reals x[TILE_ROWS];
#pragma GCC unroll 6
            for (int i = 0; i < rows; i++)
                x[i] = pn_load_reals(a + i * a_stride + k * wide, pn_widened(dtype));
#pragma GCC unroll 4
            for (int j = 0; j < count; j++) {
                pn_reals y = pn_load_reals(b + j * stride + k * size, dtype);
                PN_PIN(y);
#pragma GCC unroll 6
                for (int i = 0; i < rows; i++)
                    sums[i][j] = pn_fma_reals(x[i], y, sums[i][j], dtype);
            }
        }
    }
#pragma GCC unroll 6
    for (int i = 0; i < rows; i++)
#pragma GCC unroll 4
        for (int j = 0; j < count; j++)
            finish_dot(c + (i * p->c.row_stride + j * gap) * wide, sums[i][j], a + i * a_stride,
                       b + j * stride, k, p, dtype);
}

PN_INLINE void dot_rows(char *c, const char *b, int64_t gap, const pn_matmul *p, int count,
                        pn_dtype dtype) {
    int64_t wide = pn_widened_size(dtype), passes = pn_divide_up(p->rows, TILE_ROWS);
    for (int64_t i = 0, pass = 0, rows; i < p->rows; i += rows, pass++) {
        int64_t left = p->rows - i;
        const char *a = (const char *)p->a.data + i * p->a.row_stride * wide;
        char *to = c + i * p->c.row_stride * wide;
        rows = count == BAND && left >= TILE_ROWS ? TILE_ROWS : count == BAND && left >= 2 ? 2 : 1;
        if (rows == TILE_ROWS)
            dot_tile(to, a, b, gap, p, pass, passes, TILE_ROWS, count, dtype);
        else if (rows == 2)
            dot_tile(to, a, b, gap, p, pass, passes, 2, count, dtype);
        else
            dot_tile(to, a, b, gap, p, pass, passes, 1, count, dtype);
    }
}

PN_INLINE void dot_columns_as(const pn_matmul *product, pn_dtype dtype) {
    const pn_matmul p = *product; // a copy, which no store can be thought to change
    int64_t wide = pn_widened_size(dtype), stride = p.b.column_stride * pn_stored_size(dtype);
    int64_t gap = p.stream_gap ? p.stream_gap : p.columns / BAND;
    int64_t bands = p.stream_gap ? p.columns : gap + p.columns % BAND;
    for (int64_t band = 0; band < bands; band++) {
        int64_t j = band < gap ? band : band + (BAND - 1) * gap;
        const char *b = (const char *)p.b.data + j * stride;
        char *c = (char *)p.c.data + j * wide;
        if (p.rows == 1 && band < gap)
            dot_band(c, p.a.data, b, gap, &p, BAND, dtype);
        else if (p.rows == 1)
            dot_band(c, p.a.data, b, gap, &p, 1, dtype);
        else if (band < gap)
            dot_rows(c, b, gap, &p, BAND, dtype);
        else
            dot_rows(c, b, gap, &p, 1, dtype);
    }
}

// Adds `count` rows of b, `gap` rows apart and weighted by `a`, to two vectors of each row of sums.
// Only the first `some` columns exist.
PN_INLINE void sum_vectors(pn_reals *sums, const char *a, const char *b, int64_t gap,
                           const pn_matmul *p, int count, int64_t some, pn_dtype dtype) {
    int64_t size = pn_stored_size(dtype), wide = pn_widened_size(dtype), lanes = pn_lanes(dtype);
    pn_reals y[BAND][2] = {0};
#pragma GCC unroll 4
    for (int k = 0; k < count; k++) {
        for (int v = 0; v < 2 && v * lanes < some; v++) {
            const char *from = b + (k * gap * p->b.row_stride + v * lanes) * size;
            int64_t left = some - v * lanes;
            __builtin_prefetch(from + AHEAD_BYTES);
            y[k][v] = left < lanes ? load_partial(from, left, dtype) : pn_load_reals(from, dtype);
        }
    }
    for (int64_t i = 0; i < p->rows; i++, sums += 2) {
        pn_reals first = sums[0], second = sums[1];
#pragma GCC unroll 4
        for (int k = 0; k < count; k++) {
            pn_reals x = pn_broadcast_real(a + (i * p->a.row_stride + k * gap) * wide, dtype);
            first = pn_fma_reals(x, y[k][0], first, dtype);
            second = pn_fma_reals(x, y[k][1], second, dtype);
        }
        sums[0] = first;
        sums[1] = second;
    }
}

PN_INLINE void sum_band(pn_reals *sums, const pn_matmul *p, int64_t k, int64_t gap, int count,
                        pn_dtype dtype) {
    int64_t size = pn_stored_size(dtype), width = 2 * pn_lanes(dtype);
    const char *a = (const char *)p->a.data + k * pn_widened_size(dtype);
    const char *b = (const char *)p->b.data + k * p->b.row_stride * size;
    int64_t j = 0;
    for (; j + width <= p->columns; j += width, sums += 2 * p->rows)
        sum_vectors(sums, a, b + j * size, gap, p, count, width, dtype);
    if (j < p->columns) sum_vectors(sums, a, b + j * size, gap, p, count, p->columns - j, dtype);
}

// The sums are sums[pair of vectors][row][2]. They are rewritten all the time, so they are kept
// together, and away from the cache lines of c that another thread may be writing.
PN_INLINE void sum_rows_as(const pn_matmul *product, pn_dtype dtype) {
    const pn_matmul p = *product; // a copy, which no store can be thought to change
    int64_t wide = pn_widened_size(dtype), width = 2 * pn_lanes(dtype), gap = p.depth / BAND;
    pn_reals sums[PN_SUMS_BYTES / PN_VECTOR_BYTES];
    memset(sums, 0, (size_t)(p.rows * pn_round_up(p.columns, width) * wide));
    for (int64_t k = 0; k < gap; k++)
        sum_band(sums, &p, k, gap, BAND, dtype);
    for (int64_t k = BAND * gap; k < p.depth; k++)
        sum_band(sums, &p, k, gap, 1, dtype);

    const char *from = (const char *)sums;
    for (int64_t j = 0; j < p.columns; j += width)
        for (int64_t i = 0; i < p.rows; i++, from += width * wide) {
            char *to = (char *)p.c.data + (i * p.c.row_stride + j) * wide;
            for (int64_t lane = 0; lane < pn_least(width, p.columns - j); lane++)
                pn_store_or_add_real(to + lane * wide, from + lane * wide, p.accumulates, dtype);
        }
}

// Integers are exact in any order, so this one needs no bands.
static void dot_bytes(const pn_matmul *p) {
    enum { STEP = PN_VECTOR_BYTES / 2 };
    for (int64_t j = 0; j < p->columns; j++)
        for (int64_t i = 0; i < p->rows; i++) {
            const int16_t *a = pn_matrix_from(p->a, i, 0).data;
            const int8_t *b = pn_matrix_from(p->b, 0, j).data;
            pn_vu32 sums = {0};
            int64_t k = 0;
            for (; k + STEP <= p->depth; k += STEP) {
                __builtin_prefetch(b + k + AHEAD_BYTES);
                sums += pn_dot_pairs((pn_vbits)pn_load_u16(a + k),
                                     pn_widen_signed(pn_load_low(b + k, STEP), 1, 2));
            }
            uint32_t *c = pn_matrix_from(p->c, i, j).data, total = p->accumulates ? *c : 0;
            for (; k < p->depth; k++)
                total += (uint32_t)(a[k] * b[k]);
            for (int lane = 0; lane < PN_LANES_F32; lane++)
                total += sums[lane];
            *c = total;
        }
}

static void dot_reals(const pn_matmul *p) { PN_WITH_REAL_DTYPE(p->b.dtype, dot_columns_as, p) }

static void dot_columns(const pn_matmul *p) { (p->c.dtype == PN_I32 ? dot_bytes : dot_reals)(p); }

static void sum_rows(const pn_matmul *p) { PN_WITH_REAL_DTYPE(p->b.dtype, sum_rows_as, p) }

const pn_stream_loops PN_ISA_TABLE(pn_stream_loops) = {dot_columns, sum_rows};
