// The kernels for the primitives that the strip machine does not run; ir/primitive.h says what each
// computes. A kernel borrows its operands, and fills results that are already allocated, dense and
// not empty. Its bits depend on shapes, strides and the instruction set, never on addresses or on
// the number of threads. It fails for want of memory, or where its primitive may fault.
#ifndef PN_HOST_KERNELS_H
#define PN_HOST_KERNELS_H

#include "ir/primitive.h"
#include "targets/host/array.h"

typedef struct pn_launch {
    int variant;
    const void *attributes;
    int operand_count;
    const pn_array *operands;
    const pn_array *results;
} pn_launch;

typedef pn_status pn_kernel(const pn_launch *launch);

// table.c says which operands each needs dense.

// A factor may be the int8 that it was to be converted from: the right one if it has several
// columns, or both if they are integers.
pn_kernel pn_host_dot;
// The result already holds the base.
pn_kernel pn_host_scatter;
// For PN_FOURIER_COLUMNS too. The transform is one that pn_is_short_fourier accepts.
pn_kernel pn_host_fourier;
// These need pn_lapack_open to have succeeded.
pn_kernel pn_host_lu, pn_host_cholesky, pn_host_solve_triangle, pn_host_exchange_rows;
pn_kernel pn_host_qr, pn_host_reflect, pn_host_svd, pn_host_eigh;

pn_kernel pn_host_attention, pn_host_attention_backward, pn_host_lstm, pn_host_lstm_backward;
pn_kernel pn_host_layer_norm, pn_host_layer_norm_backward, pn_host_distances;
pn_kernel pn_host_concatenate, pn_host_gather, pn_host_window, pn_host_scan, pn_host_sort;
pn_kernel pn_host_convolution, pn_host_int4_dot, pn_host_grouped_dot, pn_host_sparse_dot,
    pn_host_true_positions;
pn_kernel pn_host_gather_grid, pn_host_depthwise, pn_host_bilinear, pn_host_gcd;

#endif
