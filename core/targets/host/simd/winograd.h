// The transforms of Winograd's F(2x2, 3x3), in f32. A patch is four by four inputs, and gives two
// by two outputs; in between, it and each filter are sixteen points that multiply one for one. The
// table is static, and the loops only borrow memory. Strides count elements, and counts are whole
// vectors.
#ifndef PN_HOST_SIMD_WINOGRAD_H
#define PN_HOST_SIMD_WINOGRAD_H

#include <stdint.h>

#include "targets/host/isa.h"

enum { PN_WINOGRAD_POINTS = 16 };

// Both take `count` columns, and put point p of column j at to[p * to_stride + j].
typedef void pn_to_points(float *to, int64_t to_stride, const float *from, int64_t from_stride,
                          int64_t count);

typedef struct pn_winograd_loops {
    pn_to_points *filters; // from[9 taps, count]
    pn_to_points *patches; // from[16 taps, count]
    // Turns from[16 points, count] into two lines of 2 * count outputs, `to_stride` apart. False if
    // one of them is not finite.
    bool (*outputs)(float *to, int64_t to_stride, const float *from, int64_t from_stride,
                    int64_t count);
} pn_winograd_loops;

PN_ISA_DECLARE(pn_winograd_loops, pn_winograd_loops);

#endif
