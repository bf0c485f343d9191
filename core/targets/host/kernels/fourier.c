// PN_FOURIER. A task transposes as many rows as a vector has lanes, transforms them together in its
// cache, and transposes them back. No lane meets another, so a row's bits are its own.
#include "targets/host/kernels/kernels.h"

#include <math.h>
#include <string.h>

#include "base/dtype.h"
#include "base/integer.h"
#include "base/status.h"
#include "targets/host/memory.h"
#include "targets/host/pool.h"
#include "targets/host/simd/butterfly.h"
#include "targets/host/simd/loops.h"

enum { TASK_POINTS = 1024 };

typedef struct transform {
    const pn_array *from, *to; // each the real parts, then the imaginary
    const void *roots;
    int64_t rows, length, lanes, rows_per_task;
} transform;

// Whole quarter turns are taken out in integers, so that the roots on the axes are exact.
static void fill_roots(char *roots, int64_t n, pn_dtype dtype, bool is_forward) {
    for (int64_t k = 0; k < n; k++) {
        int64_t quarters = (4 * k + n / 2) / n;
        double angle = (double)(4 * k - quarters * n) * M_PI_2 / (double)n;
        double c = cos(angle), s = sin(angle), circle[] = {s, c, -s, -c};
        double parts[] = {circle[(quarters + 1) % 4], (is_forward ? -1 : 1) * circle[quarters % 4]};
        if (dtype == PN_F64)
            memcpy(roots + k * sizeof parts, parts, sizeof parts);
        else
            memcpy(roots + k * sizeof(float[2]), (float[]){(float)parts[0], (float)parts[1]},
                   sizeof(float[2]));
    }
}

static int radix_for(int64_t rest) {
    if (rest % 4 == 0) return 4;
    int radix = 2;
    while (rest % radix != 0)
        radix++;
    return radix;
}

// With a row for each point, and a column for each signal.
static pn_plane signals_of(const pn_array *x, int64_t row) {
    return (pn_plane){(char *)x->data + row * x->strides[0] * pn_dtype_size(x->dtype),
                      x->strides[1], x->strides[0]};
}

static void transform_together(const transform *t, int64_t row, int64_t count, char *scratch) {
    const pn_butterfly_loops *loops = PN_ISA_SELECT(pn_butterfly_loops);
    const pn_array *re = &t->from[0], *im = &t->from[1];
    int64_t size = pn_dtype_size(re->dtype), n = t->length, bytes = 2 * n * loops->vector_bytes;
    pn_move_loop *move = PN_ISA_SELECT(pn_source_loops)->move[size];
    char *points = scratch, *spare = scratch + bytes;
    if (count < t->lanes) memset(points, 0, (size_t)bytes);
    bool are_pairs = im->data == (char *)re->data + size && re->strides[1] == 2 &&
                     im->strides[1] == 2 && re->strides[0] == im->strides[0];
    if (are_pairs)
        move((pn_plane){points, t->lanes, 1},
             (pn_plane){signals_of(re, row).data, 1, re->strides[0]}, 2 * n, count);
    for (int part = 0; part < 2 && !are_pairs; part++)
        move((pn_plane){points + part * loops->vector_bytes, 2 * t->lanes, 1},
             signals_of(&t->from[part], row), n, count);
    for (int64_t done = 1; done < n;) {
        pn_fourier_pass pass = {spare, points, t->roots, n, done, radix_for(n / done)};
        loops->pass[re->dtype](&pass);
        done *= pass.radix;
        spare = points;
        points = pass.to;
    }
    for (int part = 0; part < 2; part++)
        move(signals_of(&t->to[part], row),
             (pn_plane){points + part * loops->vector_bytes, 2 * t->lanes, 1}, n, count);
}

static void transform_part(void *context, int64_t task, void *scratch) {
    const transform *t = context;
    int64_t end = pn_least((task + 1) * t->rows_per_task, t->rows);
    for (int64_t row = task * t->rows_per_task; row < end; row += t->lanes)
        transform_together(t, row, pn_least(t->lanes, end - row), scratch);
}

pn_status pn_host_fourier(const pn_launch *launch) {
    const pn_array *x = launch->operands;
    int64_t size = pn_dtype_size(x->dtype),
            vector_bytes = PN_ISA_SELECT(pn_butterfly_loops)->vector_bytes;
    transform t = {x, launch->results, .rows = x->sizes[0], .length = x->sizes[1],
                   .lanes = vector_bytes / size};
    t.rows_per_task = t.lanes * pn_divide_up(TASK_POINTS, t.length);
    pn_block *roots;
    PN_TRY(pn_block_create(t.length, 2 * size, &roots));
    fill_roots(roots->data, t.length, x->dtype, launch->variant == PN_FORWARD);
    t.roots = roots->data;
    pn_status status = pn_parallel_for(pn_divide_up(t.rows, t.rows_per_task),
                                       4 * t.length * vector_bytes, transform_part, &t);
    pn_block_release(roots);
    return status;
}
