// The kernels for the primitives that the strip machine does not run; ir/primitive.h says what each
// computes. A kernel borrows its operands, and fills results that are already allocated, dense and
// not empty. Its bits depend on shapes, strides and the instruction set, never on addresses or on
// the number of threads. It fails only for want of memory.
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

// These take operands with any strides. A factor of a product may be the int8 that it was to be
// converted from: the right one if it has several columns, or both if they are integers.
pn_kernel pn_host_dot, pn_host_attention, pn_host_attention_backward, pn_host_concatenate;

// These take dense operands. The result of a scatter already holds the base.
pn_kernel pn_host_convolution, pn_host_window, pn_host_scan, pn_host_sort;
pn_kernel pn_host_scatter, pn_host_int4_dot;

// Only its indices need be dense.
pn_kernel pn_host_gather;

#endif
