// Pooling, one output row at a time. Sums and maxima first combine the window's input rows whole,
// and only then its columns, so that nearly all the work is done by the SIMD loops.
#include "targets/host/kernels/kernels.h"

#include <math.h>

#include "base/dtype.h"
#include "base/integer.h"
#include "base/status.h"
#include "targets/host/pool.h"
#include "targets/host/simd/loops.h"

enum { DEPTH, HEIGHT, WIDTH, TASK_ELEMENTS = 8192 };

typedef struct axis {
    int64_t input, output, size, stride, dilation, padding;
} axis;

typedef struct pooling {
    const char *x;
    char *out;
    pn_dtype dtype;
    axis axes[3];
    int64_t row_count, rows_per_task;
    int64_t padded_width; // of an input row, with all that the windows reach on either side
    int64_t identity;
    pn_map_loop *combine, *copy;
    pn_move_loop *move;
} pooling;

// The input positions that one output position's window meets: from `first` to before `end`.
typedef struct taps {
    int64_t first, end, step;
} taps;

static taps taps_of(const axis *a, int64_t position) {
    int64_t first = position * a->stride - a->padding;
    int64_t end = pn_least(first + a->size * a->dilation, a->input);
    if (first < 0) first += pn_round_up(-first, a->dilation);
    return (taps){first, end, a->dilation};
}

// Where an output row's windows lie.
typedef struct row_source {
    const char *image;
    taps depths, heights;
} row_source;

static row_source source_of(const pooling *p, int64_t row) {
    const axis *a = p->axes;
    int64_t plane = row / a[HEIGHT].output, image = plane / a[DEPTH].output;
    int64_t image_size = a[DEPTH].input * a[HEIGHT].input * a[WIDTH].input;
    return (row_source){p->x + image * image_size * pn_dtype_size(p->dtype),
                        taps_of(&a[DEPTH], plane % a[DEPTH].output),
                        taps_of(&a[HEIGHT], row % a[HEIGHT].output)};
}

static void fold_row(const pooling *p, int64_t row, char *scratch) {
    const axis *w = &p->axes[WIDTH];
    int64_t bytes = pn_dtype_size(p->dtype), reach = (w->output - 1) * w->stride + 1;
    char *line = scratch, *inside = line + w->padding * bytes;
    char *windows = line + p->padded_width * bytes;
    row_source from = source_of(p, row);
    p->copy(line, &(pn_span){&p->identity, true}, p->padded_width);
    for (int64_t d = from.depths.first; d < from.depths.end; d += from.depths.step)
        for (int64_t h = from.heights.first; h < from.heights.end; h += from.heights.step) {
            const char *input = from.image + (d * p->axes[HEIGHT].input + h) * w->input * bytes;
            p->combine(inside, (pn_span[]){{inside, false}, {input, false}}, w->input);
        }
    const char *folded = line;
    for (int64_t tap = 1; tap < w->size; tap++, folded = windows)
        p->combine(windows, (pn_span[]){{folded, false}, {line + tap * w->dilation * bytes, false}},
                   reach);
    p->move((pn_plane){p->out + row * w->output * bytes, 0, 1},
            (pn_plane){(void *)folded, 0, w->stride}, 1, w->output);
}

static int64_t find_maximum(const pooling *p, const row_source *from, taps columns) {
    double best = -INFINITY;
    int64_t found = -1;
    for (int64_t d = from->depths.first; d < from->depths.end; d += from->depths.step)
        for (int64_t h = from->heights.first; h < from->heights.end; h += from->heights.step)
            for (int64_t w = columns.first; w < columns.end; w += columns.step) {
                int64_t at = (d * p->axes[HEIGHT].input + h) * p->axes[WIDTH].input + w;
                double x = p->dtype == PN_F32 ? ((const float *)from->image)[at]
                                              : ((const double *)from->image)[at];
                bool wins = x > best || x != x || found < 0;
                best = wins ? x : best;
                found = wins ? at : found;
            }
    return pn_greatest(found, 0);
}

static void locate_row(const pooling *p, int64_t row) {
    const axis *w = &p->axes[WIDTH];
    row_source from = source_of(p, row);
    for (int64_t i = 0; i < w->output; i++)
        ((int64_t *)p->out)[row * w->output + i] = find_maximum(p, &from, taps_of(w, i));
}

static void pool_rows(void *context, int64_t task, void *scratch) {
    const pooling *p = context;
    int64_t end = pn_least((task + 1) * p->rows_per_task, p->row_count);
    for (int64_t row = task * p->rows_per_task; row < end; row++)
        if (p->combine)
            fold_row(p, row, scratch);
        else
            locate_row(p, row);
}

pn_status pn_host_window(const pn_launch *launch) {
    const pn_array *x = &launch->operands[0], *out = &launch->results[0];
    const pn_window *window = launch->attributes;
    const pn_map_loops *loops = PN_ISA_SELECT(pn_map_loops);
    bool is_sum = launch->variant == PN_POOL_SUM;
    pooling p = {.x = x->data,
                 .out = out->data,
                 .dtype = x->dtype,
                 .identity = pn_number_encode(pn_real(is_sum ? 0 : -INFINITY), x->dtype),
                 .copy = loops->map[PN_COPY][x->dtype],
                 .move = PN_ISA_SELECT(pn_source_loops)->move[pn_dtype_size(x->dtype)]};
    if (launch->variant != PN_POOL_ARGMAX)
        p.combine = loops->map[is_sum ? PN_ADD : PN_MAX][x->dtype];
    for (int i = 0, spatial = x->rank - 4; i < 3; i++, spatial++)
        p.axes[i] = spatial < 0 ? (axis){1, 1, 1, 1, 1, 0}
                                : (axis){x->sizes[spatial + 1],      out->sizes[spatial + 1],
                                         window->sizes[spatial],     window->strides[spatial],
                                         window->dilations[spatial], window->padding[spatial]};
    const axis *w = &p.axes[WIDTH];
    int64_t travel;
    if (!pn_multiply(w->output - 1, w->stride, &travel) || travel > INT64_MAX / 64)
        return pn_out_of_memory();
    p.padded_width = pn_greatest(w->padding + w->input, travel + (w->size - 1) * w->dilation + 1);
    p.row_count = pn_product(out->sizes, out->rank - 1);
    p.rows_per_task = pn_divide_up(TASK_ELEMENTS, p.padded_width);
    return pn_parallel_for(pn_divide_up(p.row_count, p.rows_per_task),
                           2 * p.padded_width * pn_dtype_size(x->dtype), pool_rows, &p);
}
