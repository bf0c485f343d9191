// A three by three convolution of stride 1, in four ninths of the multiplications (Lavin and Gray,
// "Fast Algorithms for Convolutional Neural Networks"). The patches are those of a four by four
// window of stride 2, so they are staged as any others are. A panel of them is transformed,
// multiplied by the transformed filters at each of sixteen points, and transformed back, all in one
// thread's cache.
//
// Larger patches would save more, but round several times worse than the plain sum; these do not.
// They do subtract, which turns an infinity into NaN, so a result that is not finite is given up.
#include <stdatomic.h>
#include <string.h>

#include "base/status.h"
#include "targets/host/kernels/convolution.h"
#include "targets/host/pool.h"
#include "targets/host/simd/loops.h"
#include "targets/host/simd/winograd.h"

enum {
    POINTS = PN_WINOGRAD_POINTS,
    TAPS = 9,
    LINE_FLOATS =
        16, // a cache line, and whole vectors. Strides gain one, to spread over cache sets.
    WIDEST_PANEL = PN_MAX_PANEL_BYTES / sizeof(float),
    GATHERED_CHANNELS = 4,
    BLOCK_CHANNELS = 8 * PN_TILE_ROWS,
    // With fewer channels or panels of patches than these, the transforms cost more than they save.
    FEWEST_CHANNELS = 32,
    FEWEST_PANELS = 2,
    MOST_INPUT_CHANNELS = 1024, // bounds the scratch memory
};

typedef struct winograd {
    const pn_geometry *geometry;
    pn_geometry patches; // its outputs are the patches
    pn_staging staging;
    float *weight, *output;
    float *filters; // [point][output channel][input channel]
    int64_t filter_stride, point_stride, width;
    pn_cuts cuts;
    atomic_bool is_not_finite;
} winograd;

// One panel of patches, in a task's scratch memory.
typedef struct panel {
    pn_interval columns;
    int64_t padded; // to whole vectors
    float *points;  // [point][input channel][column]
    float *sums;    // [output channel][point][column]
    float *lines;   // [output channel][2][2 * column]
} panel;

static int64_t points_stride(const winograd *w) {
    return w->geometry->input_channels * w->width + LINE_FLOATS;
}

static int64_t sums_stride(const winograd *w) { return POINTS * w->width + LINE_FLOATS; }

static bool is_worthwhile(const pn_geometry *g, int64_t width, pn_geometry *patches) {
    *patches = *g;
    for (int i = 1; i < PN_MAX_SPATIAL_RANK; i++) {
        pn_window_axis axis = g->axes[i];
        if (axis.taps != 3 || axis.stride != 1 || axis.dilation != 1) return false;
        patches->axes[i] =
            (pn_window_axis){axis.input, pn_divide_up(axis.output, 2), 4, 2, 1, axis.padding};
    }
    bool has_little_waste = 8 * pn_output_positions(patches) <= 3 * pn_output_positions(g);
    return g->groups == 1 && g->axes[0].taps == 1 && has_little_waste &&
           pn_least(g->input_channels, g->output_channels) >= FEWEST_CHANNELS &&
           g->input_channels <= MOST_INPUT_CHANNELS &&
           g->images * pn_output_positions(patches) >= FEWEST_PANELS * width;
}

static void transform_filters(void *context, int64_t index, void *scratch) {
    const winograd *w = context;
    int64_t inputs = w->geometry->input_channels, stride = w->filter_stride;
    pn_interval outputs = pn_cuts_part(&w->cuts, index).batch;
    memset(scratch, 0, (size_t)(TAPS * stride) * sizeof(float));
    for (int64_t o = outputs.first; o < outputs.first + outputs.count; o++) {
        pn_matrix taps = {w->weight + o * inputs * TAPS, PN_F32, 1, TAPS};
        PN_ISA_SELECT(pn_pack_loops)->copy(scratch, stride, taps, TAPS, inputs);
        PN_ISA_SELECT(pn_winograd_loops)
            ->filters(w->filters + o * stride, w->point_stride, scratch, stride, stride);
    }
}

static void transform_patches(const winograd *w, const panel *p) {
    int64_t positions[WIDEST_PANEL], channels = w->geometry->input_channels;
    pn_staging_locate(&w->staging, p->columns.first, p->columns.count, positions);
    pn_patches some =
        pn_staging_patches(&w->staging, w->staging.data->data, positions, p->columns.count);
    float *gathered = p->sums; // not in use yet
    for (int64_t first = 0; first < channels; first += GATHERED_CHANNELS, some.taps += some.depth) {
        int64_t count = pn_least(GATHERED_CHANNELS, channels - first);
        some.depth = count * POINTS;
        PN_ISA_SELECT(pn_patch_loops)->pack(gathered, &some);
        for (int64_t i = 0; i < count; i++)
            PN_ISA_SELECT(pn_winograd_loops)
                ->patches(p->points + (first + i) * w->width, points_stride(w),
                          gathered + i * POINTS * w->width, w->width, p->padded);
    }
}

static void multiply_points(const winograd *w, const panel *p, pn_interval channels) {
    for (int64_t point = 0; point < POINTS; point++) {
        float *filters = w->filters + point * w->point_stride + channels.first * w->filter_stride;
        pn_matmul product = {
            .rows = channels.count,
            .depth = w->geometry->input_channels,
            .columns = p->padded,
            .a = pn_row_major(filters, PN_F32, w->filter_stride),
            .b = {p->points + point * points_stride(w), PN_F32},
            .c = pn_row_major(p->sums + point * w->width, PN_F32, sums_stride(w)),
        };
        int64_t bytes = channels.count * w->filter_stride * (int64_t)sizeof(float);
        pn_upcoming next = {0};
        if (point + 1 < POINTS) next = (pn_upcoming){(char *)(filters + w->point_stride), 1, bytes};
        PN_ISA_SELECT(pn_tile_loops)->multiply_packed(&product, &next);
    }
}

// A run of patches, side by side in one image, is two lines of the output, less any odd edge.
static void place_lines(const winograd *w, const panel *p, pn_interval channels) {
    const pn_geometry *g = w->geometry;
    int64_t across = w->patches.axes[2].output, down = w->patches.axes[1].output;
    int64_t width = g->axes[2].output, height = g->axes[1].output, area = pn_output_positions(g);
    for (int64_t done = 0, count; done < p->columns.count; done += count) {
        int64_t column = p->columns.first + done, plane = column / across / down;
        int64_t x = 2 * (column % across), y = 2 * (column / across % down);
        int64_t image = plane / g->axes[0].output, z = plane % g->axes[0].output;
        count = pn_least(across - x / 2, p->columns.count - done);
        float *to = w->output + (image * g->output_channels + channels.first) * area +
                    (z * height + y) * width + x;
        for (int64_t line = 0; line < pn_least(2, height - y); line++)
            pn_move(sizeof(float), (pn_plane){to + line * width, area, 1},
                    (pn_plane){p->lines + 2 * (line * w->width + done), 4 * w->width, 1},
                    channels.count, pn_least(2 * count, width - x));
    }
}

static void convolve_part(void *context, int64_t index, void *scratch) {
    winograd *w = context;
    pn_part part = pn_cuts_part(&w->cuts, index);
    panel p = {.points = scratch};
    p.sums = p.points + POINTS * points_stride(w);
    p.lines = p.sums + BLOCK_CHANNELS * sums_stride(w);
    int64_t block = pn_even_block(part.rows.count, BLOCK_CHANNELS, PN_TILE_ROWS);
    for (int64_t done = 0; done < part.columns.count && !w->is_not_finite; done += w->width) {
        p.columns =
            (pn_interval){part.columns.first + done, pn_least(w->width, part.columns.count - done)};
        p.padded = pn_least(pn_round_up(p.columns.count, LINE_FLOATS), w->width);
        transform_patches(w, &p);
        for (int64_t row = 0; row < part.rows.count; row += block) {
            pn_interval channels = {part.rows.first + row, pn_least(block, part.rows.count - row)};
            multiply_points(w, &p, channels);
            for (int64_t i = 0; i < channels.count; i++)
                if (!PN_ISA_SELECT(pn_winograd_loops)
                         ->outputs(p.lines + 4 * i * w->width, 2 * w->width,
                                   p.sums + i * sums_stride(w), w->width, p.padded))
                    w->is_not_finite = true;
            place_lines(w, &p, channels);
        }
    }
}

static pn_status convolve(winograd *w) {
    const pn_geometry *g = w->geometry;
    int64_t size = sizeof(float), depth = POINTS * g->input_channels;
    PN_TRY(pn_parallel_for(pn_cuts_for_copies(&w->cuts, g->output_channels, depth),
                           TAPS * w->filter_stride * size, transform_filters, w));
    PN_TRY(pn_staging_fill(&w->staging));
    w->cuts.batch = (pn_cut){1, 1};
    w->cuts.rows = (pn_cut){g->output_channels, PN_TILE_ROWS};
    w->cuts.columns = (pn_cut){g->images * pn_output_positions(&w->patches), w->width};
    int64_t floats = POINTS * points_stride(w) + BLOCK_CHANNELS * (sums_stride(w) + 4 * w->width);
    return pn_parallel_for(pn_cuts_choose(&w->cuts, depth), floats * size, convolve_part, w);
}

pn_status pn_convolve_winograd(const pn_geometry *g, pn_convolution_tensors tensors,
                               bool *is_done) {
    winograd w = {g, .weight = tensors.weight, .output = tensors.output};
    *is_done = false;
    w.width = PN_ISA_SELECT(pn_tile_loops)->panel_bytes / (int64_t)sizeof(float);
    if (!is_worthwhile(g, w.width, &w.patches)) return PN_OK;
    w.filter_stride = pn_round_up(g->input_channels, LINE_FLOATS);
    w.point_stride = g->output_channels * w.filter_stride + LINE_FLOATS;
    PN_TRY(pn_staging_create(&w.patches, tensors.input, tensors.dtype, &w.staging));
    pn_block *filters;
    pn_status status = pn_block_create(w.point_stride, POINTS * sizeof(float), &filters);
    if (status == PN_OK) {
        w.filters = filters->data;
        status = convolve(&w);
    }
    pn_block_release(filters);
    pn_staging_release(&w.staging);
    *is_done = !w.is_not_finite;
    return status;
}
