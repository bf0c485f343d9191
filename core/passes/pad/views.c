// Nearly every view of a padded base is still a strided view, with other strides. One that is not,
// such as the flattening of [batch, length] into a single padded axis, computes its positions when
// it runs, and gathers or scatters.
#include "passes/pad/views.h"

#include "base/strides.h"

// A padded factor and the exact ones inside it, whose own elements are therefore contiguous. The
// first segment of a base is the exact factors outside all those.
typedef struct segment {
    int64_t size, capacity;
    int64_t entry; // the elements in one entry of the padded factor; zero in the first segment
} segment;

typedef struct segments {
    int count;
    segment each[PN_MAX_RANK + 1];
} segments;

static segments segments_of(const pn_padded *x) {
    segments s = {1, {{1, 1}}};
    for (const pn_factor *f = x->factors; f < x->factors + x->count; f++) {
        if (f->fit != PN_EXACT) s.each[s.count++] = (segment){1, 1, 1};
        segment *last = &s.each[s.count - 1];
        last->size *= f->size;
        last->capacity *= f->capacity;
        if (f->fit == PN_EXACT) last->entry *= f->size;
    }
    return s;
}

// A view with an axis for each factor. Those along which it only repeats have size 1 here.
typedef struct access {
    const pn_padded *base, *view;
    int64_t offset, strides[PN_MAX_RANK], capacities[PN_MAX_RANK];

    // The same view of the padded base, once its segments have been extended.
    segments segments;
    int64_t extended[PN_MAX_RANK + 1];
    int64_t padded_offset, padded_strides[PN_MAX_RANK];
    bool moves;          // its offset changes with the sizes
    bool reaches_others; // its padding may lie on elements of the base's own
} access;

static access describe(const pn_padded *base, int64_t offset, const int64_t *strides,
                       const pn_padded *view) {
    access a = {base, view, offset, .segments = segments_of(base)};
    for (int i = view->count - 1; i >= 0; i--) {
        bool is_innermost = i == view->count - 1 || view->axes[i + 1] != view->axes[i];
        a.strides[i] =
            is_innermost ? strides[view->axes[i]] : a.strides[i + 1] * view->factors[i + 1].size;
        a.capacities[i] = a.strides[i] ? view->factors[i].capacity : 1;
    }
    return a;
}

// Whether some step spans a padded factor, and so is likely to change with its size.
static bool has_changing_pitch(const access *a, segment s, const int64_t *steps) {
    for (int i = 0; i < a->view->count; i++) {
        const pn_factor *f = &a->view->factors[i];
        for (int j = 0; j < a->view->count && f->fit != PN_EXACT && steps[i] > 0; j++)
            if (s.entry ? steps[j] > steps[i] : steps[j] == steps[i] * f->size) return true;
    }
    return false;
}

// Places the view along one segment, where it has `start` and `steps`. False if it leaves that.
static bool fit_segment(access *a, int number, int64_t start, const int64_t *steps) {
    segment s = a->segments.each[number];
    int64_t reach = 0, padded_reach = 0, padded_step = 0, greatest_step = 1;
    for (int i = 0; i < a->view->count; i++) {
        const pn_factor *f = &a->view->factors[i];
        reach += (f->size - 1) * steps[i];
        padded_reach += (f->capacity - 1) * steps[i];
        greatest_step = pn_greatest(greatest_step, steps[i]);
        if (f->fit == PN_EXACT || steps[i] == 0) continue;
        padded_step = pn_greatest(padded_step, steps[i]);
        a->reaches_others |= steps[i] != s.entry || f->size * s.entry != s.size;
    }
    if (start + reach >= s.size || has_changing_pitch(a, s, steps)) return false;
    bool moves = s.entry ? start >= s.entry : padded_step > 0 && start >= padded_step;
    int64_t needed =
        moves ? s.capacity + (padded_step ? padded_reach : 0) : start + padded_reach + 1;
    int64_t grain = s.entry ? s.entry : s.capacity % greatest_step == 0 ? greatest_step : 1;
    a->extended[number] = pn_round_up(pn_greatest(needed, s.capacity), grain);
    a->moves |= moves;
    return true;
}

// The offset and the strides are numbers whose digits are in the radices of the segments.
static bool find_strides(access *a) {
    int64_t unit = 1, padded_unit = 1;
    for (int number = a->segments.count - 1; number >= 0; number--) {
        int64_t size = a->segments.each[number].size, steps[PN_MAX_RANK] = {0};
        int64_t start = a->offset / unit % size;
        for (int i = 0; i < a->view->count; i++) {
            steps[i] = a->strides[i] / unit % size;
            a->padded_strides[i] += steps[i] * padded_unit;
        }
        if (!fit_segment(a, number, start, steps)) return false;
        a->padded_offset += start * padded_unit;
        unit *= size;
        if (!pn_multiply(padded_unit, a->extended[number], &padded_unit)) return false;
    }
    return true;
}

static pn_value *extended_base(pn_builder *b, const access *a) {
    pn_value *x = a->base->value;
    int rank = a->segments.count;
    int64_t sizes[PN_MAX_RANK + 1];
    for (int i = 0; i < rank; i++)
        sizes[i] = a->segments.each[i].capacity;
    for (int i = 0; i < rank; i++) {
        if (sizes[i] == a->extended[i]) continue;
        pn_value *pieces[2] = {pn_reshape(b, x, rank, sizes)};
        sizes[i] = a->extended[i] - sizes[i];
        pieces[1] = pn_zeros(b, x->dtype, rank, sizes);
        x = pn_concatenate(b, 2, pieces, i);
        sizes[i] = a->extended[i];
    }
    return x;
}

static pn_value *without_extension(pn_builder *b, const access *a, pn_value *x) {
    const pn_value *base = a->base->value;
    if (x->count == base->count) return x;
    x = pn_reshape(b, x, a->segments.count, a->extended);
    for (int i = 0; i < a->segments.count; i++)
        x = pn_slice(b, x, i, 0, a->segments.each[i].capacity);
    return pn_reshape(b, x, base->rank, base->sizes);
}

static pn_value *marked(const access *a, pn_value *x, pn_primitive primitive) {
    if (a->moves && x->primitive == primitive && x->variant == PN_ACCESS_PLAIN)
        x->variant = PN_ACCESS_MOVES;
    return x;
}

// The copy keeps later views from being merged with one that is marked.
static pn_value *read_strided(pn_builder *b, const access *a, pn_value *base) {
    pn_value *x =
        pn_read(b, base, a->padded_offset, a->view->count, a->capacities, a->padded_strides);
    return a->moves ? pn_copy(b, marked(a, x, PN_READ)) : x;
}

// How many elements of the view are always contiguous in the base, and so can move as one row.
static int64_t row_length(const access *a) {
    int last = a->view->count - 1, base_last = a->base->count - 1;
    if (last < 0 || base_last < 0 || a->strides[last] != 1 ||
        a->view->factors[last].fit != PN_EXACT || a->base->factors[base_last].fit != PN_EXACT)
        return 1;
    int64_t length = a->view->factors[last].size;
    bool is_aligned = a->base->factors[base_last].size % length == 0 && a->offset % length == 0;
    for (int i = 0; i < last; i++)
        is_aligned &= a->strides[i] % length == 0;
    return is_aligned ? length : 1;
}

// Which of the base's own rows each row of the view is. It has an axis for each factor.
static pn_value *true_rows(pn_builder *b, const access *a, int64_t length, pn_dtype dtype) {
    int count = a->view->count;
    pn_value *rows = pn_scalar(b, dtype, pn_integer(a->offset / length));
    for (int i = 0; i < count - (length > 1); i++) {
        pn_value *entries =
            pn_convert(b, pn_coordinates(b, a->capacities[i], count - 1 - i), dtype);
        pn_value *stride = pn_scalar(b, dtype, pn_integer(a->strides[i] / length));
        rows = pn_add(b, rows, pn_mul(b, entries, stride));
    }
    return rows;
}

static pn_padded shape_of_rows(pn_padded x, int64_t length) {
    if (length > 1) x.factors[x.count - 1] = pn_exact_factor(x.factors[x.count - 1].size / length);
    return x;
}

static pn_value *padded_rows(pn_builder *b, const access *a, int64_t length) {
    pn_padded rows = shape_of_rows(*a->base, length);
    pn_value *positions = true_rows(b, a, length, pn_position_dtype(a->base));
    return pn_flatten(b, pn_convert(b, pn_to_padded_position(b, &rows, positions), PN_I64));
}

static pn_value *as_rows(pn_builder *b, pn_value *x, int64_t length) {
    return length > 1 ? pn_reshape(b, x, PN_SIZES(x->count / length, length)) : pn_flatten(b, x);
}

static pn_value *in_shape(pn_builder *b, pn_value *x, const pn_padded *shape) {
    int64_t sizes[PN_MAX_RANK];
    pn_capacities(shape, sizes);
    return pn_reshape(b, x, shape->rank, sizes);
}

pn_value *pn_read_padded(pn_builder *b, const pn_padded *base, int64_t offset,
                         const int64_t *strides, const pn_padded *view) {
    if (b->status != PN_OK) return pn_placeholder();
    access a = describe(base, offset, strides, view);
    pn_value *x;
    if (find_strides(&a)) {
        x = read_strided(b, &a, extended_base(b, &a));
    } else {
        int64_t length = row_length(&a);
        x = pn_gather(b, as_rows(b, base->value, length), 0, padded_rows(b, &a, length));
        x = pn_reshape(b, x, view->count, a.capacities);
    }
    int64_t sizes[PN_MAX_RANK];
    for (int i = 0; i < view->count; i++)
        sizes[i] = view->factors[i].capacity;
    return in_shape(b, pn_broadcast(b, x, view->count, sizes), view);
}

// The same array, with an axis for each factor.
static pn_padded by_factors(pn_builder *b, const access *a) {
    pn_padded x = *a->view;
    x.rank = x.count;
    x.value = pn_reshape(b, x.value, x.count, a->capacities);
    for (int i = 0; i < x.count; i++)
        x.axes[i] = i;
    return x;
}

static pn_value *write_strided(pn_builder *b, const access *a) {
    pn_padded update = by_factors(b, a);
    pn_value *base = extended_base(b, a), *x = update.value;
    if (a->reaches_others)
        x = pn_select(b, pn_is_own(b, &update, PN_ALL_AXES), x, read_strided(b, a, base));
    x = pn_write(b, base, a->padded_offset, a->padded_strides, x);
    return without_extension(b, a, marked(a, x, PN_WRITE));
}

static pn_value *write_scattered(pn_builder *b, const access *a) {
    int64_t length = row_length(a);
    pn_padded rows = shape_of_rows(pn_flat_shape(b, a->view, 0, a->view->rank), length);
    pn_value *x = pn_scatter_own(b, PN_SCATTER_REPLACE, as_rows(b, a->base->value, length), 0,
                                 padded_rows(b, a, length), as_rows(b, a->view->value, length),
                                 pn_is_own(b, &rows, PN_ALL_AXES));
    return in_shape(b, x, a->base);
}

pn_value *pn_write_padded(pn_builder *b, const pn_padded *base, int64_t offset,
                          const int64_t *strides, const pn_padded *update) {
    if (b->status != PN_OK) return pn_placeholder();
    access a = describe(base, offset, strides, update);
    bool is_strided =
        find_strides(&a) && !pn_may_overlap_itself(update->count, a.capacities, a.padded_strides);
    return is_strided ? write_strided(b, &a) : write_scattered(b, &a);
}

bool pn_lie_alike(const pn_padded *x, int64_t x_bytes, const pn_padded *y, int64_t y_bytes) {
    segments of_x = segments_of(x), of_y = segments_of(y);
    if (of_x.count != of_y.count) return false;
    for (int i = 0; i < of_x.count; i++) {
        int64_t m = i == of_x.count - 1 ? x_bytes : 1, n = i == of_x.count - 1 ? y_bytes : 1;
        if (of_x.each[i].size * m != of_y.each[i].size * n ||
            of_x.each[i].capacity * m != of_y.each[i].capacity * n)
            return false;
    }
    return true;
}

static void row_major_strides(const pn_padded *shape, int64_t *strides) {
    int64_t sizes[PN_MAX_RANK];
    pn_true_sizes(shape, sizes);
    pn_row_major_strides(shape->rank, sizes, strides);
}

pn_value *pn_repadded(pn_builder *b, const pn_padded *x, const pn_padded *shape) {
    if (pn_lie_alike(x, 1, shape, 1)) return in_shape(b, x->value, shape);
    int64_t strides[PN_MAX_RANK];
    row_major_strides(shape, strides);
    return pn_read_padded(b, x, 0, strides, shape);
}

pn_value *pn_padded_iota(pn_builder *b, const pn_padded *shape) {
    int64_t strides[PN_MAX_RANK];
    row_major_strides(shape, strides);
    access a = describe(shape, 0, strides, shape);
    pn_value *positions = a.segments.count == 2 && a.segments.each[0].size == 1
                              ? pn_iota(b, a.segments.each[1].capacity)
                              : true_rows(b, &a, 1, pn_position_dtype(shape));
    return in_shape(b, pn_convert(b, positions, PN_I64), shape);
}
