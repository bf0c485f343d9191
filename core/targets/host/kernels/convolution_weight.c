// A weight's gradient is, for each group, output[channel, column] times the transposed patches.
// The sum runs over the columns, which are the images and their positions, a block at a time: both
// factors of a block are copied out as plain matrices, and multiplied as any others are. The
// result is often small beside its sum, so the columns are cut into slices that threads can share.
#include <string.h>

#include "base/status.h"
#include "targets/host/kernels/convolution.h"
#include "targets/host/kernels/matmul.h"
#include "targets/host/pool.h"
#include "targets/host/simd/loops.h"

enum {
    BLOCK_CHANNELS = 192,
    BLOCK_TAPS = 64,
    BLOCK_COLUMNS = 320, // a multiple of every panel's width
    // An odd number of cache lines of f32, so that the rows of a copy fall in different cache sets.
    COPY_STRIDE = BLOCK_COLUMNS + 16,
    LEAST_SLICE_BLOCKS = 4,
    MOST_SLICES = 16,
    MOST_PARTIAL_SUMS = 512 << 10,
};

typedef struct backward {
    const pn_geometry *geometry;
    const pn_microkernel *kernel;
    pn_staging staging;
    pn_matrix output; // [image and group and channel, position]
    pn_matrix weight; // [slice and group and channel, tap]
    int64_t slices, slice_columns;
    pn_matmul largest;
    pn_matmul_plan plan;
    pn_cuts cuts;
} backward;

static int64_t padded(const backward *b, int64_t columns) {
    return pn_round_up(columns, b->kernel->depth_unit);
}

static void copy_output(const backward *b, pn_matrix to, int64_t group, pn_interval channels,
                        pn_interval columns) {
    const pn_geometry *g = b->geometry;
    int64_t positions = b->output.row_stride;
    int64_t image = columns.first / positions, position = columns.first % positions;
    for (int64_t done = 0, count; done < columns.count; done += count, image++, position = 0) {
        count = pn_least(positions - position, columns.count - done);
        int64_t row = (image * g->groups + group) * g->output_channels + channels.first;
        pn_matmul piece = {channels.count, count, .a = pn_matrix_from(b->output, row, position)};
        b->kernel->copy(pn_matrix_from(to, 0, done), &piece, padded(b, done + count) - done);
    }
}

// For a kernel that takes bfloat16, they pass through `room` as floats.
static void copy_patches(const backward *b, pn_matrix to, const pn_patches *patches, float *room) {
    bool narrows = to.dtype != patches->dtype;
    PN_ISA_SELECT(pn_patch_loops)->copy(narrows ? room : to.data, COPY_STRIDE, patches);
    int64_t count = padded(b, patches->columns);
    for (int64_t k = 0; narrows && k < patches->depth; k++, room += COPY_STRIDE) {
        memset(room + patches->columns, 0, (size_t)(count - patches->columns) * sizeof *room);
        PN_ISA_SELECT(pn_convert_loops)
            ->convert[to.dtype][PN_F32](pn_matrix_from(to, k, 0).data, &(pn_span){room}, count,
                                        NULL);
    }
}

static void add_block(const backward *b, int64_t group, pn_interval channels, pn_interval taps,
                      pn_interval columns, const int64_t *positions, char *scratch) {
    pn_matmul product = b->largest;
    product.a.data = scratch + b->plan.scratch_bytes;
    product.b.data = pn_matrix_from(product.a, b->largest.rows, 0).data;
    product.rows = channels.count;
    product.depth = padded(b, columns.count);
    product.accumulates = columns.first % b->slice_columns > 0;
    copy_output(b, product.a, group, channels, columns);

    const void *staged = pn_staging_group(&b->staging, group);
    int64_t slice = columns.first / b->slice_columns;
    int64_t row =
        (slice * b->geometry->groups + group) * b->geometry->output_channels + channels.first;
    for (int64_t done = 0; done < taps.count; done += BLOCK_TAPS) {
        pn_patches patches = pn_staging_patches(&b->staging, staged, positions, columns.count);
        patches.taps += taps.first + done;
        patches.depth = product.columns = pn_least(BLOCK_TAPS, taps.count - done);
        pn_matrix rows = pn_transposed(product.b);
        copy_patches(b, rows, &patches, pn_matrix_from(rows, b->largest.columns, 0).data);
        product.c = pn_matrix_from(b->weight, row, taps.first + done);
        pn_matmul_run(&b->plan, &product, scratch);
    }
}

static void sum_part(void *context, int64_t index, void *scratch) {
    const backward *b = context;
    pn_part part = pn_cuts_part(&b->cuts, index / b->slices);
    int64_t first = index % b->slices * b->slice_columns, positions[BLOCK_COLUMNS];
    int64_t end = pn_least(first + b->slice_columns, b->geometry->images * b->output.row_stride);
    int64_t block_channels = pn_even_block(part.rows.count, BLOCK_CHANNELS, PN_TILE_ROWS);
    for (int64_t column = first; column < end; column += b->largest.depth) {
        pn_interval columns = {column, pn_least(b->largest.depth, end - column)};
        pn_staging_locate(&b->staging, columns.first, columns.count, positions);
        for (int64_t group = part.batch.first; group < part.batch.first + part.batch.count; group++)
            for (int64_t done = 0; done < part.rows.count; done += block_channels) {
                pn_interval channels = {part.rows.first + done,
                                        pn_least(block_channels, part.rows.count - done)};
                add_block(b, group, channels, part.columns, columns, positions, scratch);
            }
    }
}

// Slices change the order of summation, so they follow from the shape alone.
static void choose_slices(backward *b, int64_t columns, int64_t weights) {
    int64_t blocks = pn_divide_up(columns, b->largest.depth);
    int64_t most =
        pn_least(pn_least(blocks / LEAST_SLICE_BLOCKS, MOST_PARTIAL_SUMS / weights), MOST_SLICES);
    b->slice_columns = pn_divide_up(blocks, pn_greatest(most, 1)) * b->largest.depth;
    b->slices = pn_divide_up(columns, b->slice_columns);
}

static pn_status sum_slices(backward *b, int64_t weights, int64_t tasks, int64_t scratch_bytes) {
    if (b->slices == 1) return pn_parallel_for(tasks, scratch_bytes, sum_part, b);
    void *result = b->weight.data;
    int64_t bytes = weights * pn_dtype_size(b->weight.dtype);
    pn_block *partials;
    PN_TRY(pn_block_create(b->slices, bytes, &partials));
    b->weight.data = partials->data;
    pn_status status = pn_parallel_for(tasks * b->slices, scratch_bytes, sum_part, b);
    for (int64_t i = 1; i < b->slices && status == PN_OK; i++) {
        pn_span terms[] = {{i == 1 ? partials->data : result},
                           {(char *)partials->data + i * bytes}};
        PN_ISA_SELECT(pn_map_loops)->map[PN_ADD][b->weight.dtype](result, terms, weights, NULL);
    }
    pn_block_release(partials);
    return status;
}

pn_status pn_convolve_weight(const pn_geometry *g, pn_convolution_tensors tensors) {
    backward b = {g, pn_convolution_kernel(g, tensors.dtype),
                  .output = pn_row_major(tensors.output, tensors.dtype, pn_output_positions(g))};
    PN_TRY(pn_staging_create(g, tensors.input, tensors.dtype, &b.staging));
    pn_dtype dtype = b.kernel->factor_dtype;
    int64_t columns = g->images * pn_output_positions(g), taps = b.staging.depth;
    b.weight = pn_row_major(tensors.weight, b.staging.dtype, taps);
    b.largest = (pn_matmul){
        .rows = pn_least(g->output_channels, BLOCK_CHANNELS),
        .depth = padded(&b, pn_even_block(columns, BLOCK_COLUMNS, 16)),
        .columns = pn_least(taps, BLOCK_TAPS),
        .a = pn_row_major(NULL, dtype, COPY_STRIDE),
        .b = pn_transposed(pn_row_major(NULL, dtype, COPY_STRIDE)),
        .c = b.weight,
    };
    b.plan = pn_matmul_plan_for(&b.largest);
    b.cuts.batch = (pn_cut){g->groups, 1};
    b.cuts.rows = (pn_cut){g->output_channels, b.plan.row_unit};
    b.cuts.columns = (pn_cut){taps, b.plan.panel_columns};
    int64_t copies_bytes =
        (b.largest.rows + b.largest.columns) * COPY_STRIDE * pn_dtype_size(dtype);
    if (dtype != b.staging.dtype)
        copies_bytes += b.largest.columns * COPY_STRIDE * (int64_t)sizeof(float);
    int64_t weights = g->groups * g->output_channels * taps;
    choose_slices(&b, columns, weights);
    // With slices enough for every thread, cutting the result would only repeat the copies.
    b.cuts.batch.parts = b.cuts.rows.parts = b.cuts.columns.parts = 1;
    int64_t tasks =
        b.slices >= 2 * pn_pool_threads() ? 1 : pn_cuts_choose(&b.cuts, b.slice_columns);
    pn_status status = pn_staging_fill(&b.staging);
    if (status == PN_OK)
        status = sum_slices(&b, weights, tasks, b.plan.scratch_bytes + copies_bytes);
    pn_staging_release(&b.staging);
    return status;
}
