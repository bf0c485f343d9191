// The kernel of each primitive that has one. The table is static.
#ifndef PN_HOST_KERNELS_TABLE_H
#define PN_HOST_KERNELS_TABLE_H

#include "targets/host/kernels/kernels.h"

// A kernel fills every result of a compound, even one that has no node because nothing reads it.
// They come as copies of the first. This changes the others' dtypes and sizes, and counts them all.
typedef int pn_result_describer(const pn_launch *launch, pn_array *results);

typedef struct pn_kernel_entry {
    pn_kernel *run;
    unsigned dense_operands;               // one bit for each that it needs so
    pn_result_describer *describe_results; // NULL if it has one
} pn_kernel_entry;

extern const pn_kernel_entry pn_kernels[PN_PRIMITIVE_COUNT];

#endif
