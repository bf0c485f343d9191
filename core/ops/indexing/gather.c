// Reading elements by their indices along one axis. Each operator is one gather: of whole slices
// where the indices are a list, and from the flattened array where there is one for each element.
#include "ops/forms/pytorch_version.h"
#include "ops/indexing/indices.h"
#include "ops/indexing/merged.h"

static void index_select(pn_call *c) {
    pn_builder *b = c->b;
    pn_value *self = pn_tensor_at(c, 0), *x = pn_with_an_axis(b, self);
    pn_value *indices = pn_with_an_axis(b, pn_tensor_at(c, 2));
    int axis = pn_axis_at(c, 1, x->rank);
    pn_refuse_as_destination(c, &c->args[0]);
    pn_refuse_as_destination(c, &c->args[2]);
    if (indices->rank != 1) pn_refuse(b, "the indices are not a vector");
    if (x->rank == 1 && !pn_is_torch_since(2, 14)) pn_without_wide_unsigned(b, x->dtype);
    if (b->status != PN_OK) return;
    // The CPU has a kernel of its own for axis 1, which raises another exception.
    pn_index_rule rule = {"index_select", axis == 1 ? PN_FAILED : PN_BAD_INDEX};
    x = pn_gather(b, x, axis, pn_checked_indices(b, indices, x->sizes[axis], rule));
    pn_return(c, self->rank == 0 ? pn_reshape(b, x, 0, NULL) : x);
}

static void gather(pn_call *c) {
    pn_builder *b = c->b;
    pn_value *x = pn_with_an_axis(b, pn_tensor_at(c, 0)), *index = pn_tensor_at(c, 2);
    int axis = pn_axis_at(c, 1, x->rank);
    pn_refuse_as_destination(c, &c->args[0]);
    const pn_tensor *to = c->destination;
    if (to && c->args[2].kind == PN_ARG_TENSOR && to->address == c->args[2].tensor.address &&
        !pn_has_shape(index, to->rank, to->sizes))
        pn_refuse(b, "once resized, the destination may overlap the indices");
    if (index->count == 0) {
        pn_return(c, pn_zeros(b, x->dtype, index->rank, index->sizes));
        return;
    }
    pn_value *indices = pn_with_an_axis(b, index);
    pn_without_wide_unsigned(b, x->dtype);
    if (indices->rank != x->rank) pn_refuse(b, "the indices have another rank");
    if (b->status != PN_OK) return;
    indices = pn_row_indices(b, indices, axis, x->sizes);
    indices = pn_checked_indices(b, indices, x->sizes[axis], (pn_index_rule){"gather", PN_FAILED});
    pn_value *positions = pn_flat_positions(b, indices, axis, x->sizes);
    x = pn_gather_merged(b, (pn_merged_axes){x, 0, indices->rank - 1, positions});
    pn_return(c, pn_reshape(b, x, index->rank, index->sizes));
}

static void take(pn_call *c) {
    pn_builder *b = c->b;
    pn_value *x = pn_with_an_axis(b, pn_tensor_at(c, 0)), *indices = pn_tensor_at(c, 1);
    pn_without_wide_unsigned(b, x->dtype);
    if (indices->dtype != PN_I64) pn_refuse(b, "the indices are not int64");
    pn_refuse_as_destination(c, &c->args[0]);
    pn_refuse_as_destination(c, &c->args[1]);
    pn_index_rule rule = {"take", PN_BAD_INDEX, .wraps = true};
    indices = pn_checked_indices(b, indices, x->count, rule);
    pn_return(c, pn_gather_merged(b, (pn_merged_axes){x, 0, x->rank - 1, indices}));
}

const pn_operator pn_gather_operators[] = {
    {"index_select", index_select},
    {"gather", gather},
    {"take", take},
    {0},
};
