// The ways to multiply a block of two matrices in registers, one row of a table each. A row says in
// what form it wants its factors, and how to bring them to it. The table is static.
#ifndef PN_HOST_KERNELS_MICROKERNEL_H
#define PN_HOST_KERNELS_MICROKERNEL_H

#include "targets/host/simd/matmul.h"

typedef struct pn_microkernel {
    pn_dtype factor_dtype; // in which it reads both factors
    int64_t tile_rows;     // it is fastest on a multiple of so many
    int64_t
        depth_unit; // zeros must follow each factor's depth, up to a multiple of this power of 2
    // Copies a block's left factor into dense rows of that dtype, with those zeros.
    void (*copy)(pn_matrix to, const pn_matmul *block, int64_t padded_depth);
    // Converts its right factor into panels, likewise.
    void (*pack)(void *panels, const pn_matmul *block, int64_t padded_depth);
    // b.data is what `pack` made, and the depth is the padded one.
    void (*multiply)(const pn_matmul *block, const pn_upcoming *upcoming);
} pn_microkernel;

// The fastest on an instruction set for a left factor of that dtype: a float, or PN_I8.
const pn_microkernel *pn_microkernel_for(pn_dtype dtype, pn_isa isa);
// The one that every processor has.
const pn_microkernel *pn_plain_microkernel_for(pn_dtype dtype);

#endif
