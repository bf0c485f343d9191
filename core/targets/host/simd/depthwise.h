// The inner loop of PN_DEPTHWISE. The table is static, and the loop only borrows memory.
#ifndef PN_HOST_SIMD_DEPTHWISE_H
#define PN_HOST_SIMD_DEPTHWISE_H

#include "ponte/types.h"
#include "targets/host/isa.h"

// Neighbouring pixels of one output row, whose windows all have the same taps inside the input.
// Steps count elements.
typedef struct pn_pixels {
    float *out;
    const void *x;        // what the first pixel's first tap reads
    const float *weights; // of that tap
    pn_dtype dtype;       // of x
    int64_t count, channels, taps_down, taps_across;
    int64_t pixel_step, down_step, across_step; // in x
    int64_t weights_down_step;
} pn_pixels;

typedef struct pn_depthwise_loops {
    // Sums each window from zero, a row of taps at a time.
    void (*convolve)(const pn_pixels *pixels);
} pn_depthwise_loops;

PN_ISA_DECLARE(pn_depthwise_loops, pn_depthwise_loops);

#endif
