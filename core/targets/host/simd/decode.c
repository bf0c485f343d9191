// Attention's products for a few queries. Each keeps three queries' sums in twelve registers, so a
// vector of a key or a value is loaded and widened once for all three.
#include "targets/host/simd/decode.h"

#include "base/integer.h"
#include "targets/host/simd/lanes.h"
#include "targets/host/simd/reals.h"

enum { ROWS_AT_ONCE = 3, VECTORS_AT_ONCE = 4, KEYS_AHEAD = 16 };

PN_INLINE pn_vf32 add_zipped(pn_vf32 a, pn_vf32 b, int size) {
    pn_zipped pair = pn_zip((pn_vbits)a, (pn_vbits)b, size);
    return (pn_vf32)pair.low + (pn_vf32)pair.high;
}

// The first four lanes get the sum of each vector. Summing four at once shares the shuffles.
PN_INLINE pn_vbits sum_each(const pn_vf32 x[PN_KEYS_AT_ONCE]) {
    pn_vf32 sums = add_zipped(add_zipped(x[0], x[1], 4), add_zipped(x[2], x[3], 4), 8);
    for (int bytes = PN_VECTOR_BYTES / 2; bytes >= 16; bytes /= 2)
        sums += (pn_vf32)pn_next_lanes((pn_vbits)sums, bytes);
    return (pn_vbits)sums;
}

// Past the last key, that key is taken again.
PN_INLINE void score_rows(const pn_matmul *p, const float *a, float *c, int rows, pn_dtype dtype) {
    const int64_t size = pn_stored_size(dtype), step = p->b.column_stride * size;
    const int64_t a_stride = p->a.row_stride, c_stride = p->c.row_stride;
    const int64_t depth = p->depth, columns = p->columns;
    const char *b = p->b.data;
    for (int64_t first = 0; first < columns; first += PN_KEYS_AT_ONCE) {
        pn_vf32 sums[ROWS_AT_ONCE][PN_KEYS_AT_ONCE];
        const char *keys[PN_KEYS_AT_ONCE];
        for (int j = 0; j < PN_KEYS_AT_ONCE; j++) {
            keys[j] = b + pn_least(first + j, columns - 1) * step;
            for (int r = 0; r < rows; r++)
                sums[r][j] = (pn_vf32){0};
        }
        for (int64_t i = 0; i < depth; i += PN_LANES_F32) {
#pragma GCC unroll 4
            for (int j = 0; j < PN_KEYS_AT_ONCE; j++) {
                __builtin_prefetch(keys[j] + i * size + KEYS_AHEAD * step);
                pn_vf32 key = pn_load_reals(keys[j] + i * size, dtype);
                for (int r = 0; r < rows; r++)
                    sums[r][j] = pn_fma_f32(pn_load_f32(a + r * a_stride + i), key, sums[r][j]);
            }
        }
#pragma GCC unroll 3
        for (int r = 0; r < rows; r++)
            pn_store_low(c + r * c_stride + first, sum_each(sums[r]), PN_KEYS_AT_ONCE * sizeof *c);
    }
}

PN_INLINE void sum_band(const pn_matmul *p, const float *a, float *c, int64_t column, int rows,
                        int vectors, pn_dtype dtype) {
    const int64_t size = pn_stored_size(dtype), step = p->b.row_stride * size;
    const char *b = (const char *)p->b.data + column * size;
    pn_vf32 sums[ROWS_AT_ONCE][VECTORS_AT_ONCE];
    for (int r = 0; r < rows; r++)
        for (int v = 0; v < vectors; v++)
            sums[r][v] = (pn_vf32){0};
    for (int64_t i = 0; i < p->depth; i++) {
#pragma GCC unroll 4
        for (int v = 0; v < vectors; v++) {
            const char *at = b + i * step + v * PN_LANES_F32 * size;
            if (v * PN_LANES_F32 * size % PN_CACHE_LINE == 0)
                __builtin_prefetch(at + KEYS_AHEAD * step);
            pn_vf32 value = pn_load_reals(at, dtype);
            for (int r = 0; r < rows; r++)
                sums[r][v] =
                    pn_fma_f32(pn_splat_f32(a[r * p->a.row_stride + i]), value, sums[r][v]);
        }
    }
#pragma GCC unroll 3
    for (int r = 0; r < rows; r++)
#pragma GCC unroll 4
        for (int v = 0; v < vectors; v++)
            pn_store_f32(c + r * p->c.row_stride + column + v * PN_LANES_F32, sums[r][v]);
}

PN_INLINE void sum_rows(const pn_matmul *p, const float *a, float *c, int rows, pn_dtype dtype) {
    const int64_t band = VECTORS_AT_ONCE * PN_LANES_F32;
    int64_t column = 0;
    for (; column + band <= p->columns; column += band)
        sum_band(p, a, c, column, rows, VECTORS_AT_ONCE, dtype);
    for (; column < p->columns; column += PN_LANES_F32)
        sum_band(p, a, c, column, rows, 1, dtype);
}

typedef void row_loop(const pn_matmul *p, const float *a, float *c, int rows, pn_dtype dtype);

// These two make the number of rows and the dtype constants.
PN_INLINE void over_rows(row_loop *loop, const pn_matmul *p, pn_dtype dtype) {
    for (int64_t row = 0; row < p->rows; row += ROWS_AT_ONCE) {
        const float *a = (const float *)p->a.data + row * p->a.row_stride;
        float *c = (float *)p->c.data + row * p->c.row_stride;
        switch (p->rows - row) {
        case 1: loop(p, a, c, 1, dtype); break;
        case 2: loop(p, a, c, 2, dtype); break;
        default: loop(p, a, c, ROWS_AT_ONCE, dtype); break;
        }
    }
}

PN_INLINE void over_product(row_loop *loop, const pn_matmul *p) {
    switch (p->b.dtype) {
    case PN_F16: over_rows(loop, p, PN_F16); break;
    case PN_BF16: over_rows(loop, p, PN_BF16); break;
    default: over_rows(loop, p, PN_F32); break;
    }
}

static void score_keys(const pn_matmul *p) { over_product(score_rows, p); }
static void sum_values(const pn_matmul *p) { over_product(sum_rows, p); }

const pn_decode_loops PN_ISA_TABLE(pn_decode_loops) = {PN_LANES_F32, score_keys, sum_values};
