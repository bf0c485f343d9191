// One row of PN_LAYER_NORM, and of its gradient. The table is static, and the loops only borrow
// memory. Each prefetches a row's worth of memory after each row that it is given.
#ifndef PN_HOST_SIMD_LAYER_NORM_H
#define PN_HOST_SIMD_LAYER_NORM_H

#include "ponte/types.h"
#include "targets/host/isa.h"

typedef struct pn_normalized_row {
    int64_t length;
    const float *x, *weight;
    float *result; // may be x itself
    float *mean, *reciprocal_deviation;
} pn_normalized_row;

typedef struct pn_layer_norm_loops {
    void (*forward)(const pn_normalized_row *row, const float *bias, float epsilon);
    // It reads the statistics, and adds to the parameters' gradients.
    void (*backward)(const pn_normalized_row *row, const float *grad, float *grad_weight,
                     float *grad_bias);
} pn_layer_norm_loops;

PN_ISA_DECLARE(pn_layer_norm_loops, pn_layer_norm_loops);

#endif
