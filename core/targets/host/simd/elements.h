// The loops that index or scan single elements. The table is static, and the loops only borrow
// memory. An index out of range is clamped.
#ifndef PN_HOST_SIMD_ELEMENTS_H
#define PN_HOST_SIMD_ELEMENTS_H

#include "targets/host/simd/loops.h"

// `out` may be the indices themselves.
typedef void pn_gather_loop(void *out, const void *table, int64_t size, const int64_t *indices,
                            int64_t count);
// Takes the updates in order.
typedef void pn_scatter_loop(void *table, int64_t size, const int64_t *indices, const void *updates,
                             int64_t count);
// Carries floats as f64.
typedef void pn_scan_loop(void *out, const void *x, int64_t rows, int64_t length);

typedef struct pn_element_loops {
    pn_gather_loop *gather[9];   // by the element size in bytes
    pn_scatter_loop *replace[9]; // likewise
    pn_scatter_loop *fold_in[PN_FOLD_COUNT][PN_DTYPE_COUNT];
    pn_scan_loop *scan[PN_FOLD_COUNT][PN_DTYPE_COUNT];
} pn_element_loops;

PN_ISA_DECLARE(pn_element_loops, pn_element_loops);

#endif
