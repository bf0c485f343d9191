// An input's gradient, or a transposed convolution. The input positions in one phase of the stride
// are reached by one subset of the taps, so each phase is an ordinary convolution of the output: of
// stride 1, with those taps reversed and the channels exchanged. No work is spent on the zeros that
// a dilated output would have, and no two tasks add to the same element.
#include <string.h>

#include "base/status.h"
#include "ponte/kernel/half.h"
#include "targets/host/kernels/convolution.h"
#include "targets/host/pool.h"

typedef struct phase {
    const pn_geometry *whole;
    pn_convolution_tensors tensors;
    pn_geometry geometry;
    // Along each axis: the phase's last tap, the distance between its taps, and its first position.
    int64_t last_tap[PN_MAX_SPATIAL_RANK], tap_step[PN_MAX_SPATIAL_RANK];
    int64_t first_position[PN_MAX_SPATIAL_RANK];
    pn_dtype weight_dtype;
    void *weight, *result;
    pn_cuts cuts;
} phase;

// False if the phase reaches no position of the input.
static bool describe_phase(phase *p, int64_t index) {
    const pn_geometry *g = p->whole;
    p->geometry = (pn_geometry){g->images, g->groups, g->output_channels, g->input_channels};
    for (int i = 0; i < PN_MAX_SPATIAL_RANK; i++) {
        const pn_window_axis *axis = &g->axes[i];
        pn_phases phases = pn_phases_of(axis);
        int64_t first_tap = index % phases.count;
        index /= phases.count;
        int64_t taps = pn_divide_up(axis->taps - first_tap, phases.count);
        int64_t origin = first_tap * axis->dilation - axis->padding;
        int64_t reach = (taps - 1) * phases.shift;
        pn_interval inside = pn_steps_inside(axis, origin, axis->output + reach);
        if (inside.count == 0) return false;
        p->geometry.axes[i] = (pn_window_axis){
            .input = axis->output,
            .output = inside.count,
            .taps = taps,
            .stride = 1,
            .dilation = phases.shift,
            .padding = reach - inside.first,
        };
        p->last_tap[i] = first_tap + (taps - 1) * phases.count;
        p->tap_step[i] = phases.count;
        p->first_position[i] = origin + inside.first * axis->stride;
    }
    return true;
}

// Where the phase's tap number `tap` lies among all the taps.
static int64_t original_tap(const phase *p, int64_t tap) {
    int64_t original = 0, pitch = 1;
    for (int i = PN_MAX_SPATIAL_RANK - 1; i >= 0; tap /= p->geometry.axes[i--].taps) {
        original += (p->last_tap[i] - tap % p->geometry.axes[i].taps * p->tap_step[i]) * pitch;
        pitch *= p->whole->axes[i].taps;
    }
    return original;
}

// Copies `count` elements of `dtype`, and widens halves if asked. Strides count elements.
static inline void copy_strided(void *to, int64_t to_stride, const void *from, int64_t from_stride,
                                int64_t count, pn_dtype dtype, bool widens) {
    if (dtype == PN_F64) {
        for (int64_t i = 0; i < count; i++)
            ((double *)to)[i * to_stride] = ((const double *)from)[i * from_stride];
    } else if (dtype == PN_F32) {
        for (int64_t i = 0; i < count; i++)
            ((float *)to)[i * to_stride] = ((const float *)from)[i * from_stride];
    } else if (!widens) {
        for (int64_t i = 0; i < count; i++)
            ((uint16_t *)to)[i * to_stride] = ((const uint16_t *)from)[i * from_stride];
    } else {
        for (int64_t i = 0; i < count; i++) {
            uint16_t half = ((const uint16_t *)from)[i * from_stride];
            ((float *)to)[i * to_stride] =
                dtype == PN_BF16 ? pn_bf16_widen(half) : pn_f16_widen(half);
        }
    }
}

// Makes the phase's weight[group and input channel, output channel, tap]. A band of
// output channels at a time, so that the cache lines that it reads are still there for the next
// input channel.
static void rearrange_weight(void *context, int64_t index, void *scratch) {
    enum { BAND = 16 };
    const phase *p = context;
    const pn_geometry *g = p->whole;
    pn_interval rows = pn_cuts_part(&p->cuts, index).batch;
    int64_t taps = pn_tap_count(&p->geometry), all_taps = pn_tap_count(g), *originals = scratch;
    for (int64_t tap = 0; tap < taps; tap++)
        originals[tap] = original_tap(p, tap);
    pn_matrix from =
        pn_row_major(p->tensors.weight, p->tensors.dtype, g->input_channels * all_taps);
    pn_matrix to = pn_row_major(p->weight, p->weight_dtype, taps);
    for (int64_t band = 0; band < g->output_channels; band += BAND)
        for (int64_t row = rows.first; row < rows.first + rows.count; row++) {
            int64_t group = row / g->input_channels, channel = row % g->input_channels;
            pn_matrix source =
                pn_matrix_from(from, group * g->output_channels + band, channel * all_taps);
            pn_matrix target = pn_matrix_from(to, row * g->output_channels + band, 0);
            for (int64_t tap = 0; tap < taps; tap++)
                copy_strided(pn_matrix_from(target, 0, tap).data, taps,
                             pn_matrix_from(source, 0, originals[tap]).data, from.row_stride,
                             pn_least(BAND, g->output_channels - band), from.dtype,
                             to.dtype != from.dtype);
        }
}

// Moves the phase's dense result to its own positions of the input.
static void spread_result(void *context, int64_t index, void *scratch) {
    const phase *p = context;
    const pn_window_axis *whole = p->whole->axes, *own = p->geometry.axes;
    const int64_t *first = p->first_position;
    pn_interval channels = pn_cuts_part(&p->cuts, index).batch;
    pn_dtype dtype = pn_math_dtype(p->tensors.dtype);
    pn_matrix to = pn_row_major(p->tensors.input, dtype, whole[2].input);
    pn_matrix from = pn_row_major(p->result, dtype, own[2].output);
    for (int64_t channel = channels.first; channel < channels.first + channels.count; channel++)
        for (int64_t z = 0; z < own[0].output; z++)
            for (int64_t y = 0; y < own[1].output; y++) {
                int64_t plane = channel * whole[0].input + first[0] + z * whole[0].stride;
                int64_t line = plane * whole[1].input + first[1] + y * whole[1].stride;
                int64_t own_line = (channel * own[0].output + z) * own[1].output + y;
                copy_strided(pn_matrix_from(to, line, first[2]).data, whole[2].stride,
                             pn_matrix_from(from, own_line, 0).data, 1, own[2].output, dtype,
                             false);
            }
}

static pn_status convolve_phase(phase *p) {
    const pn_geometry *g = p->whole;
    int64_t taps = pn_tap_count(&p->geometry), channels = g->groups * g->input_channels;
    int64_t tasks = pn_cuts_for_copies(&p->cuts, channels, g->output_channels * taps);
    PN_TRY(pn_parallel_for(tasks, taps * (int64_t)sizeof(int64_t), rearrange_weight, p));
    pn_convolution_tensors exchanged = {p->tensors.dtype, p->tensors.output, p->weight, p->result};
    PN_TRY(pn_convolve_prepared(&p->geometry, exchanged));
    if (taps > 1) PN_TRY(pn_recompute_without_padding(&p->geometry, exchanged));
    if (p->result == p->tensors.input) return PN_OK;
    tasks = pn_cuts_for_copies(&p->cuts, g->images * channels, pn_output_positions(&p->geometry));
    return pn_parallel_for(tasks, 0, spread_result, p);
}

// The result goes straight to the input if the phase is all of it.
static pn_status compute_phase(phase *p, bool is_whole_input) {
    const pn_geometry *g = p->whole;
    int64_t size = pn_dtype_size(pn_math_dtype(p->tensors.dtype));
    int64_t channels = g->groups * g->input_channels;
    pn_block *weight, *result = NULL;
    p->weight_dtype = pn_convolution_kernel(&p->geometry, p->tensors.dtype)->factor_dtype;
    PN_TRY(pn_block_create(channels * g->output_channels * pn_tap_count(&p->geometry),
                           pn_dtype_size(p->weight_dtype), &weight));
    pn_status status = PN_OK;
    if (!is_whole_input)
        status = pn_block_create(g->images * channels * pn_output_positions(&p->geometry), size,
                                 &result);
    if (status == PN_OK) {
        p->weight = weight->data;
        p->result = result ? result->data : p->tensors.input;
        status = convolve_phase(p);
    }
    pn_block_release(weight);
    pn_block_release(result);
    return status;
}

pn_status pn_convolve_input(const pn_geometry *g, pn_convolution_tensors tensors) {
    phase p = {g, tensors};
    int64_t phase_count = 1, positions = pn_input_positions(g), reached = 0;
    for (int i = 0; i < PN_MAX_SPATIAL_RANK; i++)
        phase_count *= pn_phases_of(&g->axes[i]).count;
    for (int64_t i = 0; i < phase_count; i++)
        if (describe_phase(&p, i)) reached += pn_output_positions(&p.geometry);
    if (reached < positions) {
        int64_t count = g->images * g->groups * g->input_channels * positions;
        memset(tensors.input, 0, (size_t)(count * pn_dtype_size(pn_math_dtype(tensors.dtype))));
    }
    for (int64_t i = 0; i < phase_count; i++)
        if (describe_phase(&p, i))
            PN_TRY(compute_phase(&p, pn_output_positions(&p.geometry) == positions));
    return PN_OK;
}
