// A weight's gradient is, for each group, output[channel, column] times the transposed patches.
// The sum runs over the columns, which are the images and their positions, a block at a time: both
// factors of a block are copied out as plain matrices, and multiplied as any others are.
#include "base/status.h"
#include "targets/host/kernels/convolution.h"
#include "targets/host/kernels/matmul.h"
#include "targets/host/pool.h"

enum {
    BLOCK_CHANNELS = 192,
    BLOCK_TAPS = 64,
    BLOCK_COLUMNS = 320, // a multiple of every panel's width
    // An odd number of cache lines of f32, so that the rows of a copy fall in different cache sets.
    COPY_STRIDE = BLOCK_COLUMNS + 16,
};

typedef struct backward {
    const pn_geometry *geometry;
    pn_staging staging;
    pn_matrix output; // [image and group and channel, position]
    pn_matrix weight; // [group and channel, tap]
    pn_matmul largest;
    pn_matmul_plan plan;
    pn_cuts cuts;
} backward;

static void copy_output(const backward *b, pn_matrix to, int64_t group, pn_interval channels,
                        pn_interval columns) {
    const pn_geometry *g = b->geometry;
    int64_t positions = b->output.row_stride;
    int64_t image = columns.first / positions, position = columns.first % positions;
    for (int64_t done = 0, count; done < columns.count; done += count, image++, position = 0) {
        count = pn_least(positions - position, columns.count - done);
        int64_t row = (image * g->groups + group) * g->output_channels + channels.first;
        PN_ISA_SELECT(pn_pack_loops)
            ->copy(pn_matrix_from(to, 0, done).data, to.row_stride,
                   pn_matrix_from(b->output, row, position), channels.count, count);
    }
}

static void add_block(const backward *b, int64_t group, pn_interval channels, pn_interval taps,
                      pn_interval columns, const int64_t *positions, char *scratch) {
    pn_matmul product = b->largest;
    product.a.data = scratch + b->plan.scratch_bytes;
    product.b.data = pn_matrix_from(product.a, b->largest.rows, 0).data;
    product.rows = channels.count;
    product.depth = columns.count;
    product.accumulates = columns.first > 0;
    copy_output(b, product.a, group, channels, columns);

    const void *staged = pn_staging_group(&b->staging, group);
    int64_t row = group * b->geometry->output_channels + channels.first;
    for (int64_t done = 0; done < taps.count; done += BLOCK_TAPS) {
        pn_patches patches = pn_staging_patches(&b->staging, staged, positions, columns.count);
        patches.taps += taps.first + done;
        patches.depth = product.columns = pn_least(BLOCK_TAPS, taps.count - done);
        PN_ISA_SELECT(pn_patch_loops)->copy(product.b.data, COPY_STRIDE, &patches);
        product.c = pn_matrix_from(b->weight, row, taps.first + done);
        pn_matmul_run(&b->plan, &product, scratch);
    }
}

static void sum_part(void *context, int64_t index, void *scratch) {
    const backward *b = context;
    pn_part part = pn_cuts_part(&b->cuts, index);
    int64_t total = b->geometry->images * b->output.row_stride, positions[BLOCK_COLUMNS];
    int64_t block_channels = pn_even_block(part.rows.count, BLOCK_CHANNELS, PN_TILE_ROWS);
    for (int64_t column = 0; column < total; column += b->largest.depth) {
        pn_interval columns = {column, pn_least(b->largest.depth, total - column)};
        pn_staging_locate(&b->staging, columns.first, columns.count, positions);
        for (int64_t group = part.batch.first; group < part.batch.first + part.batch.count; group++)
            for (int64_t done = 0; done < part.rows.count; done += block_channels) {
                pn_interval channels = {part.rows.first + done,
                                        pn_least(block_channels, part.rows.count - done)};
                add_block(b, group, channels, part.columns, columns, positions, scratch);
            }
    }
}

pn_status pn_convolve_weight(const pn_geometry *g, pn_convolution_tensors tensors) {
    backward b = {g, .output = pn_row_major(tensors.output, tensors.dtype, pn_output_positions(g))};
    PN_TRY(pn_staging_create(g, tensors.input, tensors.dtype, &b.staging));
    pn_dtype dtype = b.staging.dtype;
    int64_t columns = g->images * pn_output_positions(g), taps = b.staging.depth;
    b.weight = pn_row_major(tensors.weight, dtype, taps);
    b.largest = (pn_matmul){
        .rows = pn_least(g->output_channels, BLOCK_CHANNELS),
        .depth = pn_even_block(columns, BLOCK_COLUMNS, 16),
        .columns = pn_least(taps, BLOCK_TAPS),
        .a = pn_row_major(NULL, dtype, COPY_STRIDE),
        .b = pn_transposed(pn_row_major(NULL, dtype, COPY_STRIDE)),
        .c = b.weight,
    };
    b.plan = pn_matmul_plan_for(&b.largest);
    b.cuts.batch = (pn_cut){g->groups, 1};
    b.cuts.rows = (pn_cut){g->output_channels, PN_TILE_ROWS};
    b.cuts.columns = (pn_cut){taps, b.plan.panel_columns};
    int64_t copies_bytes =
        (b.largest.rows + b.largest.columns) * COPY_STRIDE * pn_dtype_size(dtype);
    int64_t tasks = pn_cuts_choose(&b.cuts, columns);
    pn_status status = pn_staging_fill(&b.staging);
    if (status == PN_OK)
        status = pn_parallel_for(tasks, b.plan.scratch_bytes + copies_bytes, sum_part, &b);
    pn_staging_release(&b.staging);
    return status;
}
