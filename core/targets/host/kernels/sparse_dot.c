// PN_SPARSE_DOT. A task takes a block of columns or, if those are too few, a range of the targets,
// so the terms of a sum always meet in order. Slices of one element would fill no vector, so many
// outer positions are transposed into columns for them.
#include "targets/host/simd/sparse_dot.h"

#include "base/integer.h"
#include "targets/host/kernels/kernels.h"
#include "targets/host/pool.h"

enum {
    BLOCK_COLUMNS = 1024,
    TRANSPOSED_COLUMNS = 64,
    TRANSPOSED_BYTES = 512 << 10,
    TASK_WORK = 1 << 16
};

typedef struct sparse_dot {
    pn_sparse_product whole; // of the first outer position
    int64_t outer, blocks, ranges, units_per_task, transposed_columns;
} sparse_dot;

static pn_sparse_product at_outer(const sparse_dot *d, int64_t outer) {
    pn_sparse_product p = d->whole;
    p.x = pn_matrix_from(p.x, outer * p.rows, 0);
    p.sums = pn_matrix_from(p.sums, outer * p.end_target, 0);
    return p;
}

static void multiply_blocks(void *context, int64_t task, void *scratch) {
    const sparse_dot *d = context;
    int64_t range = task % d->ranges, first = task / d->ranges * d->units_per_task;
    for (int64_t unit = first; unit < pn_least(first + d->units_per_task, d->outer * d->blocks);
         unit++) {
        pn_sparse_product p = at_outer(d, unit / d->blocks);
        int64_t column = unit % d->blocks * BLOCK_COLUMNS;
        p.x = pn_matrix_from(p.x, 0, column);
        p.sums = pn_matrix_from(p.sums, 0, column);
        p.columns = pn_least(BLOCK_COLUMNS, p.columns - column);
        p.first_target = p.end_target * range / d->ranges;
        p.end_target = p.end_target * (range + 1) / d->ranges;
        PN_ISA_SELECT(pn_sparse_loops)->multiply(&p);
    }
}

static void multiply_transposed(void *context, int64_t task, void *scratch) {
    const sparse_dot *d = context;
    const pn_pack_loops *packing = PN_ISA_SELECT(pn_pack_loops);
    int64_t width = d->transposed_columns, first = task * width;
    pn_sparse_product own = at_outer(d, first), p = own;
    p.columns = pn_least(width, d->outer - first);
    p.x = pn_row_major(scratch, p.sums.dtype, width);
    p.sums = pn_matrix_from(p.x, p.rows, 0);
    packing->copy(p.x.data, width, (pn_matrix){own.x.data, own.x.dtype, 1, p.rows}, p.rows,
                  p.columns);
    PN_ISA_SELECT(pn_sparse_loops)->multiply(&p);
    packing->copy(own.sums.data, p.end_target, pn_transposed(p.sums), p.columns, p.end_target);
}

pn_status pn_host_sparse_dot(const pn_launch *launch) {
    const pn_array *x = &launch->operands[0], *y = launch->results;
    int64_t inner = x->sizes[2], terms = launch->operands[1].sizes[0];
    sparse_dot d = {{pn_row_major(x->data, x->dtype, inner), pn_row_major(y->data, y->dtype, inner),
                     x->sizes[1], inner, 0, y->sizes[1], launch->operands[1].data,
                     launch->operands[2].data,
                     launch->operand_count > 3 ? launch->operands[3].data : NULL, terms},
                    x->sizes[0],
                    pn_divide_up(inner, BLOCK_COLUMNS)};
    int64_t column_bytes = (x->sizes[1] + y->sizes[1]) * pn_dtype_size(y->dtype);
    d.transposed_columns = column_bytes <= TRANSPOSED_BYTES / TRANSPOSED_COLUMNS
                               ? TRANSPOSED_COLUMNS
                               : TRANSPOSED_COLUMNS / 4;
    if (inner == 1 && d.outer > 1 && column_bytes <= TRANSPOSED_BYTES)
        return pn_parallel_for(pn_divide_up(d.outer, d.transposed_columns),
                               d.transposed_columns * column_bytes, multiply_transposed, &d);
    int64_t work = terms * pn_least(inner, BLOCK_COLUMNS);
    d.units_per_task = pn_divide_up(TASK_WORK, work);
    int64_t tasks = pn_divide_up(d.outer * d.blocks, d.units_per_task);
    d.ranges = pn_greatest(1, pn_least(pn_pool_threads() / tasks, work / TASK_WORK));
    return pn_parallel_for(tasks * d.ranges, 0, multiply_blocks, &d);
}
