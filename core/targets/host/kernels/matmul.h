// A matrix product of any size, strides and floating dtype, on the calling thread: what a task of
// another kernel calls. The factors share a dtype, and c has its math dtype. Everything is
// borrowed.
//
//     pn_matmul_plan plan = pn_matmul_plan_for(&largest);
//     ... in a task that has plan.scratch_bytes to spare: pn_matmul_run(&plan, &part, scratch);
#ifndef PN_HOST_KERNELS_MATMUL_H
#define PN_HOST_KERNELS_MATMUL_H

#include "targets/host/simd/matmul.h"

typedef enum pn_matmul_method {
    PN_MATMUL_TILES,
    PN_MATMUL_TILES_OF_PAIRS, // bfloat16, where the processor multiplies it unwidened
    PN_MATMUL_DOT_COLUMNS,
    PN_MATMUL_SUM_ROWS,
} pn_matmul_method;

typedef struct pn_matmul_plan {
    // These two fix the order of summation.
    pn_matmul_method method;
    int64_t block_depth;
    int64_t block_rows, block_columns, panel_columns;
    pn_dtype factor_dtype; // in which the loops read them
    bool copies_a, packs_b;
    int64_t scratch_bytes; // a multiple of 64, and under a megabyte
} pn_matmul_plan;

// Looks only at sizes, strides and dtypes.
pn_matmul_plan pn_matmul_plan_for(const pn_matmul *product);

// `product` has the dtypes and the factors' strides that were planned for, and no greater size.
// In bfloat16, its depth is odd only if that one was. Cutting a product by rows or columns, under
// one plan, changes no bit.
void pn_matmul_run(const pn_matmul_plan *plan, const pn_matmul *product, void *scratch);

#endif
