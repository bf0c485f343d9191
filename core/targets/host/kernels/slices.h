// What gather and scatter share. They see the indexed array as [outer, size, inner], and move whole
// slices of `inner` elements. Every index is clamped, so none can reach outside the array. Nothing
// here owns memory.
#ifndef PN_HOST_KERNELS_SLICES_H
#define PN_HOST_KERNELS_SLICES_H

#include "base/dtype.h"
#include "base/integer.h"
#include "targets/host/isa.h"
#include "targets/host/kernels/kernels.h"

enum { PN_SLICES_TASK_BYTES = 64 << 10, PN_SLICE_OVERHEAD_BYTES = 16 };

typedef struct pn_slicing {
    char *whole, *slices; // the indexed array, and [outer, count, inner]
    const int64_t *indices;
    int64_t outer, size, inner, count, element_bytes;
} pn_slicing;

static inline pn_slicing pn_slicing_of(const pn_array *whole, int axis, const pn_array *indices,
                                       const pn_array *slices) {
    return (pn_slicing){.whole = whole->data,
                        .slices = slices->data,
                        .indices = indices->data,
                        .outer = pn_product(whole->sizes, axis),
                        .size = whole->sizes[axis],
                        .inner = pn_product(whole->sizes + axis + 1, whole->rank - axis - 1),
                        .count = slices->sizes[axis],
                        .element_bytes = pn_dtype_size(whole->dtype)};
}

static inline int64_t pn_index_at(const pn_slicing *x, int64_t i) {
    return pn_greatest(0, pn_least(x->indices[i], x->size - 1));
}

static inline char *pn_indexed_slice(const pn_slicing *x, int64_t outer, int64_t i) {
    return x->whole + (outer * x->size + pn_index_at(x, i)) * x->inner * x->element_bytes;
}

// Rows of a large table miss the cache, and nothing else can foresee which.
static inline void pn_prefetch_later_slice(const pn_slicing *x, int64_t outer, int64_t i,
                                           int64_t offset, int64_t bytes) {
    enum { SLICES_AHEAD = 8, AHEAD_BYTES = 512 };
    const char *slice =
        pn_indexed_slice(x, outer, pn_least(i + SLICES_AHEAD, x->count - 1)) + offset;
    for (int64_t at = 0; at < pn_least(bytes, AHEAD_BYTES); at += PN_CACHE_LINE)
        __builtin_prefetch(slice + at);
}

#endif
