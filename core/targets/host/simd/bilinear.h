// The inner loop of PN_BILINEAR. The table is static, and the loop only borrows memory.
#ifndef PN_HOST_SIMD_BILINEAR_H
#define PN_HOST_SIMD_BILINEAR_H

#include "ponte/types.h"
#include "targets/host/isa.h"

// Some points of one image. Sizes and strides are of its channels, its rows and its columns.
typedef struct pn_image_points {
    const float *image, *rows, *columns;
    const int64_t *sizes, *strides;
    float *out;
    int64_t count, out_stride; // from one channel to the next
} pn_image_points;

typedef struct pn_bilinear_loops {
    void (*sample)(const pn_image_points *points);
} pn_bilinear_loops;

PN_ISA_DECLARE(pn_bilinear_loops, pn_bilinear_loops);

#endif
