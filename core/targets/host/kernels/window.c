// Pooling, by rows of the output. Sums and maxima first combine the window's input rows whole,
// and only then its columns, so that nearly all the work is done by the SIMD loops.
#include "targets/host/kernels/kernels.h"

#include <math.h>
#include <string.h>

#include "base/dtype.h"
#include "base/integer.h"
#include "base/status.h"
#include "targets/host/pool.h"
#include "targets/host/simd/loops.h"
#include "targets/host/simd/matmul.h"
#include "targets/host/simd/window.h"

enum { DEPTH, HEIGHT, WIDTH, TASK_ELEMENTS = 4096, FEWEST_LANES = 8 };
// Taps times stride. About here, a call for each window costs less than a pass for each tap.
enum { LONG_WINDOW_AREA = 256 };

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
    pn_fold_loop *fold_window; // NULL unless the windows are long and far apart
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

// Combines the input rows of an output row's windows.
static void fold_lines(const pooling *p, row_source from, char *to) {
    int64_t width = p->axes[WIDTH].input, bytes = width * pn_dtype_size(p->dtype);
    pn_span so_far = {&p->identity, true};
    for (int64_t d = from.depths.first; d < from.depths.end; d += from.depths.step)
        for (int64_t h = from.heights.first; h < from.heights.end; h += from.heights.step) {
            const char *input = from.image + (d * p->axes[HEIGHT].input + h) * bytes;
            p->combine(to, (pn_span[]){so_far, {input}}, width, NULL);
            so_far = (pn_span){to};
        }
    if (so_far.uniform) p->copy(to, &so_far, width, NULL);
}

// Combining whole lines tap by tap would compute every window between these too.
static void fold_long_windows(const pooling *p, const char *lines, int64_t rows, char *out) {
    const axis *w = &p->axes[WIDTH];
    int64_t bytes = pn_dtype_size(p->dtype);
    double identity = pn_number_decode(&p->identity, p->dtype).real;
    for (int64_t row = 0; row < rows; row++)
        for (int64_t i = 0; i < w->output; i++, out += bytes) {
            double total = identity;
            p->fold_window(&total, lines + (row * p->padded_width + i * w->stride) * bytes, 1,
                           w->size);
            memcpy(out, &(int64_t){pn_number_encode(pn_real(total), p->dtype)}, (size_t)bytes);
        }
}

static void fold_rows(const pooling *p, int64_t first, int64_t rows, char *scratch) {
    const axis *w = &p->axes[WIDTH];
    int64_t bytes = pn_dtype_size(p->dtype), count = rows * p->padded_width;
    bool is_plain = w->size == 1 && w->stride == 1 && w->padding == 0 && w->input == w->output;
    char *lines = is_plain ? p->out + first * w->output * bytes : scratch,
         *windows = lines + count * bytes;
    if (p->padded_width > w->input) p->copy(lines, &(pn_span){&p->identity, true}, count, NULL);
    for (int64_t row = 0; row < rows; row++)
        fold_lines(p, source_of(p, first + row),
                   lines + (row * p->padded_width + w->padding) * bytes);
    if (p->fold_window) fold_long_windows(p, lines, rows, p->out + first * w->output * bytes);
    if (is_plain || p->fold_window) return;
    const char *folded = lines;
    for (int64_t tap = 1; tap < w->size; tap++, folded = windows)
        p->combine(windows,
                   (pn_span[]){{folded, false}, {lines + tap * w->dilation * bytes, false}},
                   count - (w->size - 1) * w->dilation, NULL);
    PN_ISA_SELECT(pn_pack_loops)
        ->copy(p->out + first * w->output * bytes, w->output,
               (pn_matrix){(void *)folded, p->dtype, p->padded_width, w->stride}, rows, w->output);
}

static double element_at(const pooling *p, const char *image, int64_t at) {
    return p->dtype == PN_F32 ? ((const float *)image)[at] : ((const double *)image)[at];
}

// A long line's maximum is found a vector at a time. NaN if the line is short, or has a NaN.
static double greatest_of(const pooling *p, const char *image, int64_t line, taps columns) {
    int64_t length = columns.end - columns.first;
    if (columns.step != 1 || length < FEWEST_LANES) return NAN;
    double greatest = -INFINITY;
    PN_ISA_SELECT(pn_fold_loops)
        ->rows[PN_FOLD_MAX][p->dtype](
            &greatest, image + (line + columns.first) * pn_dtype_size(p->dtype), 1, length);
    return greatest;
}

// For rows of too few windows to fill a vector, and for windows that fill several.
static int64_t locate_alone(const pooling *p, row_source from, taps columns) {
    int64_t found = -1;
    double best = 0;
    for (int64_t d = from.depths.first; d < from.depths.end; d += from.depths.step)
        for (int64_t h = from.heights.first; h < from.heights.end; h += from.heights.step) {
            int64_t line = (d * p->axes[HEIGHT].input + h) * p->axes[WIDTH].input;
            double greatest = greatest_of(p, from.image, line, columns);
            if (!isnan(greatest)) {
                if (found >= 0 && !(greatest > best)) continue;
                best = greatest;
                for (found = line + columns.first; element_at(p, from.image, found) != best;)
                    found++;
                continue;
            }
            for (int64_t at = line + columns.first; at < line + columns.end; at += columns.step) {
                double x = element_at(p, from.image, at);
                if (found >= 0 && !(x > best) && !isnan(x)) continue;
                best = x;
                found = at;
            }
        }
    return found;
}

// `best` has room for a number for each window of a row.
static void locate_rows(const pooling *p, int64_t first, int64_t rows, double *best) {
    const axis *w = &p->axes[WIDTH];
    pn_challenge_loop *challenge = PN_ISA_SELECT(pn_window_loops)->challenge[p->dtype];
    for (int64_t row = first; row < first + rows; row++) {
        int64_t *found = (int64_t *)p->out + row * w->output;
        memset(found, -1, (size_t)w->output * sizeof *found);
        row_source from = source_of(p, row);
        bool is_narrow =
            w->output < FEWEST_LANES || (w->size >= 4 * FEWEST_LANES && w->dilation == 1);
        for (int64_t i = 0; i < w->output && is_narrow; i++)
            found[i] = locate_alone(p, from, taps_of(w, i));
        for (int64_t d = from.depths.first; d < from.depths.end && !is_narrow;
             d += from.depths.step)
            for (int64_t h = from.heights.first; h < from.heights.end; h += from.heights.step)
                for (int64_t tap = 0; tap < w->size; tap++) {
                    int64_t line = (d * p->axes[HEIGHT].input + h) * w->input;
                    int64_t origin = tap * w->dilation - w->padding, end = w->output;
                    int64_t i = origin < 0 ? pn_divide_up(-origin, w->stride) : 0;
                    while (end > i && origin + (end - 1) * w->stride >= w->input)
                        end--;
                    if (i < end)
                        challenge(best + i, found + i, from.image, line + origin + i * w->stride,
                                  w->stride, end - i);
                }
        for (int64_t i = 0; i < w->output; i++)
            found[i] = pn_greatest(found[i], 0);
    }
}

static void pool_rows(void *context, int64_t task, void *scratch) {
    const pooling *p = context;
    int64_t first = task * p->rows_per_task,
            rows = pn_least(p->rows_per_task, p->row_count - first);
    if (p->combine)
        fold_rows(p, first, rows, scratch);
    else
        locate_rows(p, first, rows, scratch);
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
                 .copy = loops->map[PN_COPY][x->dtype]};
    if (launch->variant != PN_POOL_ARGMAX)
        p.combine = loops->map[is_sum ? PN_ADD : PN_MAX][x->dtype];
    for (int i = 0, spatial = x->rank - 4; i < 3; i++, spatial++)
        p.axes[i] = spatial < 0 ? (axis){1, 1, 1, 1, 1, 0}
                                : (axis){x->sizes[spatial + 1],      out->sizes[spatial + 1],
                                         window->sizes[spatial],     window->strides[spatial],
                                         window->dilations[spatial], window->padding[spatial]};
    const axis *w = &p.axes[WIDTH];
    if (w->dilation == 1 && w->stride >= FEWEST_LANES &&
        w->size >= LONG_WINDOW_AREA / w->stride + 2)
        p.fold_window =
            PN_ISA_SELECT(pn_fold_loops)->rows[is_sum ? PN_FOLD_SUM : PN_FOLD_MAX][x->dtype];
    int64_t travel;
    if (!pn_multiply(w->output - 1, w->stride, &travel) || travel > INT64_MAX / 64)
        return pn_out_of_memory();
    p.padded_width = pn_greatest(w->padding + w->input, travel + (w->size - 1) * w->dilation + 1);
    p.row_count = pn_product(out->sizes, out->rank - 1);
    p.rows_per_task = pn_divide_up(TASK_ELEMENTS, p.padded_width);
    return pn_parallel_for(pn_divide_up(p.row_count, p.rows_per_task),
                           2 * p.rows_per_task * p.padded_width * pn_dtype_size(x->dtype),
                           pool_rows, &p);
}
