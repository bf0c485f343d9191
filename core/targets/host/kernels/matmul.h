// A matrix product of any size and strides, on the calling thread: what a task of another kernel
// calls. `a` is a float or int8, and c has its math dtype. b has a's dtype, or else is int8 or has
// codes of four bits; int8 gives the bits that its conversion would. Everything is borrowed.
//
//     pn_matmul_plan plan = pn_matmul_plan_for(&largest);
//     ... in a task that has plan.scratch_bytes to spare: pn_matmul_run(&plan, &part, scratch);
#ifndef PN_HOST_KERNELS_MATMUL_H
#define PN_HOST_KERNELS_MATMUL_H

#include "targets/host/array.h"
#include "targets/host/kernels/microkernel.h"

// The last two axes of an array, at the start of any others.
static inline pn_matrix pn_last_matrix(const pn_array *x) {
    return (pn_matrix){x->data, x->dtype, x->strides[x->rank - 2], x->strides[x->rank - 1]};
}

typedef enum pn_matmul_method {
    PN_MATMUL_TILES,
    PN_MATMUL_DOT_COLUMNS,
    PN_MATMUL_SUM_ROWS,
} pn_matmul_method;

typedef struct pn_matmul_plan {
    // These three fix the order of summation.
    pn_matmul_method method;
    const pn_microkernel *kernel; // a stream uses only its form of `a`
    int64_t block_depth;
    int64_t block_rows, block_columns, panel_columns;
    int64_t row_unit; // where the rows may be cut
    bool copies_a, packs_b;
    int64_t scratch_bytes; // a multiple of 64, and under a megabyte
} pn_matmul_plan;

// Looks only at sizes, strides and dtypes.
pn_matmul_plan pn_matmul_plan_for(const pn_matmul *product);

// `product` has the dtypes and the factors' strides that were planned for, and no greater size.
// Its depth is a multiple of the kernel's unit if that one was. Cutting a product by columns, or by
// rows at the plan's unit, changes no bit.
void pn_matmul_run(const pn_matmul_plan *plan, const pn_matmul *product, void *scratch);

// Plans one product, and shares it among the threads. c is dense.
pn_status pn_share_product(const pn_matmul *product);

#endif
