// The gather and scatter primitives clamp their indices and move whole slices. PyTorch's operators
// raise instead, and some of them take an index for each element.
#include "ops/indexing/indices.h"

#include <stdio.h>

#include "base/strides.h"
#include "ir/compounds/compound.h"
#include "ops/indexing/merged.h"

pn_value *pn_checked_indices(pn_builder *b, pn_value *indices, int64_t size, pn_index_rule rule) {
    if (indices->dtype != PN_I32 && indices->dtype != PN_I64)
        return pn_refuse(b, "indices cannot be %s", pn_dtype_name(indices->dtype));
    pn_check check = {rule.status, .after = " is out of bounds for size ", true, size};
    (void)snprintf(check.before, sizeof check.before, "%s: index ", rule.name);
    pn_value *i = pn_convert(b, indices, PN_I64), *end = pn_position(b, size);
    pn_value *first = pn_position(b, rule.wraps ? -size : 0);
    pn_value *not_below = pn_ge(b, i, first);
    i = pn_checked(b, i, pn_and(b, not_below, pn_lt(b, i, end)), &check);
    if (!rule.wraps) return i;
    pn_value *is_negative = pn_lt(b, i, pn_position(b, 0));
    return pn_select(b, is_negative, pn_add(b, i, end), i);
}

pn_value *pn_flat_positions(pn_builder *b, pn_value *indices, int axis, const int64_t *sizes) {
    if (b->status != PN_OK || indices->rank == 0) return indices;
    int64_t strides[PN_MAX_RANK];
    pn_row_major_strides(indices->rank, sizes, strides);
    // Where each line along the axis starts, computed at its own small size.
    pn_value *starts = NULL;
    for (int i = 0; i < indices->rank; i++) {
        if (i != axis && indices->sizes[i] > sizes[i]) return pn_refuse(b, "too many indices");
        if (i == axis || indices->sizes[i] == 1) continue;
        pn_value *steps = pn_coordinates(b, indices->sizes[i], indices->rank - 1 - i);
        steps = pn_mul(b, steps, pn_position(b, strides[i]));
        starts = starts ? pn_add(b, starts, steps) : steps;
    }
    pn_value *along =
        strides[axis] == 1 ? indices : pn_mul(b, indices, pn_position(b, strides[axis]));
    return starts ? pn_add(b, starts, along) : along;
}

pn_value *pn_row_indices(pn_builder *b, pn_value *indices, int axis, const int64_t *sizes) {
    int64_t strides[PN_MAX_RANK];
    int rank = indices->rank;
    pn_strides_of(indices, strides);
    while (rank > axis + 1 && strides[rank - 1] == 0 && indices->sizes[rank - 1] == sizes[rank - 1])
        indices = pn_slice(b, indices, --rank, 0, 1);
    return b->status == PN_OK ? pn_reshape(b, indices, rank, indices->sizes) : indices;
}

static pn_value *clamped(pn_builder *b, pn_value *indices, int64_t size) {
    return indices ? pn_clamp(b, indices, 0, (double)size - 1) : pn_iota(b, size);
}

// The axes from `first` to before `last` are merged, and are the grid's rows.
static pn_value *gather_grid(pn_builder *b, pn_value *x, pn_value *const *indices, int first,
                             int last) {
    int64_t sizes[PN_MAX_RANK], outer = pn_product(x->sizes, first);
    int64_t inner = pn_product(x->sizes + last + 1, x->rank - last - 1);
    for (int axis = 0; axis < x->rank; axis++)
        sizes[axis] = indices[axis] ? indices[axis]->count : x->sizes[axis];
    pn_value *rows = clamped(b, indices[first], x->sizes[first]);
    for (int axis = first + 1; axis < last; axis++) {
        rows = pn_unsqueeze(b, pn_mul(b, rows, pn_position(b, x->sizes[axis])), 1);
        rows = pn_flatten(b, pn_add(b, rows, clamped(b, indices[axis], x->sizes[axis])));
    }
    pn_value *grid = pn_reshape(
        b, x, PN_SIZES(outer, pn_product(x->sizes + first, last - first), x->sizes[last], inner));
    grid = pn_record(b, &(pn_value){.primitive = PN_GATHER_GRID,
                                    .dtype = x->dtype,
                                    .rank = 4,
                                    .sizes = (int64_t[]){outer, rows->count, sizes[last], inner},
                                    .operands = (pn_value *[]){grid, rows, indices[last]},
                                    .operand_count = 3});
    return pn_reshape(b, grid, x->rank, sizes);
}

pn_value *pn_gather_axes(pn_builder *b, pn_value *x, pn_value *const *indices, const int *order) {
    pn_value *ordered[PN_MAX_RANK] = {0};
    int first = -1, last = -1;
    x = pn_permute(b, x, order);
    for (int axis = 0; axis < x->rank; axis++) {
        if (!(ordered[axis] = indices[order[axis]])) continue;
        first = first < 0 ? axis : first;
        last = axis;
    }
    if (first < last && x->count > 0 && pn_has_kernel(b, PN_GATHER_GRID, x->dtype))
        return pn_unpermute(b, gather_grid(b, x, ordered, first, last), order);
    for (int axis = last; axis >= 0; axis--)
        if (ordered[axis]) x = pn_gather(b, x, axis, ordered[axis]);
    return pn_unpermute(b, x, order);
}

pn_value *pn_take_along(pn_builder *b, pn_value *x, int axis, pn_value *indices) {
    if (indices->rank != x->rank) return pn_refuse(b, "the indices have another rank");
    return pn_gather_merged(
        b, (pn_merged_axes){x, 0, x->rank - 1, pn_flat_positions(b, indices, axis, x->sizes)});
}

pn_value *pn_true_positions(pn_call *c, pn_value *mask) {
    pn_builder *b = c->b;
    if (mask->dtype != PN_BOOL) return pn_refuse(b, "a mask is not bool");
    if (mask->count == 0) return pn_iota(b, 0);
    mask = pn_flatten(b, mask);
    int64_t count = pn_read_now(c, pn_reduce(b, PN_FOLD_SUM, pn_convert(b, mask, PN_I64), 1));
    return pn_first_true_positions(b, mask, count);
}

// Without a kernel, the nth true element goes to slot n. False ones go to slot 0, and any beyond
// `count` are clamped to the last slot; both are dropped.
pn_value *pn_first_true_positions(pn_builder *b, pn_value *mask, int64_t count) {
    if (count < 0 || count > INT64_MAX - 2) return pn_refuse(b, "the count is out of range");
    if (mask->count > 0 && pn_has_kernel(b, PN_TRUE_POSITIONS, mask->dtype))
        return pn_record(b, &(pn_value){.primitive = PN_TRUE_POSITIONS,
                                        .dtype = PN_I64,
                                        .rank = 1,
                                        .sizes = &count,
                                        .operands = (pn_value *[]){pn_flatten(b, mask)},
                                        .operand_count = 1});
    pn_value *ones = pn_convert(b, pn_flatten(b, mask), PN_I64);
    pn_value *slots = pn_mul(b, pn_scan(b, PN_FOLD_SUM, ones, 0), ones);
    pn_value *positions = pn_broadcast(b, pn_position(b, -1), PN_SIZES(count + 2));
    positions =
        pn_scatter_into(b, PN_SCATTER_REPLACE, positions, 0, slots, pn_iota(b, mask->count));
    return pn_slice(b, positions, 0, 1, count);
}

pn_value *pn_begins_run(pn_builder *b, pn_value *x, int axis) {
    x = x->dtype == PN_U64 ? pn_convert(b, x, PN_I64) : pn_widen(b, x);
    int64_t rest = x->sizes[axis] - 1;
    pn_value *first = pn_slice(b, x, axis, 0, 1), *yes = pn_constant(b, PN_BOOL, pn_integer(1));
    pn_value *pieces[] = {pn_broadcast(b, yes, first->rank, first->sizes),
                          pn_ne(b, pn_slice(b, x, axis, 1, rest), pn_slice(b, x, axis, 0, rest))};
    return pn_concatenate(b, 2, pieces, axis);
}

pn_value *pn_differences(pn_builder *b, pn_value *x) {
    if (x->rank == 0) return pn_refuse(b, "there is no axis");
    int axis = x->rank - 1;
    int64_t rest = x->sizes[axis] - 1;
    return pn_sub(b, pn_slice(b, x, axis, 1, rest), pn_slice(b, x, axis, 0, rest));
}

pn_value *pn_count_passed(pn_builder *b, pn_value *bounds, int64_t count) {
    if (bounds->rank == 0) return pn_refuse(b, "there is no axis");
    int axis = bounds->rank - 1;
    int64_t sizes[PN_MAX_RANK];
    pn_sizes_with(bounds, axis, count + 1, sizes);
    pn_value *marks = pn_flatten(b, pn_zeros(b, PN_I64, bounds->rank, sizes));
    marks =
        pn_accumulate(b, marks, 0, pn_flat_positions(b, bounds, axis, sizes), pn_position(b, 1));
    marks = pn_slice(b, pn_reshape(b, marks, bounds->rank, sizes), axis, 0, count);
    return pn_scan(b, PN_FOLD_SUM, marks, axis);
}

// A binary search, unrolled. It probes where the CPU's does, so the two agree even about NaN.
pn_value *pn_search(pn_builder *b, pn_value *sorted, pn_value *x, pn_side side) {
    int axis = sorted->rank - 1;
    bool fits = axis == 0 || (axis > 0 && x->rank == sorted->rank);
    for (int i = 0; i < axis && fits; i++)
        fits = x->sizes[i] == sorted->sizes[i];
    if (!fits) return pn_refuse(b, "the sequences do not match the numbers");
    pn_value *origin = pn_zeros(b, PN_I64, x->rank, x->sizes), *flat = pn_flatten(b, sorted);
    if (axis > 0) origin = pn_flat_positions(b, origin, axis, sorted->sizes);
    pn_value *one = pn_position(b, 1), *low = origin;
    pn_value *high = pn_add(b, origin, pn_position(b, sorted->sizes[axis]));
    for (int64_t left = sorted->sizes[axis]; left > 0; left /= 2) {
        pn_value *middle = pn_shift_right(b, pn_add(b, low, high), one);
        pn_value *probe = pn_gather(b, flat, 0, middle);
        pn_value *is_past = side == PN_AFTER_EQUALS ? pn_gt(b, probe, x) : pn_ge(b, probe, x);
        low = pn_select(b, is_past, low, pn_min(b, pn_add(b, middle, one), high));
        high = pn_select(b, is_past, middle, high);
    }
    return pn_sub(b, low, origin);
}

// A table with a slot for each slice would outweigh shorter ones, so their names are sorted
// instead.
enum { SHORTEST_TABLED_SLICE = 4 };

static bool are_few(const pn_builder *b, const pn_value *base, int axis, int64_t count) {
    int64_t size = base->sizes[axis];
    if (base->count >= SHORTEST_TABLED_SLICE * size) return count < size / 4;
    return count < size / 512 && !b->settings.cannot_sort;
}

// Only the slices that are named are widened. Those of one name are folded in the same slot.
static pn_value *combine_few(pn_builder *b, pn_scatter how, pn_value *base, int axis,
                             pn_value *indices, pn_value *updates) {
    pn_value *names = pn_flatten(b, indices), *slots;
    if (base->count < SHORTEST_TABLED_SLICE * base->sizes[axis]) {
        names = pn_gather(b, names, 0, pn_argsort(b, names, 0, PN_ASCENDING, names->count));
        slots = pn_search(b, names, indices, PN_BEFORE_EQUALS);
    } else {
        slots = pn_zeros(b, PN_I64, 1, &base->sizes[axis]);
        slots = pn_scatter_into(b, PN_SCATTER_REPLACE, slots, 0, names, pn_iota(b, names->count));
        slots = pn_gather(b, slots, 0, indices);
    }
    pn_value *slices = pn_combine(b, how, pn_gather(b, base, axis, names), axis, slots, updates);
    return pn_scatter_into(b, PN_SCATTER_REPLACE, base, axis, indices,
                           pn_gather(b, slices, axis, slots));
}

static pn_dtype dtype_for_combining(pn_scatter how, pn_dtype dtype) {
    return how == PN_SCATTER_REPLACE ? dtype : dtype == PN_BOOL ? PN_I32 : pn_math_dtype(dtype);
}

bool pn_combining_widens_all(const pn_builder *b, pn_scatter how, const pn_value *base, int axis,
                             int64_t count) {
    return dtype_for_combining(how, base->dtype) != base->dtype &&
           !(axis < base->rank && count > 0 && are_few(b, base, axis, count));
}

pn_value *pn_combine(pn_builder *b, pn_scatter how, pn_value *base, int axis, pn_value *indices,
                     pn_value *updates) {
    if (how == PN_SCATTER_REPLACE) return pn_scatter_into(b, how, base, axis, indices, updates);
    pn_dtype wide = dtype_for_combining(how, base->dtype);
    if (wide != base->dtype && !pn_combining_widens_all(b, how, base, axis, indices->count))
        return combine_few(b, how, base, axis, indices, updates);
    pn_value *folds = pn_convert(b, base, wide);
    folds = pn_scatter_into(b, how, folds, axis, indices, pn_convert(b, updates, wide));
    return pn_convert(b, folds, base->dtype);
}

bool pn_suits_combining_elements(const pn_builder *b, const pn_value *base, int axis,
                                 const pn_value *indices) {
    enum { SPARSEST = 8, SHORTEST_SLICE = 16 };
    if (b->status != PN_OK || indices->rank != base->rank || base->count == 0) return false;
    int64_t sizes[PN_MAX_RANK], inner = pn_product(base->sizes + axis + 1, base->rank - axis - 1);
    pn_sizes_with(base, axis, indices->sizes[axis], sizes);
    return pn_has_shape(indices, base->rank, sizes) && indices->count > base->count / SPARSEST &&
           (inner == 1 || inner >= SHORTEST_SLICE) && pn_has_kernel(b, PN_GATHER_GRID, base->dtype);
}

pn_value *pn_combine_elements(pn_builder *b, pn_scatter how, pn_value *base, int axis,
                              pn_value *indices, pn_value *updates) {
    pn_dtype wide = dtype_for_combining(how, base->dtype);
    int64_t outer = pn_product(base->sizes, axis), inner = base->count / outer / base->sizes[axis];
    pn_value *operands[3] = {pn_convert(b, base, wide), indices};
    operands[2] = pn_broadcast(b, pn_convert(b, updates, wide), indices->rank, indices->sizes);
    for (int i = 0; i < 3 && b->status == PN_OK; i++)
        operands[i] = pn_reshape(b, operands[i], PN_SIZES(outer, operands[i]->sizes[axis], inner));
    pn_value *y = pn_record(b, &(pn_value){.primitive = PN_SCATTER,
                                           .variant = (int)how,
                                           .dtype = wide,
                                           .rank = 3,
                                           .sizes = (int64_t[]){outer, base->sizes[axis], inner},
                                           .attributes = &(int64_t){1},
                                           .attribute_words = 1,
                                           .operands = operands,
                                           .operand_count = 3});
    return pn_reshape(b, pn_convert(b, y, base->dtype), base->rank, base->sizes);
}

pn_scatter pn_reduction_named(pn_builder *b, const pn_arg *name) {
    static const char *const names[PN_FOLD_COUNT][2] = {
        [PN_SCATTER_ADD] = {"sum", "mean"},
        [PN_SCATTER_MULTIPLY] = {"prod", "prod"},
        [PN_SCATTER_MAX] = {"amax", "max"},
        [PN_SCATTER_MIN] = {"amin", "min"},
    };
    for (int how = 0; how < PN_FOLD_COUNT; how++)
        if (pn_is_string(name, names[how][0]) || pn_is_string(name, names[how][1]))
            return (pn_scatter)how;
    pn_refuse(b, "the reduction is unknown");
    return PN_SCATTER_ADD;
}

void pn_refuse_as_destination(pn_call *c, const pn_arg *tensor) {
    const pn_tensor *to = c->destination, *from = &tensor->tensor;
    if (to && pn_may_overlap_itself(to->rank, to->sizes, to->strides))
        pn_refuse(c->b, "the destination overlaps itself");
    if (to && tensor->kind == PN_ARG_TENSOR && from->address == to->address &&
        from->offset == to->offset && pn_extent(to->rank, to->sizes, to->strides) != 0 &&
        pn_extent(from->rank, from->sizes, from->strides) != 0)
        pn_refuse(c->b, "the destination is also an argument");
}
