// PN_FOURIER and PN_FOURIER_COLUMNS. A task copies as many signals as a vector has lanes,
// transforms them together in its cache, and copies them back. No lane meets another, so a signal's
// bits are its own.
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
    int across;                      // the axis from one signal to the next
    int64_t signals, length, lanes;  // `signals` is the size of that axis
    int64_t groups, groups_per_task; // of as many signals as there are lanes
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
static pn_plane signals_of(const transform *t, const pn_array *x, int64_t group) {
    int64_t per_outer = pn_divide_up(t->signals, t->lanes), step = x->strides[t->across];
    int64_t offset = group / per_outer * x->strides[0] + group % per_outer * t->lanes * step;
    return (pn_plane){(char *)x->data + offset * pn_dtype_size(x->dtype), x->strides[1], step};
}

static void transform_together(const transform *t, int64_t group, char *scratch) {
    int64_t count =
        pn_least(t->lanes, t->signals - group % pn_divide_up(t->signals, t->lanes) * t->lanes);
    const pn_butterfly_loops *loops = PN_ISA_SELECT(pn_butterfly_loops);
    const pn_array *re = &t->from[0], *im = &t->from[1];
    int64_t size = pn_dtype_size(re->dtype), n = t->length, bytes = 2 * n * loops->vector_bytes;
    char *points = scratch, *spare = scratch + bytes;
    if (count < t->lanes) memset(points, 0, (size_t)bytes);
    bool are_pairs = im->data == (char *)re->data + size && re->strides[1] == 2 &&
                     memcmp(re->strides, im->strides, (size_t)re->rank * sizeof(int64_t)) == 0;
    if (are_pairs)
        pn_move(size, (pn_plane){points, t->lanes, 1},
                (pn_plane){signals_of(t, re, group).data, 1, re->strides[t->across]}, 2 * n, count);
    for (int part = 0; part < 2 && !are_pairs; part++)
        pn_move(size, (pn_plane){points + part * loops->vector_bytes, 2 * t->lanes, 1},
                signals_of(t, &t->from[part], group), n, count);
    for (int64_t done = 1; done < n;) {
        pn_fourier_pass pass = {spare, points, t->roots, n, done, radix_for(n / done)};
        loops->pass[re->dtype](&pass);
        done *= pass.radix;
        spare = points;
        points = pass.to;
    }
    for (int part = 0; part < 2; part++)
        pn_move(size, signals_of(t, &t->to[part], group),
                (pn_plane){points + part * loops->vector_bytes, 2 * t->lanes, 1}, t->to->sizes[1],
                count);
}

static void transform_part(void *context, int64_t task, void *scratch) {
    const transform *t = context;
    int64_t end = pn_least((task + 1) * t->groups_per_task, t->groups);
    for (int64_t group = task * t->groups_per_task; group < end; group++)
        transform_together(t, group, scratch);
}

pn_status pn_host_fourier(const pn_launch *launch) {
    const pn_array *x = launch->operands;
    int64_t size = pn_dtype_size(x->dtype),
            vector_bytes = PN_ISA_SELECT(pn_butterfly_loops)->vector_bytes;
    int across = x->rank == 3 && x->sizes[2] > 1 ? 2 : 0;
    transform t = {x,
                   launch->results,
                   .across = across,
                   .signals = x->sizes[across],
                   .length = x->sizes[1],
                   .lanes = vector_bytes / size};
    t.groups = (across ? x->sizes[0] : 1) * pn_divide_up(t.signals, t.lanes);
    t.groups_per_task = pn_divide_up(TASK_POINTS, t.length);
    pn_block *roots;
    PN_TRY(pn_block_create(t.length, 2 * size, &roots));
    fill_roots(roots->data, t.length, x->dtype, launch->variant == PN_FORWARD);
    t.roots = roots->data;
    pn_status status = pn_parallel_for(pn_divide_up(t.groups, t.groups_per_task),
                                       4 * t.length * vector_bytes, transform_part, &t);
    pn_block_release(roots);
    return status;
}
