// The inner loop of PN_SPARSE_DOT. The table is static, and the loop only borrows memory.
#ifndef PN_HOST_SIMD_SPARSE_DOT_H
#define PN_HOST_SIMD_SPARSE_DOT_H

#include "targets/host/simd/matmul.h"

// Both matrices have dense rows of `columns`, and `sums` has x's math dtype.
typedef struct pn_sparse_product {
    pn_matrix x, sums;
    int64_t rows, columns;            // of x
    int64_t first_target, end_target; // only these rows of the sums are written, and all of them
    const int64_t *sources, *targets;
    const void *weights; // NULL for ones
    int64_t count;
} pn_sparse_product;

typedef struct pn_sparse_loops {
    void (*multiply)(const pn_sparse_product *product);
} pn_sparse_loops;

PN_ISA_DECLARE(pn_sparse_loops, pn_sparse_loops);

#endif
