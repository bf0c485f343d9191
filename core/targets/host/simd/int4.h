// The loops that read weights of four bits where they lie. The table is static, and the loops only
// borrow memory. Each product here has `ranges`, as simd/matmul.h describes.
#ifndef PN_HOST_SIMD_INT4_H
#define PN_HOST_SIMD_INT4_H

#include "targets/host/simd/matmul.h"

typedef struct pn_int4_loops {
    // As pn_pack_loops' `pack`, of the block's weights.
    void (*pack)(void *panels, const pn_matmul *block);
    // How many floats `arrange` makes of a row.
    int64_t (*arranged_length)(int64_t depth);
    // Puts a dense row of the left factor in the order in which `dot_columns` meets the codes.
    void (*arrange)(float *to, const float *row, int64_t depth);
    // For very few rows, which are arranged. An element's bits do not depend on where it falls.
    void (*dot_columns)(const pn_matmul *product);
} pn_int4_loops;

PN_ISA_DECLARE(pn_int4_loops, pn_int4_loops);

#endif
