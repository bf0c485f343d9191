// Terms that follow each other to one target are summed in registers, a few vectors at a time. Rows
// are cleared only when they are first reached, so that targets which rise are written just once.
#include "targets/host/simd/sparse_dot.h"

#include "base/integer.h"
#include "targets/host/simd/reals.h"

enum { VECTORS = 4, TERMS_AHEAD = 16, CACHED_BYTES = 1 << 20 };

PN_INLINE const char *source_of(const pn_sparse_product *p, int64_t term, int64_t column,
                                pn_dtype dtype) {
    int64_t row = pn_greatest(0, pn_least(p->sources[term], p->rows - 1));
    return (const char *)p->x.data + (row * p->x.row_stride + column) * pn_stored_size(dtype);
}

// `some` of the last vector's lanes exist.
PN_INLINE pn_reals load_vector(const char *from, int v, int vectors, int64_t some, pn_dtype dtype) {
    from += v * pn_lanes(dtype) * pn_stored_size(dtype);
    return pn_load_some_reals(from, v < vectors - 1 ? pn_lanes(dtype) : some, dtype);
}

PN_INLINE void add_terms(const pn_sparse_product *p, char *row, bool is_new, int64_t first,
                         int64_t end, int64_t column, int vectors, int64_t some, pn_dtype dtype) {
    const int64_t size = pn_widened_size(dtype),
                  bytes = vectors * pn_lanes(dtype) * pn_stored_size(dtype);
    bool is_far = p->rows * p->columns * pn_stored_size(dtype) > CACHED_BYTES;
    char *to = row + column * size;
    pn_reals sums[VECTORS];
#pragma GCC unroll 4
    for (int v = 0; v < vectors; v++)
        sums[v] = is_new ? (pn_reals){0} : load_vector(to, v, vectors, some, pn_widened(dtype));
    for (int64_t term = first; term < end; term++) {
        for (int64_t at = 0; at < bytes && is_far; at += PN_CACHE_LINE)
            __builtin_prefetch(
                source_of(p, pn_least(term + TERMS_AHEAD, p->count - 1), column, dtype) + at);
        const char *from = source_of(p, term, column, dtype);
        const void *one = dtype == PN_F64 ? (const void *)&(double){1} : &(float){1};
        pn_reals weight =
            pn_broadcast_real(p->weights ? (const char *)p->weights + term * size : one, dtype);
#pragma GCC unroll 4
        for (int v = 0; v < vectors; v++)
            sums[v] =
                pn_fma_reals(weight, load_vector(from, v, vectors, some, dtype), sums[v], dtype);
    }
#pragma GCC unroll 4
    for (int v = 0; v < vectors; v++) {
        if (v < vectors - 1 || some == pn_lanes(dtype))
            pn_store_reals(to + v * PN_VECTOR_BYTES, sums[v]);
        else
            pn_store_some(to + v * PN_VECTOR_BYTES, (pn_vbits)sums[v], some, (int)size);
    }
}

static void clear_rows(const pn_sparse_product *p, int64_t first, int64_t end) {
    int64_t bytes = p->columns * pn_dtype_size(p->sums.dtype);
    bool are_together = p->columns == p->sums.row_stride;
    for (int64_t row = first; row < end; row += are_together ? end - first : 1)
        memset(pn_matrix_from(p->sums, row, 0).data, 0,
               (size_t)(are_together ? bytes * (end - first) : bytes));
}

PN_INLINE void multiply_as(const pn_sparse_product *product, pn_dtype dtype) {
    const pn_sparse_product p = *product; // a copy, which no store can be thought to change
    const int64_t lanes = pn_lanes(dtype);
    int64_t reached = p.first_target;
    for (int64_t first = 0, end = 1; first < p.count; first = end++) {
        int64_t target = p.targets[first], column = 0;
        if (target < p.first_target || target >= p.end_target) continue;
        while (end < p.count && p.targets[end] == target)
            end++;
        bool is_new = target >= reached;
        if (target > reached) clear_rows(product, reached, target);
        if (is_new) reached = target + 1;
        char *row = (char *)p.sums.data + target * p.sums.row_stride * pn_widened_size(dtype);
        for (; column + VECTORS * lanes <= p.columns; column += VECTORS * lanes)
            add_terms(&p, row, is_new, first, end, column, VECTORS, lanes, dtype);
        for (; column < p.columns; column += lanes)
            add_terms(&p, row, is_new, first, end, column, 1, pn_least(lanes, p.columns - column),
                      dtype);
    }
    clear_rows(product, reached, p.end_target);
}

static void multiply(const pn_sparse_product *p) {
    switch (p->x.dtype) {
    case PN_F16: multiply_as(p, PN_F16); break;
    case PN_BF16: multiply_as(p, PN_BF16); break;
    case PN_F32: multiply_as(p, PN_F32); break;
    default: multiply_as(p, PN_F64); break;
    }
}

const pn_sparse_loops PN_ISA_TABLE(pn_sparse_loops) = {multiply};
