// Gather and scatter. Both see the indexed array as [outer, size, inner], and move whole slices of
// `inner` elements. Every index is clamped, so no index can reach outside the array.
#include "targets/host/kernels/kernels.h"

#include <string.h>

#include "base/dtype.h"
#include "base/integer.h"
#include "targets/host/pool.h"
#include "targets/host/simd/loops.h"

enum { TASK_BYTES = 64 << 10, SLICE_OVERHEAD_BYTES = 32, SCATTER_COLUMNS = 256 };

typedef struct indexing {
    char *whole, *slices; // the indexed array, and [outer, count, inner]
    const int64_t *indices;
    int64_t outer, size, inner, count, element_bytes;
    int64_t per_task;
    pn_map_loop *combine;                                          // NULL to replace
    void (*add_elements)(const struct indexing *x, int64_t outer); // or NULL
} indexing;

static indexing describe(const pn_launch *launch, const pn_array *whole, const pn_array *slices) {
    int axis = (int)*(const int64_t *)launch->attributes;
    return (indexing){.whole = whole->data,
                      .slices = slices->data,
                      .indices = launch->operands[1].data,
                      .outer = pn_product(whole->sizes, axis),
                      .size = whole->sizes[axis],
                      .inner = pn_product(whole->sizes + axis + 1, whole->rank - axis - 1),
                      .count = slices->sizes[axis],
                      .element_bytes = pn_dtype_size(whole->dtype)};
}

static char *indexed_slice(const indexing *x, int64_t outer, int64_t i) {
    int64_t index = pn_greatest(0, pn_least(x->indices[i], x->size - 1));
    return x->whole + (outer * x->size + index) * x->inner * x->element_bytes;
}

// A slice is often one element, which a copy of known size moves without a call.
static inline void copy_slice(void *to, const void *from, int64_t bytes) {
    if (bytes == 4)
        memcpy(to, from, 4);
    else if (bytes == 8)
        memcpy(to, from, 8);
    else
        memcpy(to, from, (size_t)bytes);
}

static void gather_slices(void *context, int64_t task, void *scratch) {
    const indexing *x = context;
    int64_t first = task * x->per_task, end = pn_least(first + x->per_task, x->outer * x->count);
    int64_t bytes = x->inner * x->element_bytes, outer = first / x->count, i = first % x->count;
    for (int64_t slice = first; slice < end; slice++) {
        copy_slice(x->slices + slice * bytes, indexed_slice(x, outer, i), bytes);
        if (++i < x->count) continue;
        i = 0;
        outer++;
    }
}

pn_status pn_host_gather(const pn_launch *launch) {
    indexing x = describe(launch, &launch->operands[0], &launch->results[0]);
    x.per_task = pn_divide_up(TASK_BYTES, x.inner * x.element_bytes + SLICE_OVERHEAD_BYTES);
    return pn_parallel_for(pn_divide_up(x.outer * x.count, x.per_task), 0, gather_slices, &x);
}

// Adding single elements, as the gradient of a gather or of a pooling does, is not worth a call
// each.
#define DEFINE_ADD_ELEMENTS(name, type)                                                            \
    static void name(const indexing *x, int64_t outer) {                                           \
        type *to = (type *)x->whole + outer * x->size;                                             \
        const type *from = (const type *)x->slices + outer * x->count;                             \
        for (int64_t i = 0; i < x->count; i++)                                                     \
            to[pn_greatest(0, pn_least(x->indices[i], x->size - 1))] += from[i];                   \
    }
DEFINE_ADD_ELEMENTS(add_f32, float)
DEFINE_ADD_ELEMENTS(add_f64, double)
DEFINE_ADD_ELEMENTS(add_i32, uint32_t)
DEFINE_ADD_ELEMENTS(add_i64, uint64_t)

// Threads divide the columns and never the indices, so repeated indices meet in a fixed order.
static void scatter_columns(void *context, int64_t task, void *scratch) {
    const indexing *x = context;
    int64_t blocks = pn_divide_up(x->inner, SCATTER_COLUMNS);
    int64_t end = pn_least((task + 1) * x->per_task, x->outer * blocks);
    for (int64_t unit = task * x->per_task; unit < end; unit++) {
        int64_t outer = unit / blocks, column = unit % blocks * SCATTER_COLUMNS;
        int64_t width = pn_least(SCATTER_COLUMNS, x->inner - column);
        if (x->add_elements) x->add_elements(x, outer);
        for (int64_t i = 0; i < x->count && !x->add_elements; i++) {
            char *to = indexed_slice(x, outer, i) + column * x->element_bytes;
            char *from =
                x->slices + ((outer * x->count + i) * x->inner + column) * x->element_bytes;
            if (x->combine)
                x->combine(to, (pn_span[]){{to, false}, {from, false}}, width, NULL);
            else
                copy_slice(to, from, width * x->element_bytes);
        }
    }
}

pn_status pn_host_scatter(const pn_launch *launch) {
    const pn_array *result = &launch->results[0];
    indexing x = describe(launch, result, &launch->operands[2]);
    static const pn_map_op folds[PN_FOLD_COUNT] = {PN_ADD, PN_MUL, PN_MAX, PN_MIN};
    if (launch->variant != PN_SCATTER_REPLACE)
        x.combine = PN_ISA_SELECT(pn_map_loops)->map[folds[launch->variant]][result->dtype];
    static void (*const adders[PN_DTYPE_COUNT])(const indexing *, int64_t) = {
        [PN_F32] = add_f32, [PN_F64] = add_f64, [PN_I32] = add_i32, [PN_I64] = add_i64};
    if (launch->variant == PN_SCATTER_ADD && x.inner == 1) x.add_elements = adders[result->dtype];
    int64_t slice_bytes = pn_least(x.inner, SCATTER_COLUMNS) * x.element_bytes;
    x.per_task = pn_divide_up(TASK_BYTES, x.count * (slice_bytes + SLICE_OVERHEAD_BYTES));
    int64_t units = x.outer * pn_divide_up(x.inner, SCATTER_COLUMNS);
    return pn_parallel_for(pn_divide_up(units, x.per_task), 0, scatter_columns, &x);
}
