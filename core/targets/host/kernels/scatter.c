// PN_SCATTER. Threads divide the columns and never the indices, so repeated indices meet in a fixed
// order.
#include <string.h>

#include "targets/host/kernels/slices.h"
#include "targets/host/pool.h"
#include "targets/host/simd/elements.h"

enum { BLOCK_COLUMNS = 256 };

typedef struct scattering {
    pn_slicing slicing;
    int64_t per_task;
    pn_map_loop *combine;          // NULL to replace
    pn_scatter_loop *put_elements; // if a slice is one element
} scattering;

static void scatter_slices(const scattering *s, int64_t outer, int64_t column) {
    const pn_slicing *x = &s->slicing;
    int64_t width = pn_least(BLOCK_COLUMNS, x->inner - column), size = x->element_bytes;
    const char *from = x->slices + (outer * x->count * x->inner + column) * size;
    if (s->put_elements) {
        s->put_elements(x->whole + outer * x->size * size, x->size, x->indices, from, x->count);
        return;
    }
    for (int64_t i = 0; i < x->count; i++, from += x->inner * size) {
        char *to = pn_indexed_slice(x, outer, i) + column * size;
        pn_prefetch_later_slice(x, outer, i, column * size, width * size);
        if (s->combine)
            s->combine(to, (pn_span[]){{to}, {from}}, width, NULL);
        else
            memcpy(to, from, (size_t)(width * size));
    }
}

static void scatter_columns(void *context, int64_t task, void *scratch) {
    const scattering *s = context;
    int64_t blocks = pn_divide_up(s->slicing.inner, BLOCK_COLUMNS);
    int64_t end = pn_least((task + 1) * s->per_task, s->slicing.outer * blocks);
    for (int64_t unit = task * s->per_task; unit < end; unit++)
        scatter_slices(s, unit / blocks, unit % blocks * BLOCK_COLUMNS);
}

// Each update has an index of its own, so threads divide the outer positions.
static void scatter_planes(void *context, int64_t task, void *scratch) {
    const scattering *s = context;
    const pn_slicing *x = &s->slicing;
    int64_t *positions = scratch, each = x->count * x->inner;
    for (int64_t outer = task * s->per_task; outer < pn_least((task + 1) * s->per_task, x->outer);
         outer++) {
        char *plane = x->whole + outer * x->size * x->inner * x->element_bytes;
        for (int64_t done = 0, count; done < each; done += count) {
            int64_t first = outer * each + done, column = done % x->inner;
            count = x->inner == 1 ? each : pn_least(BLOCK_COLUMNS, x->inner - column);
            for (int64_t i = 0; i < count && x->inner > 1; i++)
                positions[i] = pn_index_at(x, first + i) * x->inner + column + i;
            s->put_elements(plane, x->size * x->inner,
                            x->inner == 1 ? x->indices + first : positions,
                            x->slices + first * x->element_bytes, count);
        }
    }
}

pn_status pn_host_scatter(const pn_launch *launch) {
    const pn_array *result = &launch->results[0];
    const pn_element_loops *elements = PN_ISA_SELECT(pn_element_loops);
    const pn_slicing x = pn_slicing_of(result, (int)*(const int64_t *)launch->attributes,
                                       &launch->operands[1], &launch->operands[2]);
    scattering s = {x};
    bool replaces = launch->variant == PN_SCATTER_REPLACE;
    pn_fold fold = replaces ? PN_FOLD_SUM : (pn_fold)launch->variant;
    if (!replaces)
        s.combine = PN_ISA_SELECT(pn_map_loops)->map[pn_map_of_fold(fold)][result->dtype];
    bool is_by_element = launch->operands[1].rank > 1;
    if (x.inner == 1 || is_by_element)
        s.put_elements =
            replaces ? elements->replace[x.element_bytes] : elements->fold_in[fold][result->dtype];
    if (is_by_element) {
        s.per_task =
            pn_divide_up(PN_SLICES_TASK_BYTES / PN_SLICE_OVERHEAD_BYTES, x.count * x.inner);
        return pn_parallel_for(pn_divide_up(x.outer, s.per_task), sizeof(int64_t[BLOCK_COLUMNS]),
                               scatter_planes, &s);
    }
    int64_t slice_bytes = pn_least(x.inner, BLOCK_COLUMNS) * x.element_bytes;
    s.per_task =
        pn_divide_up(PN_SLICES_TASK_BYTES, x.count * (slice_bytes + PN_SLICE_OVERHEAD_BYTES));
    int64_t units = x.outer * pn_divide_up(x.inner, BLOCK_COLUMNS);
    return pn_parallel_for(pn_divide_up(units, s.per_task), 0, scatter_columns, &s);
}
