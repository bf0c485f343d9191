// The loops of PN_REDUCE. A row is folded into several vectors at once, to hide the latency of each
// step, and their lanes are then folded pairwise. Sums and products widen every element first;
// extremes lose nothing in the narrow type, and widen only a row's result.
#include "base/dtype.h"
#include "base/integer.h"
#include "targets/host/simd/elementwise.h"

enum { CHAINS = 4, ROWS_AT_ONCE = 8, AHEAD_BYTES = 2048 };

PN_INLINE int size_of(pn_dtype dtype) { return (int)pn_dtype_size(dtype); }
PN_INLINE pn_dtype accumulator_of(pn_dtype dtype) { return pn_is_float(dtype) ? PN_F64 : PN_I64; }

// Sums and products are of accumulators only. Bools are 0 or 1.
PN_INLINE pn_vbits combine(pn_fold fold, pn_dtype dtype, pn_vbits a, pn_vbits b) {
    if (fold == PN_FOLD_SUM)
        return dtype == PN_F64 ? (pn_vbits)((pn_vf64)a + (pn_vf64)b)
                               : (pn_vbits)((pn_vu64)a + (pn_vu64)b);
    if (fold == PN_FOLD_PRODUCT)
        return dtype == PN_F64 ? (pn_vbits)((pn_vf64)a * (pn_vf64)b)
                               : (pn_vbits)((pn_vu64)a * (pn_vu64)b);
#define EXTREME(t)                                                                                 \
    (pn_vbits)(fold == PN_FOLD_MAX ? pn_max_##t((pn_v##t)a, (pn_v##t)b)                            \
                                   : pn_min_##t((pn_v##t)a, (pn_v##t)b))
    switch (dtype) {
    case PN_F32: return EXTREME(f32);
    case PN_F64: return EXTREME(f64);
    case PN_I32: return EXTREME(i32);
    case PN_I64: return EXTREME(i64);
    default: return fold == PN_FOLD_MAX ? a | b : a & b;
    }
}

PN_INLINE pn_vbits promote(pn_vbits x, pn_dtype from, pn_dtype to) {
    if (from == PN_BOOL) return pn_widen((pn_vbits)pn_truth(x), 1, size_of(to));
    if (from == to) return x;
    return from == PN_F32 ? (pn_vbits)pn_widen_f32(x) : pn_widen_signed(x, 4, 8);
}

PN_INLINE pn_vbits load(const char *x, pn_dtype from, pn_dtype to) {
    return promote(pn_load_low(x, PN_VECTOR_BYTES / size_of(to) * size_of(from)), from, to);
}

// Fewer elements than a vector holds, followed by lanes that change no result.
PN_INLINE pn_vbits load_padded(pn_fold fold, const char *x, int64_t count, pn_dtype from,
                               pn_dtype to) {
    pn_vbits some = promote(pn_load_some(x, count, size_of(from)), from, to), padding;
    if (fold == PN_FOLD_SUM)
        padding = to == PN_F64 ? (pn_vbits)pn_splat_f64(-0.0) : (pn_vbits){0};
    else if (fold == PN_FOLD_PRODUCT)
        padding = to == PN_F64 ? (pn_vbits)pn_splat_f64(1) : (pn_vbits)pn_splat_i64(1);
    else
        padding = promote(pn_load_repeated(x, size_of(from)), from, to);
    return pn_select(pn_first_bytes(count * size_of(to)), some, padding);
}

// The result is in the first lane. The row is not empty.
PN_INLINE pn_vbits fold_row(pn_fold fold, const char *x, int64_t length, pn_dtype from,
                            pn_dtype to) {
    const int64_t lanes = PN_VECTOR_BYTES / size_of(to), step = lanes * size_of(from);
    int64_t tail = length & (lanes - 1);
    const char *end = x + (length - tail) * size_of(from);
    pn_vbits total;
    if (tail > 0) {
        total = load_padded(fold, end, tail, from, to);
    } else {
        end -= step;
        total = load(end, from, to);
    }
    if (end - x >= CHAINS * step) {
        pn_vbits chains[CHAINS];
        for (int i = 0; i < CHAINS; i++)
            chains[i] = load(x + i * step, from, to);
        for (x += CHAINS * step; end - x >= CHAINS * step; x += CHAINS * step)
            for (int i = 0; i < CHAINS; i++) {
                if (i * step % PN_CACHE_LINE == 0) __builtin_prefetch(x + i * step + AHEAD_BYTES);
                chains[i] = combine(fold, to, chains[i], load(x + i * step, from, to));
            }
        for (int i = 0; i < CHAINS; i++)
            total = combine(fold, to, total, chains[i]);
    }
    for (; x != end; x += step)
        total = combine(fold, to, total, load(x, from, to));
#pragma GCC unroll 6
    for (int level = __builtin_ctz(PN_VECTOR_BYTES) - 1; level >= 0; level--)
        if (1 << level >= size_of(to))
            total = combine(fold, to, total, pn_next_lanes(total, 1 << level));
    return total;
}

PN_INLINE void fold_rows(pn_fold fold, pn_dtype dtype, int64_t *accumulators, const char *x,
                         int64_t rows, int64_t length) {
    const pn_dtype wide = accumulator_of(dtype);
    const pn_dtype within = fold == PN_FOLD_MAX || fold == PN_FOLD_MIN ? dtype : wide;
    if (length == 0) return;
    for (int64_t row = 0; row < rows; row++, x += length * size_of(dtype)) {
        pn_vbits total = promote(fold_row(fold, x, length, dtype, within), within, wide);
        total = combine(fold, wide, pn_load_low(accumulators + row, 8), total);
        pn_store_low(accumulators + row, total, 8);
    }
}

// The extremes of some rows of a whole vector of columns, found before they are widened.
PN_INLINE void fold_narrow_extremes(pn_fold fold, pn_dtype dtype, int64_t *accumulators,
                                    const char *x, int64_t rows, int64_t step) {
    const pn_dtype wide = accumulator_of(dtype);
    pn_vbits total = load(x, dtype, dtype);
    for (int64_t row = 1; row < rows; row++)
        total = combine(fold, dtype, total, load(x + row * step, dtype, dtype));
    for (int half = 0; half < 2; half++, accumulators += PN_LANES_F64) {
        pn_vbits part =
            promote(half ? pn_next_lanes(total, PN_VECTOR_BYTES / 2) : total, dtype, wide);
        pn_store_i64(accumulators,
                     (pn_vi64)combine(fold, wide, (pn_vbits)pn_load_i64(accumulators), part));
    }
}

// Takes a few rows at a time: enough to keep an accumulator in its register for a while, and few
// enough that the processor sees each row as a stream.
PN_INLINE void fold_columns(pn_fold fold, pn_dtype dtype, int64_t *accumulators, const char *x,
                            int64_t rows, int64_t length) {
    const pn_dtype wide = accumulator_of(dtype);
    const int size = size_of(dtype);
    const bool is_narrow_extreme = size == 4 && (fold == PN_FOLD_MAX || fold == PN_FOLD_MIN);
    int64_t tail = length % PN_LANES_F64, body = length - tail, step = length * size;
    for (int64_t first = 0; first < rows; first += ROWS_AT_ONCE) {
        int64_t last = pn_least(first + ROWS_AT_ONCE, rows), column = 0;
        for (; is_narrow_extreme && column + PN_LANES_F32 <= body; column += PN_LANES_F32)
            fold_narrow_extremes(fold, dtype, accumulators + column,
                                 x + first * step + column * size, last - first, step);
        for (; column < body; column += PN_LANES_F64) {
            pn_vbits total = (pn_vbits)pn_load_i64(accumulators + column);
            for (int64_t row = first; row < last; row++)
                total =
                    combine(fold, wide, total, load(x + row * step + column * size, dtype, wide));
            pn_store_i64(accumulators + column, (pn_vi64)total);
        }
    }
    if (tail == 0) return;
    pn_vbits total = pn_load_some(accumulators + body, tail, 8);
    for (int64_t row = 0; row < rows; row++) {
        pn_vbits some = pn_load_some(x + row * step + body * size, tail, size);
        total = combine(fold, wide, total, promote(some, dtype, wide));
    }
    pn_store_some(accumulators + body, total, tail, 8);
}

#define ON_NUMBERS(X, FOLD) X(FOLD, I32) X(FOLD, I64) X(FOLD, F32) X(FOLD, F64)
#define ON_MATH(X, FOLD) ON_NUMBERS(X, FOLD) X(FOLD, BOOL)
#define LOOPS(X) ON_NUMBERS(X, SUM) ON_NUMBERS(X, PRODUCT) ON_MATH(X, MAX) ON_MATH(X, MIN)

#define DEFINE_LOOPS(FOLD, T)                                                                      \
    static void rows_##FOLD##_##T(void *accumulators, const void *x, int64_t rows,                 \
                                  int64_t length) {                                                \
        fold_rows(PN_FOLD_##FOLD, PN_##T, accumulators, x, rows, length);                          \
    }                                                                                              \
    static void columns_##FOLD##_##T(void *accumulators, const void *x, int64_t rows,              \
                                     int64_t length) {                                             \
        fold_columns(PN_FOLD_##FOLD, PN_##T, accumulators, x, rows, length);                       \
    }
LOOPS(DEFINE_LOOPS)

#define ENTRIES(FOLD, T)                                                                           \
    .rows[PN_FOLD_##FOLD][PN_##T] = rows_##FOLD##_##T,                                             \
    .columns[PN_FOLD_##FOLD][PN_##T] = columns_##FOLD##_##T,

const pn_fold_loops PN_ISA_TABLE(pn_fold_loops) = {LOOPS(ENTRIES)};
