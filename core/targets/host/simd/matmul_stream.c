// Products of very few rows, where the time goes to reading b. Both loops take a small band of b
// in its own dtype, use it for every row of `a` while it is in the first-level cache, and prefetch
// the next band meanwhile.
#include "base/integer.h"
#include "targets/host/simd/matmul.h"
#include "targets/host/simd/reals.h"

enum { COLUMN_BAND = 4, ROW_BAND = 8 };

// The first `count` lanes, then zeros.
__attribute__((noinline)) static pn_reals load_partial(const void *from, int64_t count,
                                                       pn_dtype dtype) {
    pn_reals buffer = {0};
    memcpy(&buffer, from, (size_t)(count * pn_stored_size(dtype)));
    return pn_load_reals(&buffer, dtype);
}

PN_INLINE void store_or_add_total(void *to, pn_reals x, bool adds, pn_dtype dtype) {
    union {
        pn_reals vector;
        float f32[PN_LANES_F32];
        double f64[PN_LANES_F64];
    } lanes = {x};
#pragma GCC unroll 4
    for (int half = (int)pn_lanes(dtype) / 2; half > 0; half /= 2)
#pragma GCC unroll 8
        for (int i = 0; i < half; i++) {
            if (dtype == PN_F64)
                lanes.f64[i] += lanes.f64[i + half];
            else
                lanes.f32[i] += lanes.f32[i + half];
        }
    pn_store_or_add_real(to, &lanes, adds, dtype);
}

// c[0, count) from one row of `a` and `count` columns of b, which are `stride` bytes apart.
PN_INLINE void dot_band(char *c, const char *a, const char *b, int64_t stride, int64_t ahead,
                        const pn_matmul *p, int count, pn_dtype dtype) {
    int64_t size = pn_stored_size(dtype), wide = pn_widened_size(dtype), lanes = pn_lanes(dtype);
    pn_reals sums[COLUMN_BAND][2] = {0};
    int64_t k = 0;
    for (; k + 2 * lanes <= p->depth; k += 2 * lanes)
#pragma GCC unroll 4
        for (int j = 0; j < count; j++) {
            const char *column = b + j * stride + k * size;
            __builtin_prefetch(column + ahead);
#pragma GCC unroll 2
            for (int v = 0; v < 2; v++) {
                pn_reals x = pn_load_reals(a + (k + v * lanes) * wide, pn_widened(dtype));
                pn_reals y = pn_load_reals(column + v * lanes * size, dtype);
                sums[j][v] = pn_fma_reals(x, y, sums[j][v], dtype);
            }
        }
#pragma GCC unroll 4
    for (int j = 0; j < count; j++) {
        pn_reals sum = pn_add_reals(sums[j][0], sums[j][1], dtype);
        for (int64_t rest = k; rest < p->depth; rest += lanes) {
            int64_t some = pn_least(lanes, p->depth - rest);
            sum = pn_fma_reals(load_partial(a + rest * wide, some, pn_widened(dtype)),
                               load_partial(b + j * stride + rest * size, some, dtype), sum, dtype);
        }
        store_or_add_total(c + j * wide, sum, p->accumulates, dtype);
    }
}

PN_INLINE void dot_columns_as(const pn_matmul *p, pn_dtype dtype) {
    int64_t wide = pn_widened_size(dtype), stride = p->b.column_stride * pn_stored_size(dtype);
    for (int64_t j = 0, count; j < p->columns; j += count) {
        count = p->columns - j >= COLUMN_BAND ? COLUMN_BAND : 1;
        const char *b = (const char *)p->b.data + j * stride;
        int64_t ahead = pn_least(COLUMN_BAND, p->columns - j - count) * stride;
        for (int64_t i = 0; i < p->rows; i++) {
            const char *a = (const char *)p->a.data + i * p->a.row_stride * wide;
            char *c = (char *)p->c.data + (i * p->c.row_stride + j) * wide;
            if (count == COLUMN_BAND)
                dot_band(c, a, b, stride, ahead, p, COLUMN_BAND, dtype);
            else
                dot_band(c, a, b, stride, ahead, p, 1, dtype);
        }
    }
}

// One row of c from `count` elements of `a` and as many rows of b, `stride` bytes apart.
PN_INLINE void sum_band(char *c, const char *a, const char *b, int64_t stride, int64_t ahead,
                        int64_t columns, int count, pn_dtype dtype) {
    int64_t size = pn_stored_size(dtype), wide = pn_widened_size(dtype), lanes = pn_lanes(dtype);
    pn_reals x[ROW_BAND];
#pragma GCC unroll 8
    for (int k = 0; k < count; k++)
        x[k] = pn_broadcast_real(a + k * wide, dtype);
    int64_t j = 0;
    for (; j + 2 * lanes <= columns; j += 2 * lanes)
#pragma GCC unroll 2
        for (int v = 0; v < 2; v++) {
            pn_reals sum = {0};
#pragma GCC unroll 8
            for (int k = 0; k < count; k++) {
                const char *at = b + k * stride + (j + v * lanes) * size;
                if (v == 0) __builtin_prefetch(at + ahead);
                sum = pn_fma_reals(x[k], pn_load_reals(at, dtype), sum, dtype);
            }
            char *to = c + (j + v * lanes) * wide;
            pn_store_reals(to, pn_add_reals(pn_load_reals(to, pn_widened(dtype)), sum, dtype));
        }
    for (; j < columns; j += lanes) {
        int64_t some = pn_least(lanes, columns - j);
        pn_reals sum = {0};
        for (int k = 0; k < count; k++)
            sum = pn_fma_reals(pn_broadcast_real(a + k * wide, dtype),
                               load_partial(b + k * stride + j * size, some, dtype), sum, dtype);
        sum = pn_add_reals(load_partial(c + j * wide, some, pn_widened(dtype)), sum, dtype);
        memcpy(c + j * wide, &sum, (size_t)(some * wide));
    }
}

PN_INLINE void sum_rows_as(const pn_matmul *p, pn_dtype dtype) {
    int64_t wide = pn_widened_size(dtype), stride = p->b.row_stride * pn_stored_size(dtype);
    for (int64_t i = 0; i < p->rows && !p->accumulates; i++)
        memset((char *)p->c.data + i * p->c.row_stride * wide, 0, (size_t)(p->columns * wide));
    for (int64_t k = 0, count; k < p->depth; k += count) {
        count = p->depth - k >= ROW_BAND ? ROW_BAND : 1;
        const char *b = (const char *)p->b.data + k * stride;
        int64_t ahead = pn_least(ROW_BAND, p->depth - k - count) * stride;
        for (int64_t i = 0; i < p->rows; i++) {
            const char *a = (const char *)p->a.data + (i * p->a.row_stride + k) * wide;
            char *c = (char *)p->c.data + i * p->c.row_stride * wide;
            if (count == ROW_BAND)
                sum_band(c, a, b, stride, ahead, p->columns, ROW_BAND, dtype);
            else
                sum_band(c, a, b, stride, ahead, p->columns, 1, dtype);
        }
    }
}

static void dot_columns(const pn_matmul *p) { PN_WITH_REAL_DTYPE(p->b.dtype, dot_columns_as, p) }

static void sum_rows(const pn_matmul *p) { PN_WITH_REAL_DTYPE(p->b.dtype, sum_rows_as, p) }

const pn_stream_loops PN_ISA_TABLE(pn_stream_loops) = {dot_columns, sum_rows};
