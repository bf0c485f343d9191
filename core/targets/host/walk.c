// A range is covered by a partial row, then rectangles of whole rows, then a partial row.
#include "targets/host/walk.h"

#include "base/dtype.h"
#include "base/integer.h"
#include "base/status.h"
#include "base/strides.h"
#include "targets/host/pool.h"

enum { COPY_STRIP_BYTES = 8 << 10, COPY_TASK_BYTES = 128 << 10, LEAST_HOLE_BYTES = 256 };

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
    walk->repeating_axis = walk->rank - 3;
    while (walk->repeating_axis >= 0 && walk->strides[walk->repeating_axis] != 0)
        walk->repeating_axis--;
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

// How many whole planes of the last two axes to take together, if each has very few rows. They are
// then moved a row of each at a time.
static int64_t planes_at(const pn_walk *walk, const cursor *at, int64_t count) {
    enum { MOST_ROWS = 4 };
    int last = walk->rank - 1;
    if (last < 2 || walk->sizes[last - 1] > MOST_ROWS || at->index[last] + at->index[last - 1] > 0)
        return 0;
    int64_t planes = pn_least(count / (walk->sizes[last - 1] * walk->sizes[last]),
                              walk->sizes[last - 2] - at->index[last - 2]);
    return planes > MOST_ROWS ? planes : 0;
}

static void transfer(const pn_walk *walk, char *base, cursor *at, int64_t count, pn_span run,
                     bool is_store) {
    int last = walk->rank - 1;
    int64_t size = walk->element_bytes, width = walk->sizes[last], step = run.uniform ? 0 : 1;
    char *dense = (char *)run.data;
    while (count > 0) {
        int64_t length = pn_least(count, width - at->index[last]),
                rows = planes_at(walk, at, count);
        int axis = rows > 0 ? last - 2 : length == width && last > 0 ? last - 1 : last;
        if (axis == last - 1)
            rows = pn_least(count / width, walk->sizes[axis] - at->index[axis]);
        else if (axis == last)
            rows = 1;
        int64_t turns = axis == last - 2 ? walk->sizes[last - 1] : 1, pitch = turns * length * step;
        int64_t row_stride = walk->strides[axis], stride = walk->strides[last];
        for (int64_t turn = 0; turn < turns; turn++) {
            char *strided =
                base + (at->offset + (turn ? turn * walk->strides[last - 1] : 0)) * size;
            char *packed = dense + turn * length * step * size;
            pn_plane planes[] = {{strided, row_stride, stride}, {packed, pitch, step}};
            walk->move(&planes[!is_store], &planes[is_store], rows, length);
        }
        advance(walk, at, axis, axis == last ? length : rows);
        dense += rows * pitch * size;
        count -= rows * turns * length;
    }
}

// A broadcast of very short rows is gathered once, and then copied. False if the range is not one
// pattern several times over.
static bool load_pattern(const pn_walk *walk, char *base, cursor *at, int64_t first, int64_t count,
                         char *to) {
    int axis = walk->repeating_axis;
    if (axis < 0) return false;
    int64_t period = pn_product(walk->sizes + axis + 1, walk->rank - axis - 1);
    if (count < 2 * period ||
        first % period + count > (walk->sizes[axis] - at->index[axis]) * period)
        return false;
    transfer(walk, base, at, period, (pn_span){to}, false);
    pn_plane pattern = {to, 0, 1};
    int64_t whole = count / period * period;
    walk->move(&(pn_plane){to + period * walk->element_bytes, period, 1}, &pattern,
               count / period - 1, period);
    walk->move(&(pn_plane){to + whole * walk->element_bytes, 0, 1}, &pattern, 1, count - whole);
    return true;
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
    if (!load_pattern(walk, (char *)base, &at, first, count, spare))
        transfer(walk, (char *)base, &at, count, gathered, false);
    return gathered;
}

void *pn_walk_find_dense(const pn_walk *walk, void *base, int64_t first, int64_t count) {
    cursor at;
    seek(walk, first, &at);
    int last = walk->rank - 1;
    bool is_dense = walk->strides[last] == 1 && at.index[last] + count <= walk->sizes[last];
    return is_dense ? (char *)base + at.offset * walk->element_bytes : NULL;
}

void pn_walk_store(const pn_walk *walk, void *base, int64_t first, int64_t count, pn_span from) {
    cursor at;
    seek(walk, first, &at);
    transfer(walk, base, &at, count, from, true);
}

// The last axis of stride 1 or 2, or -1.
static int nearly_dense_axis(const pn_walk *walk) {
    int axis = walk->rank - 1;
    while (axis >= 0 && walk->strides[axis] != 1 && walk->strides[axis] != 2)
        axis--;
    return axis;
}

pn_bands pn_walk_bands(const pn_walk *walk) {
    enum { FEWEST_ROWS = 4, SHORTEST_PITCH = 128 }; // a strip holds several rows of a shorter one
    int axis = nearly_dense_axis(walk);
    if (axis < 0) return (pn_bands){0};
    int64_t pitch = pn_product(walk->sizes + axis + 1, walk->rank - axis - 1);
    bool gains = walk->sizes[axis] >= FEWEST_ROWS && pitch >= SHORTEST_PITCH &&
                 walk->strides[walk->rank - 1] > 1;
    return (pn_bands){gains ? walk->sizes[axis] : 0, pitch};
}

int64_t pn_band_count(pn_bands bands, int64_t count) {
    return count / (bands.rows * bands.pitch) * pn_divide_up(bands.rows, PN_BAND_ROWS) *
           pn_divide_up(bands.pitch, PN_BAND_LENGTH);
}

// Those that read the same pages come one after another.
pn_band pn_band_at(pn_bands bands, int64_t index) {
    int64_t down = pn_divide_up(bands.rows, PN_BAND_ROWS),
            across = pn_divide_up(bands.pitch, PN_BAND_LENGTH);
    int64_t row = index % down * PN_BAND_ROWS, column = index / down % across * PN_BAND_LENGTH;
    return (pn_band){(index / down / across * bands.rows + row) * bands.pitch + column,
                     pn_least(PN_BAND_LENGTH, bands.pitch - column),
                     pn_least(PN_BAND_ROWS, bands.rows - row)};
}

void pn_walk_load_band(const pn_walk *walk, const void *base, pn_band band, void *to) {
    int last = walk->rank - 1;
    int64_t size = walk->element_bytes, row_stride = walk->strides[nearly_dense_axis(walk)];
    cursor at;
    seek(walk, band.first, &at);
    for (int64_t done = 0, length; done < band.length; done += length) {
        length = pn_least(band.length - done, walk->sizes[last] - at.index[last]);
        walk->move(&(pn_plane){(char *)to + done * size, PN_BAND_ROW_BYTES / size, 1},
                   &(pn_plane){(char *)base + at.offset * size, row_stride, walk->strides[last]},
                   band.rows, length);
        advance(walk, &at, last, length);
    }
}

typedef struct copy {
    pn_walk to, from;
    void *to_data, *from_data;
    int64_t count, per_task;
    pn_bands bands;
} copy;

static void copy_part(void *context, int64_t index, void *scratch) {
    const copy *c = context;
    int64_t first = index * c->per_task, end = pn_least(first + c->per_task, c->count);
    int64_t strip = COPY_STRIP_BYTES / c->to.element_bytes;
    for (; first < end; first += strip) {
        int64_t count = pn_least(strip, end - first);
        pn_span run = pn_walk_load(&c->from, c->from_data, first, count, scratch);
        pn_walk_store(&c->to, c->to_data, first, count, run);
    }
}

static void copy_band(void *context, int64_t index, void *scratch) {
    const copy *c = context;
    pn_band band = pn_band_at(c->bands, index);
    pn_walk_load_band(&c->from, c->from_data, band, scratch);
    for (int64_t row = 0; row < band.rows; row++)
        pn_walk_store(&c->to, c->to_data, band.first + row * c->bands.pitch, band.length,
                      (pn_span){(char *)scratch + row * PN_BAND_ROW_BYTES});
}

pn_status pn_array_copy(const pn_array *to, const pn_array *from) {
    copy c;
    pn_walk_prepare(&c.to, to->dtype, to->rank, to->sizes, to->strides);
    pn_walk_prepare(&c.from, from->dtype, from->rank, from->sizes, from->strides);
    c.to_data = to->data;
    c.from_data = from->data;
    c.count = pn_product(to->sizes, to->rank);
    c.bands = pn_walk_bands(&c.from);
    if (c.bands.rows > 0 && c.count > 0)
        return pn_parallel_for(pn_band_count(c.bands, c.count), PN_BAND_BYTES, copy_band, &c);
    c.per_task = COPY_TASK_BYTES / c.to.element_bytes;
    return pn_parallel_for(pn_divide_up(c.count, c.per_task), COPY_STRIP_BYTES, copy_part, &c);
}

// Whether the rows are long, and each axis steps past all that the later ones cover.
static bool has_plain_gaps(const pn_walk *hole) {
    int last = hole->rank - 1;
    for (int axis = 0; axis < last; axis++)
        if (hole->strides[axis] <
            pn_extent(last - axis, hole->sizes + axis + 1, hole->strides + axis + 1))
            return false;
    return hole->strides[last] == 1 && hole->sizes[last] * hole->element_bytes >= LEAST_HOLE_BYTES;
}

// `gaps` is a layout that both arrays have, from `offset` on.
static pn_status copy_gaps(void *to, const void *from, pn_array gaps, int64_t offset) {
    if (pn_product(gaps.sizes, gaps.rank) == 0) return PN_OK;
    pn_array source = gaps;
    gaps.data = (char *)to + offset * pn_dtype_size(gaps.dtype);
    source.data = (char *)from + offset * pn_dtype_size(gaps.dtype);
    return pn_array_copy(&gaps, &source);
}

pn_status pn_copy_around(void *to, const void *from, pn_dtype dtype, int64_t count,
                         const pn_walk *hole, int64_t offset) {
    if (!has_plain_gaps(hole))
        return copy_gaps(to, from, (pn_array){NULL, dtype, 1, {count}, {1}}, 0);
    int64_t end = offset + pn_extent(hole->rank, hole->sizes, hole->strides);
    PN_TRY(copy_gaps(to, from, (pn_array){NULL, dtype, 1, {offset}, {1}}, 0));
    PN_TRY(copy_gaps(to, from, (pn_array){NULL, dtype, 1, {count - end}, {1}}, end));
    for (int axis = 0; axis < hole->rank - 1; axis++) {
        pn_array gaps = {NULL, dtype, axis + 2};
        for (int i = 0; i <= axis; i++) {
            gaps.sizes[i] = hole->sizes[i] - (i == axis);
            gaps.strides[i] = hole->strides[i];
        }
        int64_t covered =
            pn_extent(hole->rank - axis - 1, hole->sizes + axis + 1, hole->strides + axis + 1);
        gaps.sizes[axis + 1] = hole->strides[axis] - covered;
        gaps.strides[axis + 1] = 1;
        PN_TRY(copy_gaps(to, from, gaps, offset + covered));
    }
    return PN_OK;
}
