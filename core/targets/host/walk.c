// A range is covered by a partial row, then rectangles of whole rows, then a partial row.
#include "targets/host/walk.h"

#include "base/dtype.h"
#include "base/integer.h"
#include "base/strides.h"
#include "targets/host/pool.h"

enum { COPY_TILE_BYTES = 8 << 10, COPY_TASK_BYTES = 128 << 10 };

typedef struct cursor {
    int64_t offset, index[PN_MAX_RANK];
} cursor;

void pn_walk_prepare(pn_walk *walk, pn_dtype dtype, int rank, const int64_t *sizes,
                     const int64_t *strides) {
    walk->sizes[0] = 1;
    walk->strides[0] = 0;
    for (int axis = 0; axis < rank; axis++) {
        walk->sizes[axis] = sizes[axis];
        walk->strides[axis] = strides[axis];
    }
    walk->rank = (int)pn_greatest(pn_merge_axes(rank, walk->sizes, walk->strides), 1);
    walk->element_bytes = pn_dtype_size(dtype);
    walk->move = PN_ISA_SELECT(pn_source_loops)->move[walk->element_bytes];
}

static void seek(const pn_walk *walk, int64_t position, cursor *at) {
    at->offset = 0;
    for (int axis = walk->rank - 1; axis > 0; axis--) {
        at->index[axis] = position % walk->sizes[axis];
        at->offset += at->index[axis] * walk->strides[axis];
        position /= walk->sizes[axis];
    }
    at->index[0] = position;
    at->offset += position * walk->strides[0];
}

static void advance(const pn_walk *walk, cursor *at, int axis, int64_t steps) {
    for (;; axis--, steps = 1) {
        at->index[axis] += steps;
        at->offset += steps * walk->strides[axis];
        if (axis == 0 || at->index[axis] < walk->sizes[axis]) return;
        at->offset -= at->index[axis] * walk->strides[axis];
        at->index[axis] = 0;
    }
}

static void transfer(const pn_walk *walk, char *base, cursor *at, int64_t count, pn_span run,
                     bool is_store) {
    int last = walk->rank - 1;
    int64_t width = walk->sizes[last], step = run.uniform ? 0 : 1;
    char *dense = (char *)run.data;
    while (count > 0) {
        int64_t length = pn_least(count, width - at->index[last]), rows = 1;
        bool is_rectangle = length == width && last > 0;
        if (is_rectangle)
            rows = pn_least(count / width, walk->sizes[last - 1] - at->index[last - 1]);
        pn_plane strided = {base + at->offset * walk->element_bytes,
                            is_rectangle ? walk->strides[last - 1] : 0, walk->strides[last]};
        pn_plane packed = {dense, length * step, step};
        walk->move(is_store ? strided : packed, is_store ? packed : strided, rows, length);
        advance(walk, at, is_rectangle ? last - 1 : last, is_rectangle ? rows : length);
        dense += rows * length * step * walk->element_bytes;
        count -= rows * length;
    }
}

pn_span pn_walk_load(const pn_walk *walk, const void *base, int64_t first, int64_t count,
                     void *spare) {
    cursor at;
    seek(walk, first, &at);
    int last = walk->rank - 1;
    if (walk->strides[last] <= 1 && at.index[last] + count <= walk->sizes[last])
        return (pn_span){(const char *)base + at.offset * walk->element_bytes,
                         walk->strides[last] == 0};
    pn_span gathered = {spare, false};
    transfer(walk, (char *)base, &at, count, gathered, false);
    return gathered;
}

void pn_walk_store(const pn_walk *walk, void *base, int64_t first, int64_t count, pn_span from) {
    cursor at;
    seek(walk, first, &at);
    transfer(walk, base, &at, count, from, true);
}

typedef struct copy {
    pn_walk to, from;
    void *to_data, *from_data;
    int64_t count, per_task;
} copy;

static void copy_part(void *context, int64_t index, void *scratch) {
    const copy *c = context;
    int64_t first = index * c->per_task, end = pn_least(first + c->per_task, c->count);
    int64_t tile = COPY_TILE_BYTES / c->to.element_bytes;
    for (; first < end; first += tile) {
        int64_t count = pn_least(tile, end - first);
        pn_span run = pn_walk_load(&c->from, c->from_data, first, count, scratch);
        pn_walk_store(&c->to, c->to_data, first, count, run);
    }
}

pn_status pn_array_copy(const pn_array *to, const pn_array *from) {
    copy c;
    pn_walk_prepare(&c.to, to->dtype, to->rank, to->sizes, to->strides);
    pn_walk_prepare(&c.from, from->dtype, from->rank, from->sizes, from->strides);
    c.to_data = to->data;
    c.from_data = from->data;
    c.count = pn_product(to->sizes, to->rank);
    c.per_task = COPY_TASK_BYTES / c.to.element_bytes;
    return pn_parallel_for(pn_divide_up(c.count, c.per_task), COPY_TILE_BYTES, copy_part, &c);
}
