// The fast kernels multiply padding as zeros, which gives NaN if a weight is infinite or NaN. This
// finds the filters that have such a weight, and sums their NaN results again without the padding.
#include <float.h>
#include <math.h>

#include "ponte/kernel/half.h"
#include "targets/host/kernels/convolution.h"
#include "targets/host/pool.h"

typedef struct problem {
    const pn_geometry *geometry;
    pn_convolution_tensors tensors;
    pn_dtype math_dtype, weight_dtype;
    int64_t filter_size;
    pn_cuts cuts;
} problem;

static double element(const void *data, pn_dtype dtype, int64_t i) {
    if (dtype == PN_F64) return ((const double *)data)[i];
    if (dtype == PN_F32) return ((const float *)data)[i];
    uint16_t half = ((const uint16_t *)data)[i];
    return dtype == PN_BF16 ? pn_bf16_widen(half) : pn_f16_widen(half);
}

static bool is_finite_filter(const problem *p, int64_t filter) {
    int64_t first = filter * p->filter_size, end = first + p->filter_size;
    int is_finite = 1; // not a bool, so that the loops are vectorized
    if (p->weight_dtype == PN_BF16)
        for (int64_t i = first; i < end; i++)
            is_finite &= fabsf(pn_bf16_widen(((const uint16_t *)p->tensors.weight)[i])) <= FLT_MAX;
    else if (p->weight_dtype == PN_F32)
        for (int64_t i = first; i < end; i++)
            is_finite &= fabsf(((const float *)p->tensors.weight)[i]) <= FLT_MAX;
    else
        for (int64_t i = first; i < end; i++)
            is_finite &= fabs(((const double *)p->tensors.weight)[i]) <= DBL_MAX;
    return is_finite;
}

// The position of the input that a tap of an output position reads, or -1 for padding.
static int64_t input_position(const pn_geometry *g, int64_t position, int64_t tap) {
    int64_t found = 0, pitch = 1;
    for (int i = PN_MAX_SPATIAL_RANK - 1; i >= 0; i--) {
        const pn_window_axis *axis = &g->axes[i];
        int64_t at = position % axis->output * axis->stride + tap % axis->taps * axis->dilation -
                     axis->padding;
        if (at < 0 || at >= axis->input) return -1;
        found += at * pitch;
        pitch *= axis->input;
        position /= axis->output;
        tap /= axis->taps;
    }
    return found;
}

// It stops at the first NaN, so a model whose weights are all NaN does not crawl.
static double sum_inside(const problem *p, int64_t image, int64_t filter, int64_t position) {
    const pn_geometry *g = p->geometry;
    int64_t taps = pn_tap_count(g), group = filter / g->output_channels;
    int64_t first_channel = (image * g->groups + group) * g->input_channels;
    double sum = 0;
    for (int64_t tap = 0; tap < taps && !isnan(sum); tap++) {
        int64_t at = input_position(g, position, tap);
        for (int64_t c = 0; at >= 0 && c < g->input_channels && !isnan(sum); c++)
            sum += element(p->tensors.weight, p->weight_dtype,
                           filter * p->filter_size + c * taps + tap) *
                   element(p->tensors.input, p->tensors.dtype,
                           (first_channel + c) * pn_input_positions(g) + at);
    }
    return sum;
}

static void recompute_filter(const problem *p, int64_t filter) {
    const pn_geometry *g = p->geometry;
    int64_t positions = pn_output_positions(g), filters = g->groups * g->output_channels;
    for (int64_t image = 0; image < g->images; image++)
        for (int64_t position = 0; position < positions; position++) {
            int64_t at = (image * filters + filter) * positions + position;
            if (!isnan(element(p->tensors.output, p->math_dtype, at))) continue;
            double sum = sum_inside(p, image, filter, position);
            if (p->math_dtype == PN_F64)
                ((double *)p->tensors.output)[at] = sum;
            else
                ((float *)p->tensors.output)[at] = (float)sum;
        }
}

static void inspect_filters(void *context, int64_t index, void *scratch) {
    const problem *p = context;
    pn_interval filters = pn_cuts_part(&p->cuts, index).batch;
    for (int64_t filter = filters.first; filter < filters.first + filters.count; filter++)
        if (!is_finite_filter(p, filter)) recompute_filter(p, filter);
}

pn_status pn_recompute_without_padding(const pn_geometry *g, pn_convolution_tensors tensors) {
    problem p = {g, tensors, pn_math_dtype(tensors.dtype),
                 pn_convolution_kernel(g, tensors.dtype)->factor_dtype,
                 g->input_channels * pn_tap_count(g)};
    int64_t tasks = pn_cuts_for_copies(&p.cuts, g->groups * g->output_channels, p.filter_size);
    return pn_parallel_for(tasks, 0, inspect_filters, &p);
}
