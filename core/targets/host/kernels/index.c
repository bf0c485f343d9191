// Gather and scatter, and the positions of a mask. The first two see the indexed array as [outer,
// size, inner], and move whole slices of `inner` elements. Every index is clamped, so no index can
// reach outside the array.
#include "targets/host/kernels/kernels.h"

#include <string.h>

#include "base/dtype.h"
#include "base/integer.h"
#include "base/status.h"
#include "base/strides.h"
#include "targets/host/memory.h"
#include "targets/host/pool.h"
#include "targets/host/simd/elements.h"
#include "targets/host/walk.h"

enum {
    TASK_BYTES = 64 << 10,
    SLICE_OVERHEAD_BYTES = 16,
    SCATTER_COLUMNS = 256,
    SLICES_AHEAD = 8, // rows of a large table miss the cache, and nothing else can foresee which
    AHEAD_BYTES = 512,
    MOST_RUNS = 16,
    SHORTEST_MEAN_RUN = 4,
};

// Indices that go up by one, go down by one, or stay, as those of a padding or a flip do.
typedef struct run {
    int64_t first, count, source, step;
} run;

typedef struct indexing {
    char *whole, *slices; // the indexed array, and [outer, count, inner]
    const int64_t *indices;
    int64_t outer, size, inner, count, element_bytes;
    int64_t per_task;
    pn_map_loop *combine;          // NULL to replace
    pn_scatter_loop *put_elements; // if a slice is one element
    int run_count;
    run runs[MOST_RUNS];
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

static int64_t index_at(const indexing *x, int64_t i) {
    return pn_greatest(0, pn_least(x->indices[i], x->size - 1));
}

static char *indexed_slice(const indexing *x, int64_t outer, int64_t i) {
    return x->whole + (outer * x->size + index_at(x, i)) * x->inner * x->element_bytes;
}

static inline void prefetch_later_slice(const indexing *x, int64_t outer, int64_t i, int64_t offset,
                                        int64_t bytes) {
    const char *slice = indexed_slice(x, outer, pn_least(i + SLICES_AHEAD, x->count - 1)) + offset;
    for (int64_t at = 0; at < pn_least(bytes, AHEAD_BYTES); at += PN_CACHE_LINE)
        __builtin_prefetch(slice + at);
}

static bool is_one_word(int64_t bytes) { return bytes <= 8 && (bytes & (bytes - 1)) == 0; }

static void gather_slices(void *context, int64_t task, void *scratch) {
    const indexing *x = context;
    int64_t next = task * x->per_task, end = pn_least(next + x->per_task, x->outer * x->count);
    int64_t bytes = x->inner * x->element_bytes, first = next % x->count;
    for (int64_t outer = next / x->count, count; next < end; next += count, outer++, first = 0) {
        count = pn_least(x->count - first, end - next);
        char *to = x->slices + next * bytes;
        if (is_one_word(bytes)) {
            PN_ISA_SELECT(pn_element_loops)
                ->gather[bytes](to, x->whole + outer * x->size * bytes, x->size, x->indices + first,
                                count);
            continue;
        }
        for (int64_t i = first; i < first + count; i++, to += bytes) {
            prefetch_later_slice(x, outer, i, 0, bytes);
            memcpy(to, indexed_slice(x, outer, i), (size_t)bytes);
        }
    }
}

// False unless the indices are a few long runs.
static bool find_runs(indexing *x) {
    for (int64_t i = 0; i < x->count; x->run_count++) {
        if (x->run_count == pn_least(MOST_RUNS, x->count / SHORTEST_MEAN_RUN)) return false;
        run r = {i, 1, index_at(x, i), i + 1 < x->count ? index_at(x, i + 1) - index_at(x, i) : 0};
        if (r.step < -1 || r.step > 1) r.step = 0;
        while (i + r.count < x->count && index_at(x, i + r.count) == r.source + r.count * r.step)
            r.count++;
        x->runs[x->run_count] = r;
        i += r.count;
    }
    return true;
}

// A task takes some of `outer`, and each run in them is a rectangle.
static void gather_runs(void *context, int64_t task, void *scratch) {
    const indexing *x = context;
    int64_t first = task * x->per_task, rows = pn_least(x->per_task, x->outer - first);
    int64_t bytes = x->inner * x->element_bytes;
    for (const run *r = x->runs; r < x->runs + x->run_count; r++)
        PN_ISA_SELECT(pn_source_loops)
            ->move[bytes](
                (pn_plane){x->slices + (first * x->count + r->first) * bytes, x->count, 1},
                (pn_plane){x->whole + (first * x->size + r->source) * bytes, x->size, r->step},
                rows, r->count);
}

static pn_status gather_from_dense(indexing x) {
    int64_t bytes = x.inner * x.element_bytes;
    if (is_one_word(bytes) && x.outer > 1 && find_runs(&x)) {
        x.per_task = pn_divide_up(TASK_BYTES / 4, x.count * bytes); // what stays in the first cache
        return pn_parallel_for(pn_divide_up(x.outer, x.per_task), 0, gather_runs, &x);
    }
    x.per_task = pn_divide_up(TASK_BYTES, bytes + SLICE_OVERHEAD_BYTES);
    return pn_parallel_for(pn_divide_up(x.outer * x.count, x.per_task), 0, gather_slices, &x);
}

// For so few slices that a dense copy of the whole would cost more.
static pn_status gather_through_strides(const indexing *x, const pn_launch *launch) {
    int axis = (int)*(const int64_t *)launch->attributes;
    pn_array from = launch->operands[0], to = launch->results[0];
    from.sizes[axis] = to.sizes[axis] = 1;
    for (int64_t i = 0; i < x->count; i++) {
        from.data = x->whole + index_at(x, i) * from.strides[axis] * x->element_bytes;
        to.data = x->slices + i * to.strides[axis] * x->element_bytes;
        PN_TRY(pn_array_copy(&to, &from));
    }
    return PN_OK;
}

pn_status pn_host_gather(const pn_launch *launch) {
    enum { COPY_OVERHEAD = 256 }; // in elements
    const pn_array *whole = &launch->operands[0];
    indexing x = describe(launch, whole, &launch->results[0]);
    if (pn_is_row_major(whole->rank, whole->sizes, whole->strides)) return gather_from_dense(x);
    int64_t slice = x.outer * x.inner;
    if (x.count < x.size * slice / (slice + COPY_OVERHEAD))
        return gather_through_strides(&x, launch);
    pn_block *copy;
    PN_TRY(pn_block_create(x.size * slice, x.element_bytes, &copy));
    pn_array dense = {copy->data, whole->dtype, 1, {x.size * slice}, {1}};
    x.whole = copy->data;
    pn_status status = pn_array_copy(&dense, whole);
    if (status == PN_OK) status = gather_from_dense(x);
    pn_block_release(copy);
    return status;
}

static void scatter_slices(const indexing *x, int64_t outer, int64_t column) {
    int64_t width = pn_least(SCATTER_COLUMNS, x->inner - column), size = x->element_bytes;
    const char *from = x->slices + (outer * x->count * x->inner + column) * size;
    if (x->put_elements) {
        x->put_elements(x->whole + outer * x->size * size, x->size, x->indices, from, x->count);
        return;
    }
    for (int64_t i = 0; i < x->count; i++, from += x->inner * size) {
        char *to = indexed_slice(x, outer, i) + column * size;
        prefetch_later_slice(x, outer, i, column * size, width * size);
        if (x->combine)
            x->combine(to, (pn_span[]){{to}, {from}}, width, NULL);
        else
            memcpy(to, from, (size_t)(width * size));
    }
}

// Threads divide the columns and never the indices, so repeated indices meet in a fixed order.
static void scatter_columns(void *context, int64_t task, void *scratch) {
    const indexing *x = context;
    int64_t blocks = pn_divide_up(x->inner, SCATTER_COLUMNS);
    int64_t end = pn_least((task + 1) * x->per_task, x->outer * blocks);
    for (int64_t unit = task * x->per_task; unit < end; unit++)
        scatter_slices(x, unit / blocks, unit % blocks * SCATTER_COLUMNS);
}

pn_status pn_host_scatter(const pn_launch *launch) {
    const pn_array *result = &launch->results[0];
    const pn_element_loops *elements = PN_ISA_SELECT(pn_element_loops);
    indexing x = describe(launch, result, &launch->operands[2]);
    bool replaces = launch->variant == PN_SCATTER_REPLACE;
    pn_fold fold = replaces ? PN_FOLD_SUM : (pn_fold)launch->variant;
    if (!replaces)
        x.combine = PN_ISA_SELECT(pn_map_loops)->map[pn_map_of_fold(fold)][result->dtype];
    if (x.inner == 1)
        x.put_elements =
            replaces ? elements->replace[x.element_bytes] : elements->fold_in[fold][result->dtype];
    int64_t slice_bytes = pn_least(x.inner, SCATTER_COLUMNS) * x.element_bytes;
    x.per_task = pn_divide_up(TASK_BYTES, x.count * (slice_bytes + SLICE_OVERHEAD_BYTES));
    int64_t units = x.outer * pn_divide_up(x.inner, SCATTER_COLUMNS);
    return pn_parallel_for(pn_divide_up(units, x.per_task), 0, scatter_columns, &x);
}

// Eight bools are passed over at a time where none is true, and taken without a branch elsewhere.
pn_status pn_host_true_positions(const pn_launch *launch) {
    const uint8_t *mask = launch->operands[0].data;
    int64_t *positions = launch->results[0].data;
    int64_t length = launch->operands[0].sizes[0], count = launch->results[0].sizes[0], found = 0,
            i = 0;
    for (; i + 8 <= length && found + 8 <= count; i += 8) {
        uint64_t word;
        memcpy(&word, mask + i, sizeof word);
        if (word == 0) continue;
        for (int64_t j = i; j < i + 8; j++) {
            positions[found] = j;
            found += mask[j] != 0;
        }
    }
    for (; i < length && found < count; i++)
        if (mask[i]) positions[found++] = i;
    memset(positions + found, -1, (size_t)(count - found) * sizeof *positions);
    return PN_OK;
}
