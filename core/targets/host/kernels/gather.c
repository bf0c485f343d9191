// PN_GATHER and PN_GATHER_GRID. A line is what one outer position gives. A grid's lines come from
// the rows that its first indices name.
#include <stdlib.h>
#include <string.h>

#include "base/status.h"
#include "base/strides.h"
#include "targets/host/kernels/slices.h"
#include "targets/host/memory.h"
#include "targets/host/pool.h"
#include "targets/host/simd/elements.h"
#include "targets/host/walk.h"

enum { MOST_RUNS = 16, SHORTEST_MEAN_RUN = 4 };

// Indices that go up by one, go down by one, or stay, as those of a padding or a flip do.
typedef struct run {
    int64_t first, count, source, step;
} run;

typedef struct gathering {
    pn_slicing columns, rows; // the rows have no indices, but in a grid
    int64_t lines, per_task;
    int run_count; // of the columns
    run runs[MOST_RUNS];
} gathering;

static int64_t source_of_line(const gathering *g, int64_t line) {
    const pn_slicing *rows = &g->rows;
    if (!rows->indices) return line;
    return line / rows->count * rows->size + pn_index_at(rows, line % rows->count);
}

static bool is_one_word(int64_t bytes) { return bytes <= 8 && (bytes & (bytes - 1)) == 0; }

static void gather_slices(void *context, int64_t task, void *scratch) {
    const gathering *g = context;
    const pn_slicing *x = &g->columns;
    int64_t next = task * g->per_task, end = pn_least(next + g->per_task, g->lines * x->count);
    int64_t bytes = x->inner * x->element_bytes, first = next % x->count;
    for (int64_t line = next / x->count, count; next < end; next += count, line++, first = 0) {
        int64_t outer = source_of_line(g, line);
        count = pn_least(x->count - first, end - next);
        char *to = x->slices + next * bytes;
        if (is_one_word(bytes)) {
            PN_ISA_SELECT(pn_element_loops)
                ->gather[bytes](to, x->whole + outer * x->size * bytes, x->size, x->indices + first,
                                count);
            continue;
        }
        for (int64_t i = first; i < first + count; i++, to += bytes) {
            pn_prefetch_later_slice(x, outer, i, 0, bytes);
            memcpy(to, pn_indexed_slice(x, outer, i), (size_t)bytes);
        }
    }
}

// The run that starts at index i, and ends by index `end`.
static run run_at(const pn_slicing *x, int64_t i, int64_t end) {
    run r = {i, 1, pn_index_at(x, i), i + 1 < end ? pn_index_at(x, i + 1) - pn_index_at(x, i) : 0};
    if (r.step < -1 || r.step > 1) r.step = 0;
    while (i + r.count < end && pn_index_at(x, i + r.count) == r.source + r.count * r.step)
        r.count++;
    return r;
}

static int compare_lengths(const void *a, const void *b) {
    int64_t first = ((const run *)a)->count, second = ((const run *)b)->count;
    return (first < second) - (first > second);
}

// False unless the columns are a few long runs. The longest come first, and bring the lines into
// the cache in order.
static bool find_runs(gathering *g) {
    const pn_slicing *x = &g->columns;
    for (int64_t i = 0; i < x->count; i += g->runs[g->run_count++].count) {
        if (g->run_count == pn_least(MOST_RUNS, x->count / SHORTEST_MEAN_RUN)) return false;
        g->runs[g->run_count] = run_at(x, i, x->count);
    }
    qsort(g->runs, (size_t)g->run_count, sizeof(run), compare_lengths);
    return true;
}

static run lines_from(const gathering *g, int64_t line, int64_t end) {
    if (!g->rows.indices) return (run){line, end - line, line, 1};
    int64_t row = line % g->rows.count;
    run r = run_at(&g->rows, row, pn_least(g->rows.count, row + end - line));
    return (run){line, r.count, source_of_line(g, line), r.step};
}

// A task takes some lines. A run of those and a run of columns make a rectangle.
static void gather_runs(void *context, int64_t task, void *scratch) {
    const gathering *g = context;
    const pn_slicing *x = &g->columns;
    int64_t bytes = x->inner * x->element_bytes, end = pn_least((task + 1) * g->per_task, g->lines);
    for (int64_t line = task * g->per_task; line < end;) {
        run down = lines_from(g, line, end);
        for (const run *r = g->runs; r < g->runs + g->run_count; r++)
            pn_move(bytes,
                    (pn_plane){x->slices + (line * x->count + r->first) * bytes, x->count, 1},
                    (pn_plane){x->whole + (down.source * x->size + r->source) * bytes,
                               down.step * x->size, r->step},
                    down.count, r->count);
        line += down.count;
    }
}

static pn_status gather_from_dense(gathering *g) {
    int64_t bytes = g->columns.inner * g->columns.element_bytes, count = g->columns.count;
    if (is_one_word(bytes) && g->lines > 1 && find_runs(g)) {
        g->per_task = pn_divide_up(PN_SLICES_TASK_BYTES / 4, count * bytes); // in the first cache
        return pn_parallel_for(pn_divide_up(g->lines, g->per_task), 0, gather_runs, g);
    }
    g->per_task = pn_divide_up(PN_SLICES_TASK_BYTES, bytes + PN_SLICE_OVERHEAD_BYTES);
    return pn_parallel_for(pn_divide_up(g->lines * count, g->per_task), 0, gather_slices, g);
}

// For so few slices that a dense copy of the whole would cost more.
static pn_status gather_through_strides(const pn_slicing *x, int axis, const pn_launch *launch) {
    pn_array from = launch->operands[0], to = launch->results[0];
    from.sizes[axis] = to.sizes[axis] = 1;
    for (int64_t i = 0; i < x->count; i++) {
        from.data = x->whole + pn_index_at(x, i) * from.strides[axis] * x->element_bytes;
        to.data = x->slices + i * to.strides[axis] * x->element_bytes;
        PN_TRY(pn_array_copy(&to, &from));
    }
    return PN_OK;
}

pn_status pn_host_gather(const pn_launch *launch) {
    enum { COPY_OVERHEAD = 256 }; // in elements
    const pn_array *whole = &launch->operands[0];
    int axis = (int)*(const int64_t *)launch->attributes;
    const pn_slicing x = pn_slicing_of(whole, axis, &launch->operands[1], launch->results);
    gathering g = {x, .lines = x.outer};
    if (pn_is_row_major(whole->rank, whole->sizes, whole->strides)) return gather_from_dense(&g);
    int64_t slice = x.outer * x.inner;
    if (x.count < x.size * slice / (slice + COPY_OVERHEAD))
        return gather_through_strides(&x, axis, launch);
    pn_block *copy;
    PN_TRY(pn_block_create(x.size * slice, x.element_bytes, &copy));
    pn_array dense = {copy->data, whole->dtype, 1, {x.size * slice}, {1}};
    g.columns.whole = copy->data;
    pn_status status = pn_array_copy(&dense, whole);
    if (status == PN_OK) status = gather_from_dense(&g);
    pn_block_release(copy);
    return status;
}

pn_status pn_host_gather_grid(const pn_launch *launch) {
    const pn_array *x = launch->operands, *y = launch->results;
    return gather_from_dense(&(gathering){
        pn_slicing_of(x, 2, &x[2], y), pn_slicing_of(x, 1, &x[1], y), y->sizes[0] * y->sizes[1]});
}
