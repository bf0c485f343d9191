// A convolution's output is, for each group, weight[channel, depth] times patches[depth, column].
// The weight is read in place, and the patches are packed a block at a time from the staged input.
// Columns run on from one image into the next, so small images still fill the panels. A group with
// very few output channels, as in a depthwise layer, would not repay packing, and skips it.
#include <string.h>

#include "base/status.h"
#include "targets/host/kernels/convolution.h"
#include "targets/host/pool.h"

enum {
    BLOCK_ROWS = 512,
    BLOCK_COLUMNS = 128, // a multiple of every panel's width
    DEPTH_BYTES = 1536,
    LARGE_IMAGE = 4 * BLOCK_COLUMNS, // beside this, one ragged panel is little waste
    UNPACKED_CHANNELS = 2,
    LINES_AT_ONCE = 128,
    SMALL_GROUP_BYTES = 256 << 10,
};

typedef struct forward {
    const pn_geometry *geometry;
    const pn_microkernel *kernel;
    pn_staging staging;
    pn_matrix weight; // [group and channel, depth]
    pn_matrix output; // [image and group and channel, position]
    int64_t block_depth, panels_bytes, sums_bytes;
    pn_cuts cuts;
} forward;

static pn_matrix output_at(const forward *f, int64_t group, int64_t channel, int64_t column) {
    const pn_geometry *g = f->geometry;
    int64_t positions = f->output.row_stride, image = column / positions;
    return pn_matrix_from(f->output, (image * g->groups + group) * g->output_channels + channel,
                          column % positions);
}

static int64_t left_in_image(const forward *f, int64_t column) {
    return f->output.row_stride - column % f->output.row_stride;
}

// What the rows of `patches` from k on will read, where that is one span in each phase.
static pn_upcoming memory_of(const forward *f, pn_patches patches, int64_t k) {
    const pn_staging *s = &f->staging;
    int64_t taps = pn_tap_count(f->geometry), size = pn_dtype_size(s->dtype);
    int64_t reach = patches.taps[taps - 1] % s->phase_size;
    int64_t span = patches.positions[patches.columns - 1] - patches.positions[0] + reach + 1;
    if (k >= s->depth || span > s->phase_size) return (pn_upcoming){0};
    int64_t first = k / taps, end = pn_divide_up(pn_least(k + f->block_depth, s->depth), taps);
    return (pn_upcoming){
        .data =
            (const char *)patches.data + (first * s->channel_size + patches.positions[0]) * size,
        .runs = (end - first) * (s->channel_size / s->phase_size),
        .run_bytes = span * size,
        .stride_bytes = s->phase_size * size,
    };
}

// The weight is copied to `room` only if zeros must follow its rows.
static void pack_factors(const forward *f, pn_matmul *product, const pn_patches *patches,
                         void *room) {
    int64_t padded_depth = pn_round_up(product->depth, f->kernel->depth_unit);
    if (f->weight.dtype == patches->dtype)
        PN_ISA_SELECT(pn_patch_loops)->pack(product->b.data, patches);
    else
        PN_ISA_SELECT(pn_patch_loops)->pack_pairs(product->b.data, patches, padded_depth);
    if (padded_depth == product->depth) return;
    pn_matrix padded = pn_row_major(room, f->weight.dtype, padded_depth);
    f->kernel->copy(padded, product, padded_depth);
    product->a = padded;
    product->depth = padded_depth;
}

static void multiply_block(const forward *f, int64_t group, pn_interval rows, pn_interval columns,
                           char *scratch) {
    int64_t positions[BLOCK_COLUMNS];
    pn_staging_locate(&f->staging, columns.first, columns.count, positions);
    pn_patches patches = pn_staging_patches(&f->staging, pn_staging_group(&f->staging, group),
                                            positions, columns.count);
    bool spans_images = columns.count > left_in_image(f, columns.first);
    pn_matmul product = {
        .rows = rows.count,
        .columns = columns.count,
        .b = {scratch, patches.dtype},
        .c = spans_images ? pn_row_major(scratch + f->panels_bytes, patches.dtype, BLOCK_COLUMNS)
                          : output_at(f, group, rows.first, columns.first),
    };
    for (int64_t k = 0; k < patches.depth; k += f->block_depth) {
        pn_patches block = patches;
        block.taps += k;
        block.depth = product.depth = pn_least(f->block_depth, patches.depth - k);
        product.a = pn_matrix_from(f->weight, group * f->geometry->output_channels + rows.first, k);
        product.accumulates = k > 0;
        pack_factors(f, &product, &block, scratch + f->panels_bytes + f->sums_bytes);
        pn_upcoming upcoming = memory_of(f, patches, k + f->block_depth);
        f->kernel->multiply(&product, &upcoming);
    }
    for (int64_t done = 0, count; spans_images && done < columns.count; done += count) {
        count = pn_least(left_in_image(f, columns.first + done), columns.count - done);
        pn_matrix to = output_at(f, group, rows.first, columns.first + done);
        PN_ISA_SELECT(pn_pack_loops)
            ->copy(to.data, to.row_stride, pn_matrix_from(product.c, 0, done), rows.count, count);
    }
}

static void multiply_part(void *context, int64_t index, void *scratch) {
    const forward *f = context;
    pn_part part = pn_cuts_part(&f->cuts, index);
    int64_t end = part.columns.first + part.columns.count;
    int64_t block_rows = pn_even_block(part.rows.count, BLOCK_ROWS, 1);
    int64_t block_columns = pn_even_block(part.columns.count, BLOCK_COLUMNS, f->cuts.columns.unit);
    for (int64_t group = part.batch.first; group < part.batch.first + part.batch.count; group++)
        for (int64_t row = 0; row < part.rows.count; row += block_rows) {
            pn_interval rows = {part.rows.first + row, pn_least(block_rows, part.rows.count - row)};
            for (int64_t column = part.columns.first, count; column < end; column += count) {
                count = pn_least(block_columns, end - column);
                if (f->output.row_stride >= LARGE_IMAGE)
                    count = pn_least(count, left_in_image(f, column));
                multiply_block(f, group, rows, (pn_interval){column, count}, scratch);
            }
        }
}

static pn_status convolve_packed(forward *f) {
    const pn_geometry *g = f->geometry;
    int64_t size = pn_dtype_size(f->output.dtype), factor_size = pn_dtype_size(f->weight.dtype);
    int64_t depth = f->staging.depth, unit = f->kernel->depth_unit;
    int64_t rows = pn_least(g->output_channels, BLOCK_ROWS);
    PN_TRY(pn_staging_fill(&f->staging));
    f->block_depth =
        pn_round_up(pn_even_block(depth, DEPTH_BYTES / factor_size, pn_greatest(unit, 8)), unit);
    f->panels_bytes = f->block_depth * BLOCK_COLUMNS * factor_size;
    f->sums_bytes = rows * BLOCK_COLUMNS * size;
    f->cuts.batch = (pn_cut){g->groups, 1};
    f->cuts.rows = (pn_cut){g->output_channels, f->kernel->tile_rows};
    f->cuts.columns = (pn_cut){g->images * pn_output_positions(g),
                               PN_ISA_SELECT(pn_tile_loops)->panel_bytes / size};
    int64_t copy_bytes = depth % unit == 0 ? 0 : rows * f->block_depth * factor_size;
    return pn_parallel_for(pn_cuts_choose(&f->cuts, depth),
                           f->panels_bytes + f->sums_bytes + copy_bytes, multiply_part, f);
}

// `group` runs over images too.
static void weigh_group(const forward *f, int64_t group, const void *staged, pn_interval lines) {
    const pn_geometry *g = f->geometry;
    const pn_patch_loops *loops = PN_ISA_SELECT(pn_patch_loops);
    int64_t width = g->axes[2].output, positions[LINES_AT_ONCE];
    pn_matrix weight = pn_matrix_from(f->weight, group % g->groups * g->output_channels, 0);
    for (int64_t done = 0; done < lines.count; done += LINES_AT_ONCE) {
        int64_t line = lines.first + done, count = pn_least(LINES_AT_ONCE, lines.count - done);
        pn_staging_locate_lines(&f->staging, line, count, positions);
        pn_patches patches = pn_staging_patches(&f->staging, staged, positions, count * width);
        pn_matrix to = pn_matrix_from(f->output, group * g->output_channels, line * width);
        for (int64_t channel = 0; channel < g->output_channels; channel++)
            loops->weigh_lines(pn_matrix_from(to, channel, 0).data,
                               pn_matrix_from(weight, channel, 0).data, &patches, width);
    }
}

static void weigh_part(void *context, int64_t index, void *scratch) {
    const forward *f = context;
    const pn_staging *s = &f->staging;
    int64_t channels = f->geometry->input_channels;
    pn_part part = pn_cuts_part(&f->cuts, index);
    if (!s->data) memset((char *)scratch + s->bytes / f->cuts.batch.size, 0, PN_MAX_PANEL_BYTES);
    for (int64_t group = part.batch.first; group < part.batch.first + part.batch.count; group++) {
        if (!s->data) pn_staging_copy(s, scratch, (pn_interval){group * channels, channels});
        weigh_group(f, group, s->data ? pn_staging_group(s, group) : scratch, part.rows);
    }
}

// Memory bounds this, so a small group is staged by the task that reads it, and never leaves cache.
static pn_status convolve_unpacked(forward *f) {
    const pn_geometry *g = f->geometry;
    f->cuts.batch = (pn_cut){g->images * g->groups, 1};
    f->cuts.rows = (pn_cut){g->axes[0].output * g->axes[1].output, 1};
    f->cuts.columns = (pn_cut){g->axes[2].output, g->axes[2].output};
    int64_t tasks = pn_cuts_choose(&f->cuts, f->staging.depth * g->output_channels);
    int64_t group_bytes = f->staging.bytes / f->cuts.batch.size;
    if (group_bytes <= SMALL_GROUP_BYTES)
        return pn_parallel_for(tasks, group_bytes + PN_MAX_PANEL_BYTES, weigh_part, f);
    PN_TRY(pn_staging_fill(&f->staging));
    return pn_parallel_for(tasks, 0, weigh_part, f);
}

const pn_microkernel *pn_convolution_kernel(const pn_geometry *g, pn_dtype dtype) {
    return g->output_channels <= UNPACKED_CHANNELS ? pn_plain_microkernel_for(dtype)
                                                   : pn_microkernel_for(dtype, pn_isa_current());
}

pn_status pn_convolve_prepared(const pn_geometry *g, pn_convolution_tensors tensors) {
    forward f = {g, pn_convolution_kernel(g, tensors.dtype)};
    bool is_done = false;
    if (f.kernel->factor_dtype == PN_F32) PN_TRY(pn_convolve_winograd(g, tensors, &is_done));
    if (is_done) return PN_OK;
    PN_TRY(pn_staging_create(g, tensors.input, tensors.dtype, &f.staging));
    f.weight = pn_row_major(tensors.weight, f.kernel->factor_dtype, f.staging.depth);
    f.output = pn_row_major(tensors.output, f.staging.dtype, pn_output_positions(g));
    pn_status status =
        g->output_channels <= UNPACKED_CHANNELS ? convolve_unpacked(&f) : convolve_packed(&f);
    pn_staging_release(&f.staging);
    return status;
}

pn_status pn_convolve_output(const pn_geometry *g, pn_convolution_tensors tensors) {
    if (pn_convolution_kernel(g, tensors.dtype)->factor_dtype == tensors.dtype)
        return pn_convolve_prepared(g, tensors);
    int64_t count = g->groups * g->output_channels * g->input_channels * pn_tap_count(g);
    pn_block *widened;
    PN_TRY(pn_block_create(count, sizeof(float), &widened));
    pn_matrix weight = pn_row_major(tensors.weight, tensors.dtype, count);
    PN_ISA_SELECT(pn_pack_loops)->copy(widened->data, count, weight, 1, count);
    tensors.weight = widened->data;
    pn_status status = pn_convolve_prepared(g, tensors);
    pn_block_release(widened);
    return status;
}
