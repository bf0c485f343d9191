// The inner loop of a search for each window's maximum. The table is static, and only borrows
// memory.
#ifndef PN_HOST_SIMD_WINDOW_H
#define PN_HOST_SIMD_WINDOW_H

#include "ponte/types.h"
#include "targets/host/isa.h"

// Window i has so far met best[i], at position found[i], which is negative if it has met nothing.
// Now it meets image[first + i * step], which wins if it is greater or NaN.
typedef void pn_challenge_loop(double *best, int64_t *found, const void *image, int64_t first,
                               int64_t step, int64_t count);

typedef struct pn_window_loops {
    pn_challenge_loop *challenge[PN_DTYPE_COUNT]; // for f32 and f64
} pn_window_loops;

PN_ISA_DECLARE(pn_window_loops, pn_window_loops);

#endif
