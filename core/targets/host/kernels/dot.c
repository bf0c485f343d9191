// PN_DOT: shares a batch of matrix products among the threads. All tasks follow one plan, made for
// the whole product, so it does not matter to the bits how the results are cut between them.
#include <string.h>

#include "base/integer.h"
#include "base/status.h"
#include "targets/host/kernels/cuts.h"
#include "targets/host/kernels/kernels.h"
#include "targets/host/kernels/matmul.h"
#include "targets/host/memory.h"
#include "targets/host/pool.h"

typedef struct dot {
    const pn_array *a, *b;
    int batch_rank;
    pn_matmul first;
    int64_t slices; // if more than one, the batch is of slices of a single product's depth
    bool is_plain;  // so it has no plan
    pn_matmul_plan plan;
    pn_cuts cuts;
} dot;

// Batch axes that share b, and only continue the rows of `a`, make one taller product.
static void fold_batch_into_rows(dot *d) {
    pn_matmul *p = &d->first;
    for (; d->batch_rank > 0; d->batch_rank--) {
        int axis = d->batch_rank - 1;
        if (d->a->sizes[axis] == 1) continue;
        if (d->b->strides[axis] != 0) return;
        if (p->rows == 1) p->a.row_stride = d->a->strides[axis];
        if (d->a->strides[axis] != p->rows * p->a.row_stride) return;
        p->rows *= d->a->sizes[axis];
    }
}

// A single column lies in memory as a single row does, and the loops are built for rows.
static void turn_column_into_row(pn_matmul *p) {
    pn_matrix a = p->a;
    p->a = pn_transposed(p->b);
    p->b = pn_transposed(a);
    p->columns = p->c.row_stride = p->rows;
    p->rows = 1;
}

static pn_matmul product_at(const dot *d, int64_t index) {
    pn_matmul p = d->first;
    p.c = pn_matrix_from(p.c, index * p.rows, 0);
    if (d->slices > 1) {
        int64_t k = p.depth * index / d->slices;
        p.depth = p.depth * (index + 1) / d->slices - k;
        p.a = pn_matrix_from(p.a, 0, k);
        p.b = pn_matrix_from(p.b, k, 0);
        return p;
    }
    for (int axis = d->batch_rank - 1; index > 0; index /= d->a->sizes[axis--]) {
        int64_t position = index % d->a->sizes[axis];
        p.a.data = (char *)p.a.data + position * d->a->strides[axis] * pn_dtype_size(p.a.dtype);
        p.b.data = (char *)p.b.data + position * d->b->strides[axis] * pn_dtype_size(p.b.dtype);
    }
    return p;
}

static void run_task(void *context, int64_t index, void *scratch) {
    const dot *d = context;
    pn_part part = pn_cuts_part(&d->cuts, index);
    int axis = d->batch_rank - 1;
    for (int64_t i = part.batch.first, end = i + part.batch.count; i < end;) {
        pn_matmul whole = product_at(d, i);
        pn_matmul p = pn_matmul_from(&whole, part.rows.first, 0, part.columns.first);
        p.rows = part.rows.count;
        p.later_columns = p.columns - part.columns.count;
        p.columns = part.columns.count;
        pn_batch batch = {1};
        if (d->is_plain && axis >= 0)
            batch = (pn_batch){pn_least(end - i, d->a->sizes[axis] - i % d->a->sizes[axis]),
                               d->a->strides[axis], d->b->strides[axis],
                               whole.rows * whole.c.row_stride};
        if (d->is_plain)
            PN_ISA_SELECT(pn_plain_loops)->multiply[p.c.dtype](&p, batch);
        else
            pn_matmul_run(&d->plan, &p, scratch);
        i += batch.count;
    }
}

// Each task takes a piece of every stream, so a thread's next task finds its memory on the way.
static pn_status run_streams(dot *d, int64_t tasks) {
    pn_matmul *p = &d->first;
    pn_block *widened = NULL;
    if (d->plan.copies_a) { // once, and not in each task
        PN_TRY(pn_block_create(p->rows * p->depth, pn_dtype_size(p->c.dtype), &widened));
        pn_matrix a = pn_row_major(widened->data, p->c.dtype, p->depth);
        d->plan.kernel->copy(a, p, p->depth);
        d->plan.copies_a = false;
        p->a = a;
    }
    d->cuts.columns = (pn_cut){p->columns / PN_STREAMS, 1, tasks};
    p->columns = p->stream_gap = d->cuts.columns.size;
    pn_status status = pn_parallel_for(tasks, 0, run_task, d);
    pn_block_release(widened);
    return status;
}

static pn_status run_tasks(dot *d, int64_t batch) {
    const pn_matmul *p = &d->first;
    bool dots_columns = d->plan.method == PN_MATMUL_DOT_COLUMNS;
    d->cuts.batch = (pn_cut){batch, 1};
    d->cuts.rows = (pn_cut){p->rows, pn_greatest(d->plan.row_unit, 1)};
    d->cuts.columns = (pn_cut){p->columns, pn_greatest(d->plan.panel_columns, 1)};
    int64_t depth = p->depth / d->slices, tasks = pn_cuts_choose(&d->cuts, depth);
    bool is_shared = batch == 1 && tasks > 1;
    if (is_shared && dots_columns && pn_is_float(p->c.dtype) && p->columns % PN_STREAMS == 0)
        return run_streams(d, pn_cuts_narrow(&d->cuts, depth));
    // Where `a` stays in the cache as it is, a task is as fast for being narrow.
    if (is_shared && d->plan.block_rows == p->rows && !d->plan.copies_a &&
        d->plan.method != PN_MATMUL_SUM_ROWS)
        tasks = pn_cuts_narrow(&d->cuts, depth);
    return pn_parallel_for(tasks, d->plan.scratch_bytes, run_task, d);
}

// Streaming a part of each row of b takes nearly as long as streaming all of it, so such a
// product is shared by depth. That does change bits, and so the slices depend on the shape alone.
static int64_t slices_for(const pn_matmul *p) {
    enum { LEAST_BYTES = 256 << 10, LEAST_DEPTH = 64, MOST_SLICES = 16 };
    int64_t row_bytes = p->columns * pn_dtype_size(p->a.dtype), slices = 1;
    int64_t least_depth = pn_greatest(LEAST_DEPTH * p->rows, LEAST_BYTES / row_bytes);
    while (slices < MOST_SLICES && p->depth / (2 * slices) >= least_depth)
        slices *= 2;
    return slices;
}

#define DEFINE_SUM_OF_SLICES(name, type)                                                           \
    static void name(type *restrict c, const type *restrict parts, int64_t slices,                 \
                     int64_t count) {                                                              \
        memcpy(c, parts, (size_t)count * sizeof *c);                                               \
        for (int64_t slice = 1; slice < slices; slice++)                                           \
            for (int64_t i = 0; i < count; i++)                                                    \
                c[i] += parts[slice * count + i];                                                  \
    }
DEFINE_SUM_OF_SLICES(sum_slices_f32, float)
DEFINE_SUM_OF_SLICES(sum_slices_f64, double)

static pn_status run_slices(dot *d) {
    pn_matrix c = d->first.c;
    int64_t count = d->first.rows * d->first.columns;
    pn_block *parts;
    PN_TRY(pn_block_create(d->slices * count, pn_dtype_size(c.dtype), &parts));
    d->first.c.data = parts->data;
    pn_status status = run_tasks(d, d->slices);
    if (status == PN_OK && c.dtype == PN_F32) sum_slices_f32(c.data, parts->data, d->slices, count);
    if (status == PN_OK && c.dtype == PN_F64) sum_slices_f64(c.data, parts->data, d->slices, count);
    pn_block_release(parts);
    return status;
}

static pn_status run(dot *d, int64_t batch) {
    enum { TINY_WORK = 128 };
    const pn_matmul *p = &d->first;
    bool is_tiny = batch > 1 && p->rows * p->columns <= TINY_WORK / p->depth;
    d->is_plain = p->a.dtype == p->c.dtype && p->b.dtype == p->c.dtype &&
                  (is_tiny || !pn_is_float(p->c.dtype));
    if (!d->is_plain) d->plan = pn_matmul_plan_for(p);
    d->slices = batch == 1 && d->plan.method == PN_MATMUL_SUM_ROWS ? slices_for(&d->first) : 1;
    return d->slices > 1 ? run_slices(d) : run_tasks(d, batch);
}

pn_status pn_share_product(const pn_matmul *product) { return run(&(dot){.first = *product}, 1); }

pn_status pn_host_dot(const pn_launch *launch) {
    const pn_array *a = &launch->operands[0], *b = &launch->operands[1], *c = launch->results;
    int batch_rank = c->rank - 2;
    int64_t rows = c->sizes[batch_rank], columns = c->sizes[batch_rank + 1];
    int64_t depth = a->sizes[batch_rank + 1];
    if (depth == 0) {
        memset(c->data, 0, (size_t)(pn_product(c->sizes, c->rank) * pn_dtype_size(c->dtype)));
        return PN_OK;
    }
    pn_matrix result = pn_row_major(c->data, c->dtype, columns);
    dot d = {a, b, batch_rank,
             .first = {rows, depth, columns, pn_last_matrix(a), pn_last_matrix(b), result}};
    fold_batch_into_rows(&d);
    if (columns == 1) {
        turn_column_into_row(&d.first);
        d.a = b;
        d.b = a;
    }
    return run(&d, pn_product(c->sizes, d.batch_rank));
}
