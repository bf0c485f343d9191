// The gradient of an input with very few channels, such as a sound or a photograph. As a
// convolution it would have too few outputs to fill a product. So one product gives each tap's
// share at every position, and the shares are then added where their taps fell.
#include <string.h>

#include "base/status.h"
#include "targets/host/kernels/convolution.h"
#include "targets/host/kernels/kernels.h"
#include "targets/host/pool.h"

typedef struct spreading {
    const pn_geometry *geometry;
    pn_matrix shares; // [image and group and channel and tap, output position]
    pn_matrix input;  // [image and group and channel, position]
} spreading;

bool pn_has_thin_input(const pn_geometry *g) {
    enum {
        MOST_CHANNELS = 3,
        FEWEST_OUTPUTS = 16,
        MOST_GROWTH = 3
    }; // of the shares over the output
    return g->input_channels <= MOST_CHANNELS && g->output_channels >= FEWEST_OUTPUTS &&
           g->input_channels * pn_tap_count(g) <= MOST_GROWTH * g->output_channels;
}

static void add_line(void *to, int64_t stride, const void *from, int64_t count, pn_dtype dtype) {
    if (dtype == PN_F32)
        for (int64_t i = 0; i < count; i++)
            ((float *)to)[i * stride] += ((const float *)from)[i];
    else
        for (int64_t i = 0; i < count; i++)
            ((double *)to)[i * stride] += ((const double *)from)[i];
}

static void spread_tap(const spreading *s, int64_t channel, int64_t tap) {
    const pn_window_axis *axes = s->geometry->axes;
    int64_t row = channel * pn_tap_count(s->geometry) + tap, origins[PN_MAX_SPATIAL_RANK];
    pn_interval inside[PN_MAX_SPATIAL_RANK];
    for (int i = PN_MAX_SPATIAL_RANK - 1; i >= 0; tap /= axes[i--].taps) {
        origins[i] = tap % axes[i].taps * axes[i].dilation - axes[i].padding;
        inside[i] = pn_steps_inside(&axes[i], origins[i], axes[i].output);
        if (inside[i].count == 0) return;
    }
    for (int64_t z = inside[0].first; z < inside[0].first + inside[0].count; z++)
        for (int64_t y = inside[1].first; y < inside[1].first + inside[1].count; y++) {
            int64_t line =
                (origins[0] + z * axes[0].stride) * axes[1].input + origins[1] + y * axes[1].stride;
            int64_t to = line * axes[2].input + origins[2] + inside[2].first * axes[2].stride;
            int64_t from = (z * axes[1].output + y) * axes[2].output + inside[2].first;
            add_line(pn_matrix_from(s->input, channel, to).data, axes[2].stride,
                     pn_matrix_from(s->shares, row, from).data, inside[2].count, s->input.dtype);
        }
}

static void spread_channel(void *context, int64_t channel, void *scratch) {
    const spreading *s = context;
    memset(pn_matrix_from(s->input, channel, 0).data, 0,
           (size_t)(s->input.row_stride * pn_dtype_size(s->input.dtype)));
    for (int64_t tap = 0; tap < pn_tap_count(s->geometry); tap++)
        spread_tap(s, channel, tap);
}

pn_status pn_convolve_thin_input(const pn_geometry *g, pn_convolution_tensors tensors) {
    pn_dtype dtype = pn_math_dtype(tensors.dtype);
    int64_t rows = g->input_channels * pn_tap_count(g), depth = g->output_channels,
            columns = pn_output_positions(g);
    pn_block *shares;
    PN_TRY(pn_block_create(g->images * g->groups * columns, rows * pn_dtype_size(dtype), &shares));
    pn_array factors[] = {
        {tensors.weight,
         tensors.dtype,
         4,
         {g->images, g->groups, rows, depth},
         {0, depth * rows, 1, rows}},
        {tensors.output,
         tensors.dtype,
         4,
         {g->images, g->groups, depth, columns},
         {g->groups * depth * columns, depth * columns, columns, 1}},
    };
    pn_array product = {shares->data, dtype, 4, {g->images, g->groups, rows, columns}};
    pn_status status =
        pn_host_dot(&(pn_launch){.operand_count = 2, .operands = factors, .results = &product});
    spreading s = {g, pn_row_major(shares->data, dtype, columns),
                   pn_row_major(tensors.input, dtype, pn_input_positions(g))};
    if (status == PN_OK)
        status = pn_parallel_for(g->images * g->groups * g->input_channels, 0, spread_channel, &s);
    pn_block_release(shares);
    return status;
}
