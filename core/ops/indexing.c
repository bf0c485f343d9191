// Reading elements by their indices along one axis. Each operator is one gather: of whole slices
// where the indices are a list, and from the flattened array where there is one for each element.
#include "ops/indices.h"
#include "ops/promotion.h"

static void embedding(pn_call *c) {
    pn_value *weight = pn_tensor_at(c, 0), *indices = pn_tensor_at(c, 1);
    if (weight->rank != 2) pn_refuse(c->b, "the weight is not a matrix");
    if (c->b->status != PN_OK) return;
    pn_index_rule rule = {"embedding", PN_BAD_INDEX};
    indices = pn_checked_indices(c->b, indices, weight->sizes[0], rule);
    pn_return(c, pn_gather(c->b, weight, 0, indices));
}

// (grad, indices, num_weights, padding_idx, scale_grad_by_freq)
static void embedding_backward(pn_call *c) {
    pn_builder *b = c->b;
    pn_value *grad = pn_tensor_at(c, 0), *indices = pn_flatten(b, pn_tensor_at(c, 1));
    int64_t rows = pn_integer_at(c, 2, 0), padding = pn_integer_at(c, 3, -1);
    if (grad->rank == 0 || rows < 0 || !pn_is_float(grad->dtype))
        pn_refuse(b, "not the gradient of an embedding");
    if (b->status != PN_OK) return;
    int64_t width = grad->sizes[grad->rank - 1];
    pn_index_rule rule = {"embedding_backward", PN_BAD_INDEX};
    indices = pn_checked_indices(b, indices, rows, rule);
    pn_value *updates = pn_widen(b, pn_reshape(b, grad, PN_SIZES(indices->count, width)));
    if (pn_flag_at(c, 4)) {
        pn_value *uses = pn_zeros(b, updates->dtype, PN_SIZES(rows, 1));
        uses = pn_accumulate(b, uses, 0, indices, pn_literal(b, uses, 1));
        updates = pn_div(b, updates, pn_gather(b, uses, 0, indices));
    }
    pn_value *sums = pn_zeros(b, updates->dtype, PN_SIZES(rows, width));
    sums = pn_accumulate(b, sums, 0, indices, updates);
    if (padding >= 0 && padding < rows && b->status == PN_OK)
        sums = pn_write(b, sums, padding * width, (int64_t[]){1},
                        pn_zeros(b, sums->dtype, PN_SIZES(width)));
    pn_return(c, pn_convert(b, sums, grad->dtype));
}

static void index_select(pn_call *c) {
    pn_builder *b = c->b;
    pn_value *self = pn_tensor_at(c, 0), *x = pn_with_an_axis(b, self);
    pn_value *indices = pn_with_an_axis(b, pn_tensor_at(c, 2));
    int axis = pn_axis_at(c, 1, x->rank);
    pn_refuse_as_destination(c, &c->args[0]);
    pn_refuse_as_destination(c, &c->args[2]);
    if (indices->rank != 1) pn_refuse(b, "the indices are not a vector");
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
    if (index->count == 0) {
        pn_return(c, pn_zeros(b, x->dtype, index->rank, index->sizes));
        return;
    }
    pn_value *indices = pn_with_an_axis(b, index);
    if (indices->rank != x->rank) pn_refuse(b, "the indices have another rank");
    if (b->status != PN_OK) return;
    indices = pn_checked_indices(b, indices, x->sizes[axis], (pn_index_rule){"gather", PN_FAILED});
    pn_value *positions = pn_flat_positions(b, indices, axis, x->sizes);
    x = pn_gather(b, pn_flatten(b, x), 0, positions);
    pn_return(c, pn_reshape(b, x, index->rank, index->sizes));
}

static void take(pn_call *c) {
    pn_builder *b = c->b;
    pn_value *x = pn_flatten(b, pn_tensor_at(c, 0)), *indices = pn_tensor_at(c, 1);
    if (indices->dtype != PN_I64) pn_refuse(b, "the indices are not int64");
    pn_refuse_as_destination(c, &c->args[0]);
    pn_refuse_as_destination(c, &c->args[1]);
    pn_index_rule rule = {"take", PN_BAD_INDEX, .wraps = true};
    pn_return(c, pn_gather(b, x, 0, pn_checked_indices(b, indices, x->count, rule)));
}

// Compares every element with every candidate. Beyond this many pairs, the CPU's sorting wins.
enum { MOST_PAIRS = 1 << 26 };

static void isin(pn_call *c) {
    pn_builder *b = c->b;
    pn_dtype dtype = pn_result_type(c, 3);
    if (pn_result_type(c, 1) == PN_BOOL || pn_result_type(c, 2) == PN_BOOL)
        pn_refuse(b, "isin does not take bools");
    pn_value *x = pn_widen(b, pn_operand_at(c, 0, dtype));
    pn_value *candidates = pn_flatten(b, pn_widen(b, pn_operand_at(c, 1, dtype)));
    if (candidates->count > 64 && x->count > MOST_PAIRS / candidates->count)
        pn_refuse(b, "there are too many pairs to compare");
    pn_value *matches = pn_eq(b, pn_unsqueeze(b, x, x->rank), candidates);
    pn_value *found = pn_reduce(b, PN_FOLD_MAX, matches, 1U << x->rank);
    found = pn_reshape(b, found, x->rank, x->sizes);
    pn_return(c, pn_flag_at(c, 3) ? pn_not(b, found) : found);
}

const pn_operator pn_indexing_operators[] = {
    {"embedding", embedding},
    {"embedding_dense_backward", embedding_backward},
    {"index_select", index_select},
    {"gather", gather},
    {"take", take},
    {"isin.Tensor_Tensor isin.Tensor_Scalar isin.Scalar_Tensor", isin},
    {0},
};
