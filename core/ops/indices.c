// The gather and scatter primitives clamp their indices and move whole slices. PyTorch's operators
// raise instead, and some of them take an index for each element.
#include "ops/indices.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/strides.h"

pn_value *pn_coordinates(pn_builder *b, int64_t size, int trailing) {
    int64_t sizes[PN_MAX_RANK + 1] = {size};
    for (int i = 1; i <= trailing; i++)
        sizes[i] = 1;
    return pn_reshape(b, pn_iota(b, size), trailing + 1, sizes);
}

pn_value *pn_checked_indices(pn_builder *b, pn_value *indices, int64_t size, pn_index_rule rule) {
    if (indices->dtype != PN_I32 && indices->dtype != PN_I64)
        return pn_refuse(b, "indices cannot be %s", pn_dtype_name(indices->dtype));
    pn_check check = {.status = rule.status};
    (void)snprintf(check.before, sizeof check.before, "%s: index ", rule.name);
    (void)snprintf(check.after, sizeof check.after, " is out of bounds for size %" PRId64, size);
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

pn_value *pn_true_positions(pn_call *c, pn_value *mask) {
    pn_builder *b = c->b;
    if (mask->dtype != PN_BOOL) return pn_refuse(b, "a mask is not bool");
    if (mask->count == 0) return pn_iota(b, 0);
    mask = pn_flatten(b, mask);
    pn_value *ones = pn_convert(b, mask, PN_I64);
    int64_t count = pn_read_now(c, pn_reduce(b, PN_FOLD_SUM, ones, 1));
    // The nth true element goes to slot n, and all the false ones to slot 0, which is dropped.
    pn_value *slots = pn_mul(b, pn_scan(b, PN_FOLD_SUM, ones, 0), ones);
    pn_value *positions = pn_zeros(b, PN_I64, PN_SIZES(count + 1));
    positions =
        pn_scatter_into(b, PN_SCATTER_REPLACE, positions, 0, slots, pn_iota(b, mask->count));
    return pn_slice(b, positions, 0, 1, count);
}

pn_value *pn_accumulate(pn_builder *b, pn_value *base, int axis, pn_value *indices,
                        pn_value *updates) {
    pn_dtype wide = base->dtype == PN_BOOL ? PN_I32 : pn_math_dtype(base->dtype);
    pn_value *sums = pn_convert(b, base, wide);
    sums = pn_scatter_into(b, PN_SCATTER_ADD, sums, axis, indices, pn_convert(b, updates, wide));
    return pn_convert(b, sums, base->dtype);
}

void pn_refuse_as_destination(pn_call *c, const pn_arg *tensor) {
    const pn_tensor *to = c->destination, *from = &tensor->tensor;
    if (to && tensor->kind == PN_ARG_TENSOR && from->address == to->address &&
        from->offset == to->offset && pn_extent(to->rank, to->sizes, to->strides) != 0 &&
        pn_extent(from->rank, from->sizes, from->strides) != 0)
        pn_refuse(c->b, "the destination is also an argument");
}
