// The tiles of a custom kernel, and what Ponte does for one while it runs.
#include "targets/host/kernels/tiles.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/integer.h"
#include "base/status.h"
#include "targets/host/kernels/matmul.h"
#include "targets/host/pool.h"

enum { ALIGNMENT = 64, MATMUL_SCRATCH_BYTES = 1 << 20, LARGEST_SCRATCH_BYTES = 1 << 30 };

typedef struct grid_run {
    const pn_custom *custom;
    const pn_parameter *parameters;
    int64_t count;
    _Atomic int64_t first_failed; // or `count`
    char message[PN_MESSAGE_BYTES];
} grid_run;

typedef struct running_tile {
    pn_tile base;
    grid_run *run;
    int64_t number;
    void *matmul_scratch;
} running_tile;

__attribute__((format(printf, 2, 3))) static void report(const pn_tile *base, const char *format,
                                                         ...) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    const running_tile *tile = (const running_tile *)base;
    pthread_mutex_lock(&lock);
    if (tile->number < tile->run->first_failed) {
        tile->run->first_failed = tile->number;
        va_list arguments;
        va_start(arguments, format);
        (void)vsnprintf(tile->run->message, sizeof tile->run->message, format, arguments);
        va_end(arguments);
    }
    pthread_mutex_unlock(&lock);
}

static const char *matmul_problem(pn_tile_matrix c, pn_tile_matrix a, pn_tile_matrix b) {
    if (a.rows != c.rows || b.columns != c.columns || a.columns != b.rows || c.rows < 0 ||
        c.columns < 0 || b.rows < 0)
        return "sizes that do not match";
    if (a.dtype != b.dtype || c.dtype != pn_math_dtype(a.dtype))
        return "types that do not match: the result is float, or double for doubles";
    if (a.row_stride < 0 || a.column_stride < 0 || b.row_stride < 0 || b.column_stride < 0)
        return "a negative stride";
    return c.column_stride != 1 ? "a result whose column stride is not 1" : NULL;
}

static pn_matrix matrix_of(pn_tile_matrix x) {
    return (pn_matrix){(void *)x.data, x.dtype, x.row_stride, x.column_stride};
}

static void multiply(const pn_tile *tile, pn_tile_matrix c, pn_tile_matrix a, pn_tile_matrix b,
                     bool accumulates) {
    const char *problem = matmul_problem(c, a, b);
    if (problem) report(tile, "pn_matmul got %s", problem);
    if (problem || c.rows == 0 || c.columns == 0) return;
    pn_matmul product = {c.rows,       a.columns,    c.columns,  matrix_of(a),
                         matrix_of(b), matrix_of(c), accumulates};
    if (product.depth > 0) {
        pn_matmul_plan plan = pn_matmul_plan_for(&product);
        pn_matmul_run(&plan, &product, ((const running_tile *)tile)->matmul_scratch);
    }
    for (int64_t i = 0; i < c.rows && product.depth == 0 && !accumulates; i++)
        memset(pn_matrix_from(product.c, i, 0).data, 0,
               (size_t)(c.columns * pn_dtype_size(c.dtype)));
}

static void run_tile(grid_run *run, int64_t number, void *scratch, void *matmul_scratch) {
    if (number > run->first_failed) return;
    running_tile tile = {
        {.scratch = scratch, .error = report, .matmul = multiply}, run, number, matmul_scratch};
    for (int axis = PN_GRID_RANK - 1; axis >= 0; number /= run->custom->grid[axis--]) {
        tile.base.grid[axis] = run->custom->grid[axis];
        tile.base.index[axis] = number % run->custom->grid[axis];
    }
    run->custom->body->entry(&tile.base, run->parameters);
}

static pn_status begin(grid_run *run, const pn_custom *custom, const pn_parameter *parameters) {
    *run = (grid_run){custom, parameters, .count = 1};
    bool is_valid = custom->scratch_bytes >= 0 && custom->scratch_bytes <= LARGEST_SCRATCH_BYTES;
    for (int axis = 0; axis < PN_GRID_RANK; axis++)
        is_valid &=
            custom->grid[axis] > 0 && pn_multiply(run->count, custom->grid[axis], &run->count);
    run->first_failed = run->count;
    if (is_valid) return PN_OK;
    return pn_fail(PN_FAILED, "%s: the grid or the scratch is too large", custom->body->name);
}

static pn_status outcome(const grid_run *run) {
    if (run->first_failed == run->count) return PN_OK;
    return pn_fail(PN_FAILED, "%s: %s", run->custom->body->name, run->message);
}

static void run_task(void *context, int64_t index, void *scratch) {
    run_tile(context, index, (char *)scratch + MATMUL_SCRATCH_BYTES, scratch);
}

pn_status pn_tiles_run(const pn_custom *custom, const pn_parameter *parameters) {
    grid_run run;
    PN_TRY(begin(&run, custom, parameters));
    PN_TRY(
        pn_parallel_for(run.count, MATMUL_SCRATCH_BYTES + custom->scratch_bytes, run_task, &run));
    return outcome(&run);
}

pn_status pn_tiles_run_here(const pn_custom *custom, const pn_parameter *parameters,
                            void *scratch) {
    grid_run run;
    PN_TRY(begin(&run, custom, parameters));
    void *matmul_scratch = aligned_alloc(ALIGNMENT, MATMUL_SCRATCH_BYTES);
    if (!matmul_scratch) return pn_out_of_memory();
    for (int64_t i = 0; i < run.count; i++)
        run_tile(&run, i, scratch, matmul_scratch);
    free(matmul_scratch);
    return outcome(&run);
}
