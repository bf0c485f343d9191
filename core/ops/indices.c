// The gather and scatter primitives clamp their indices and move whole slices. PyTorch's operators
// raise instead, and some of them take an index for each element.
#include "ops/indices.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/strides.h"

static pn_value *position(pn_builder *b, int64_t number) {
    return pn_constant(b, PN_I64, pn_integer(number));
}

pn_value *pn_checked_indices(pn_builder *b, pn_value *indices, int64_t size, pn_index_rule rule) {
    if (indices->dtype != PN_I32 && indices->dtype != PN_I64)
        return pn_refuse(b, "indices cannot be %s", pn_dtype_name(indices->dtype));
    pn_check check = {.status = rule.status};
    (void)snprintf(check.before, sizeof check.before, "%s: index ", rule.name);
    (void)snprintf(check.after, sizeof check.after, " is out of bounds for size %" PRId64, size);
    pn_value *i = pn_convert(b, indices, PN_I64), *end = position(b, size);
    pn_value *first = position(b, rule.wraps ? -size : 0);
    pn_value *not_below = pn_ge(b, i, first);
    i = pn_checked(b, i, pn_and(b, not_below, pn_lt(b, i, end)), &check);
    if (!rule.wraps) return i;
    pn_value *is_negative = pn_lt(b, i, position(b, 0));
    return pn_select(b, is_negative, pn_add(b, i, end), i);
}

pn_value *pn_flat_positions(pn_builder *b, pn_value *indices, int axis, const int64_t *sizes) {
    if (b->status != PN_OK || indices->rank == 0) return indices;
    int64_t strides[PN_MAX_RANK], shape[PN_MAX_RANK];
    pn_row_major_strides(indices->rank, sizes, strides);
    for (int i = 0; i < indices->rank; i++)
        shape[i] = 1;
    // Where each line along the axis starts, computed at its own small size.
    pn_value *starts = NULL;
    for (int i = 0; i < indices->rank; i++) {
        if (i != axis && indices->sizes[i] > sizes[i]) return pn_refuse(b, "too many indices");
        if (i == axis || indices->sizes[i] == 1) continue;
        shape[i] = indices->sizes[i];
        pn_value *steps = pn_reshape(b, pn_iota(b, shape[i]), indices->rank, shape);
        steps = pn_mul(b, steps, position(b, strides[i]));
        starts = starts ? pn_add(b, starts, steps) : steps;
        shape[i] = 1;
    }
    pn_value *along = strides[axis] == 1 ? indices : pn_mul(b, indices, position(b, strides[axis]));
    return starts ? pn_add(b, starts, along) : along;
}
