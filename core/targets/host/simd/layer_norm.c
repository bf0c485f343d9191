// A second pass corrects the mean, so that a constant row has exactly that. The deviations have a
// pass of their own too, so a large mean costs the variance no digits.
#include "targets/host/simd/layer_norm.h"

#include <math.h>

#include "targets/host/simd/reals.h"

enum { LANES = PN_LANES_F32 };

// Runs a statement for each vector of a row, at `i`, which has `some` lanes.
#define FOR_EACH_VECTOR(length, ...)                                                               \
    do {                                                                                           \
        int64_t i = 0;                                                                             \
        _Pragma("GCC unroll 2") for (const int64_t some = LANES; i + LANES <= (length);            \
                                     i += LANES) {                                                 \
            __VA_ARGS__;                                                                           \
        }                                                                                          \
        const int64_t some = (length) - i;                                                         \
        if (some > 0) {                                                                            \
            __VA_ARGS__;                                                                           \
        }                                                                                          \
    } while (0)

PN_INLINE pn_vf32 only(pn_vf32 x, int64_t some) {
    return some == LANES ? x : (pn_vf32)((pn_vbits)x & pn_first_bytes(4 * some));
}

PN_INLINE float total(pn_vf32 x) { return pn_sum_of_lanes(x, PN_F32)[0]; }

static void forward(const pn_normalized_row *row, const float *bias, float epsilon) {
    const pn_normalized_row r = *row; // a copy, which no store can be thought to change
    pn_vf32 sums = {0}, squares = {0};
    FOR_EACH_VECTOR(r.length, sums += pn_load_floats(r.x + i, some));
    float rough = total(sums) / (float)r.length;
    sums = (pn_vf32){0};
    FOR_EACH_VECTOR(r.length, sums += only(pn_load_floats(r.x + i, some) - rough, some));
    float mean = isfinite(rough) ? rough + total(sums) / (float)r.length : rough;
    FOR_EACH_VECTOR(r.length, {
        __builtin_prefetch(r.result + r.length + i, 1);
        pn_vf32 deviation = only(pn_load_floats(r.x + i, some) - mean, some);
        squares = pn_fma_f32(deviation, deviation, squares);
    });
    float scale = 1 / sqrtf(total(squares) / (float)r.length + epsilon);
    FOR_EACH_VECTOR(r.length, {
        __builtin_prefetch(r.x + r.length + i);
        pn_vf32 normalized = (pn_load_floats(r.x + i, some) - mean) * scale;
        pn_store_floats(r.result + i,
                        pn_fma_f32(normalized, pn_load_floats(r.weight + i, some),
                                   pn_load_floats(bias + i, some)),
                        some);
    });
    *r.mean = mean;
    *r.reciprocal_deviation = scale;
}

static void backward(const pn_normalized_row *row, const float *grad, float *grad_weight,
                     float *grad_bias) {
    const pn_normalized_row r = *row;
    const float mean = *r.mean, scale = *r.reciprocal_deviation;
    pn_vf32 sums = {0}, correlations = {0};
    FOR_EACH_VECTOR(r.length, {
        __builtin_prefetch(r.result + r.length + i, 1);
        pn_vf32 g = pn_load_floats(grad + i, some),
                weighted = g * pn_load_floats(r.weight + i, some);
        pn_vf32 normalized = only((pn_load_floats(r.x + i, some) - mean) * scale, some);
        sums += weighted;
        correlations = pn_fma_f32(weighted, normalized, correlations);
        pn_store_floats(grad_weight + i,
                        pn_fma_f32(g, normalized, pn_load_floats(grad_weight + i, some)), some);
        pn_store_floats(grad_bias + i, g + pn_load_floats(grad_bias + i, some), some);
    });
    float shift = total(sums) / (float)r.length,
          slope = total(correlations) / (float)r.length * scale;
    FOR_EACH_VECTOR(r.length, {
        __builtin_prefetch(r.x + r.length + i);
        __builtin_prefetch(grad + r.length + i);
        pn_vf32 weighted = pn_load_floats(grad + i, some) * pn_load_floats(r.weight + i, some);
        pn_store_floats(r.result + i,
                        (weighted - shift - (pn_load_floats(r.x + i, some) - mean) * slope) * scale,
                        some);
    });
}

const pn_layer_norm_loops PN_ISA_TABLE(pn_layer_norm_loops) = {forward, backward};
