// PN_DEPTHWISE, by rows of the output. A row is cut wherever the padding hides other taps.
#include "targets/host/simd/depthwise.h"

#include "base/dtype.h"
#include "base/integer.h"
#include "targets/host/kernels/kernels.h"
#include "targets/host/kernels/staging.h"
#include "targets/host/pool.h"

enum { DOWN, ACROSS, TASK_WORK = 1 << 17 };

typedef struct depthwise {
    const pn_launch *launch;
    pn_window_axis axes[2];
    int64_t rows, rows_per_task;
} depthwise;

static int64_t origin_of(const pn_window_axis *axis, int64_t position) {
    return position * axis->stride - axis->padding;
}

static pn_interval taps_inside(const pn_window_axis *axis, int64_t position) {
    pn_window_axis by_taps = {axis->input, .stride = axis->dilation};
    return pn_steps_inside(&by_taps, origin_of(axis, position), axis->taps);
}

static void convolve_row(const depthwise *d, int64_t row) {
    const pn_array *x = &d->launch->operands[0];
    const pn_window_axis *down = &d->axes[DOWN], *across = &d->axes[ACROSS];
    int64_t channels = x->sizes[3], image = row / down->output, y = row % down->output;
    int64_t room = across->input - 1 - (across->taps - 1) * across->dilation + across->padding;
    pn_interval lines = taps_inside(down, y);
    int64_t line = image * down->input + origin_of(down, y) + lines.first * down->dilation;
    for (int64_t at = 0, count; at < across->output; at += count) {
        pn_interval taps = taps_inside(across, at);
        count = taps.count == across->taps
                    ? pn_least(room / across->stride + 1, across->output) - at
                    : 1;
        bool is_empty = lines.count == 0 || taps.count == 0;
        int64_t pixel =
            line * across->input + origin_of(across, at) + taps.first * across->dilation;
        int64_t tap = lines.first * across->taps + taps.first;
        PN_ISA_SELECT(pn_depthwise_loops)
            ->convolve(&(pn_pixels){
                .out = (float *)d->launch->results->data + (row * across->output + at) * channels,
                .x = (char *)x->data + (is_empty ? 0 : pixel * channels * pn_dtype_size(x->dtype)),
                .weights = (float *)d->launch->operands[1].data + (is_empty ? 0 : tap * channels),
                .dtype = x->dtype,
                .count = count,
                .channels = channels,
                .taps_down = is_empty ? 0 : lines.count,
                .taps_across = taps.count,
                .pixel_step = across->stride * channels,
                .down_step = down->dilation * across->input * channels,
                .across_step = across->dilation * channels,
                .weights_down_step = across->taps * channels});
    }
}

static void convolve_rows(void *context, int64_t task, void *scratch) {
    const depthwise *d = context;
    for (int64_t row = task * d->rows_per_task;
         row < pn_least((task + 1) * d->rows_per_task, d->rows); row++)
        convolve_row(d, row);
}

pn_status pn_host_depthwise(const pn_launch *launch) {
    const pn_window *w = launch->attributes;
    const int64_t *from = launch->operands[0].sizes, *to = launch->results->sizes;
    depthwise d = {launch, .rows = to[0] * to[1]};
    for (int i = DOWN; i <= ACROSS; i++)
        d.axes[i] = (pn_window_axis){from[1 + i],   to[1 + i],       w->sizes[i],
                                     w->strides[i], w->dilations[i], w->padding[i]};
    d.rows_per_task =
        pn_divide_up(TASK_WORK / (w->sizes[DOWN] * w->sizes[ACROSS]) + 1, to[2] * to[3]);
    return pn_parallel_for(pn_divide_up(d.rows, d.rows_per_task), 0, convolve_rows, &d);
}
