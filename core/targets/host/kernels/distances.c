// PN_DISTANCES. A task packs one panel of the second points, and runs a block of the first past it.
#include "base/integer.h"
#include "targets/host/kernels/kernels.h"
#include "targets/host/kernels/matmul.h"
#include "targets/host/pool.h"

enum { BLOCK_ROWS = 256, BLOCK_DEPTH = 128 };

typedef struct distances {
    const pn_launch *launch;
    int64_t width, panels, blocks;
} distances;

static pn_matrix matrix_at(const pn_array *x, int64_t batch) {
    pn_matrix matrix = pn_last_matrix(x);
    matrix.data = (float *)x->data + batch * x->strides[0];
    return matrix;
}

static void sum_block(void *context, int64_t task, void *scratch) {
    const distances *d = context;
    const pn_array *a = &d->launch->operands[0], *b = &d->launch->operands[1];
    int64_t batch = task / d->panels / d->blocks, row = task / d->panels % d->blocks * BLOCK_ROWS;
    pn_matmul whole = {a->sizes[1],
                       a->sizes[2],
                       b->sizes[1],
                       matrix_at(a, batch),
                       pn_transposed(matrix_at(b, batch)),
                       matrix_at(d->launch->results, batch)};
    for (int64_t k = 0; k < whole.depth; k += BLOCK_DEPTH) {
        pn_matmul p = pn_matmul_from(&whole, row, k, task % d->panels * d->width);
        p.rows = pn_least(p.rows, BLOCK_ROWS);
        p.depth = pn_least(p.depth, BLOCK_DEPTH);
        p.columns = pn_least(p.columns, d->width);
        p.accumulates = k > 0;
        PN_ISA_SELECT(pn_pack_loops)->pack(scratch, p.b, p.depth, p.columns);
        p.b.data = scratch;
        PN_ISA_SELECT(pn_distance_loops)->sum_differences(&p, d->launch->variant);
    }
}

pn_status pn_host_distances(const pn_launch *launch) {
    const int64_t *sizes = launch->results->sizes;
    int64_t panel_bytes = PN_ISA_SELECT(pn_tile_loops)->panel_bytes,
            width = panel_bytes / (int64_t)sizeof(float);
    distances d = {launch, width, pn_divide_up(sizes[2], width),
                   pn_divide_up(sizes[1], BLOCK_ROWS)};
    return pn_parallel_for(sizes[0] * d.blocks * d.panels, BLOCK_DEPTH * panel_bytes, sum_block,
                           &d);
}
