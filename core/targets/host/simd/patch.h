// The inner loops of a convolution, which read a matrix of patches that is never stored. The table
// is static, and the loops only borrow memory.
#ifndef PN_HOST_SIMD_PATCH_H
#define PN_HOST_SIMD_PATCH_H

#include "targets/host/simd/matmul.h"

// Element [k, j] is data[taps[k] + positions[j]], in f32 or f64. Positions increase, from zero or
// more. The loops may read up to PN_MAX_PANEL_BYTES past any element, but do not use it.
typedef struct pn_patches {
    const void *data;
    pn_dtype dtype;
    const int64_t *taps, *positions;
    int64_t depth, columns;
} pn_patches;

typedef struct pn_patch_loops {
    // Writes panels, as pn_pack_loops does, but fills the last with no particular values.
    void (*pack)(void *panels, const pn_patches *patches);
    // The same in pairs, of f32 that was widened from bfloat16. Zeros follow, to `padded_depth`.
    void (*pack_pairs)(void *panels, const pn_patches *patches, int64_t padded_depth);
    // Writes rows `to_stride` elements apart, each with room for a whole number of panels.
    void (*copy)(void *to, int64_t to_stride, const pn_patches *patches);
    // to[columns] = weights[depth] times the patches, in order of depth. Here each of `positions`
    // starts a line of `line_length` consecutive columns.
    void (*weigh_lines)(void *to, const void *weights, const pn_patches *patches,
                        int64_t line_length);
} pn_patch_loops;

PN_ISA_DECLARE(pn_patch_loops, pn_patch_loops);

#endif
