// Operators that count their way through a mask, or through a list of repeats. Where the count is
// the result's shape, it is read at once, which is the only wait.
#include <stdio.h>

#include "ops/indexing/indices.h"

// A row for each position, with its coordinates in x. Each column lies together in memory.
static pn_value *coordinates_of(pn_builder *b, pn_value *positions, const pn_value *x) {
    if (x->rank == 0) return pn_zeros(b, PN_I64, PN_SIZES(positions->count, 0));
    pn_value *rest = pn_unsqueeze(b, positions, 0), *coordinates[PN_MAX_RANK];
    for (int axis = x->rank - 1; axis > 0; axis--) {
        pn_value *size = pn_position(b, x->sizes[axis]);
        coordinates[axis] = pn_rem(b, rest, size);
        rest = pn_div(b, rest, size);
    }
    coordinates[0] = rest;
    return pn_transpose(b, pn_concatenate(b, x->rank, coordinates, 0), 0, 1);
}

// The tensor to select from, which no result may be written over.
static pn_value *searched_tensor(pn_call *c) {
    pn_value *x = pn_tensor_at(c, 0);
    pn_without_wide_unsigned(c->b, x->dtype);
    pn_refuse_as_destination(c, &c->args[0]);
    return x;
}

static void nonzero(pn_call *c) {
    pn_value *x = searched_tensor(c);
    pn_value *positions = pn_true_positions(c, pn_convert(c->b, x, PN_BOOL));
    pn_return_in_order(c, coordinates_of(c->b, positions, x), (int[]){1, 0});
}

// (self, size, fill_value)
static void nonzero_static(pn_call *c) {
    pn_builder *b = c->b;
    pn_value *x = searched_tensor(c), *mask = pn_convert(b, x, PN_BOOL);
    pn_value *positions = pn_first_true_positions(b, mask, pn_integer_at(c, 1, 0));
    pn_value *is_missing = pn_unsqueeze(b, pn_lt(b, positions, pn_position(b, 0)), 1);
    pn_value *filler = pn_operand_at(c, 2, PN_I64);
    pn_return(c, pn_select(b, is_missing, filler, coordinates_of(b, positions, x)));
}

static void masked_select(pn_call *c) {
    pn_builder *b = c->b;
    pn_value *x = searched_tensor(c), *mask = pn_tensor_at(c, 1);
    int rank = 0;
    int64_t sizes[PN_MAX_RANK];
    pn_refuse_as_destination(c, &c->args[1]);
    if (!pn_broadcast_shapes(&rank, sizes, x->rank, x->sizes) ||
        !pn_broadcast_shapes(&rank, sizes, mask->rank, mask->sizes))
        pn_refuse(b, "the mask does not broadcast");
    pn_value *positions = pn_true_positions(c, pn_broadcast(b, mask, rank, sizes));
    pn_return(c, pn_gather(b, pn_flatten(b, pn_broadcast(b, x, rank, sizes)), 0, positions));
}

// For each true element of a mask, flattened, its place in a source of `count` elements.
static pn_value *places_in_source(pn_builder *b, pn_value *mask, int64_t count) {
    static const pn_check enough = {PN_FAILED, "masked_scatter: the source has only ",
                                    " elements, and the mask selects more"};
    pn_value *ones = pn_convert(b, pn_flatten(b, mask), PN_I64);
    pn_value *places = pn_sub(b, pn_scan(b, PN_FOLD_SUM, ones, 0), pn_position(b, 1));
    return pn_checked(b, places, pn_lt(b, places, pn_position(b, count)), &enough);
}

static void masked_scatter(pn_call *c) {
    pn_builder *b = c->b;
    pn_value *x = pn_tensor_at(c, 0), *source = pn_flatten(b, pn_tensor_at(c, 2));
    pn_value *mask = pn_broadcast(b, pn_tensor_at(c, 1), x->rank, x->sizes);
    pn_without_wide_unsigned(b, x->dtype);
    pn_value *places = places_in_source(b, mask, source->count);
    if (source->count == 0) source = pn_zeros(b, source->dtype, PN_SIZES(1));
    pn_value *taken = pn_reshape(b, pn_gather(b, source, 0, places), x->rank, x->sizes);
    pn_return(c, pn_select(b, mask, taken, x));
}

// (grad, mask, sizes of the source). PyTorch's own kernel would wait to count the mask.
static void masked_scatter_backward(pn_call *c) {
    pn_builder *b = c->b;
    const pn_arg *shape = &c->args[2];
    pn_value *grad = pn_tensor_at(c, 0);
    pn_value *mask = pn_flatten(b, pn_broadcast(b, pn_tensor_at(c, 1), grad->rank, grad->sizes));
    int rank = (int)pn_least(shape->count, PN_MAX_RANK + 1);
    int64_t count = pn_zeros(b, grad->dtype, rank, shape->integers)->count;
    pn_without_wide_unsigned(b, grad->dtype);
    if (count == INT64_MAX) pn_refuse(b, "the source is too large");
    if (b->status != PN_OK) return;
    pn_value *places = pn_select(b, mask, places_in_source(b, mask, count), pn_position(b, count));
    pn_value *y = pn_zeros(b, grad->dtype, PN_SIZES(count + 1));
    y = pn_scatter_into(b, PN_SCATTER_REPLACE, y, 0, places, pn_flatten(b, grad));
    pn_return(c, pn_reshape(b, pn_slice(b, y, 0, 0, count), rank, shape->integers));
}

// (repeats, output_size). Each element of the result counts the runs that have ended by then.
static void repeat_interleave(pn_call *c) {
    static const pn_check natural = {PN_FAILED, "repeat_interleave: cannot repeat ", " times"};
    static const pn_check foretold = {PN_FAILED, "repeat_interleave: the repeats add up to ",
                                      ", which is not the output size"};
    pn_builder *b = c->b;
    pn_value *given = pn_tensor_at(c, 0);
    if (given->rank != 1 || (given->dtype != PN_I32 && given->dtype != PN_I64))
        pn_refuse(b, "the repeats are not a vector of indices");
    if (given->count == 0) {
        pn_return(c, given);
        return;
    }
    pn_value *repeats = pn_convert(b, given, PN_I64);
    repeats = pn_checked(b, repeats, pn_ge(b, repeats, pn_position(b, 0)), &natural);
    pn_value *total = pn_reduce(b, PN_FOLD_SUM, repeats, 1);
    int64_t count = pn_is_given(c, 1) ? pn_integer_at(c, 1, 0) : pn_read_now(c, total);
    if (count < 0 || count == INT64_MAX) pn_refuse(b, "the output size is out of range");
    if (b->status != PN_OK) return;
    pn_value *ends = pn_scan(b, PN_FOLD_SUM, repeats, 0);
    if (pn_is_given(c, 1)) {
        total = pn_checked(b, total, pn_eq(b, total, pn_position(b, count)), &foretold);
        ends = pn_min(b, ends, total); // so that the result carries the fault
    }
    pn_return(c, pn_convert(b, pn_count_passed(b, ends, count), given->dtype));
}

// (condition, message?). Nothing depends on the check, so it is raised at a synchronize.
static void assert_async(pn_call *c) {
    pn_builder *b = c->b;
    pn_value *holds = pn_convert(b, pn_tensor_at(c, 0), PN_BOOL);
    if (holds->count != 1) pn_refuse(b, "the condition is not one element");
    pn_check check = {PN_FAILED, "_assert_async: the condition is "};
    if (c->args[1].kind == PN_ARG_STRING)
        (void)snprintf(check.after, sizeof check.after, ": %s", c->args[1].string);
    pn_checked(b, pn_convert(b, holds, PN_I32), holds, &check);
}

const pn_operator pn_mask_operators[] = {
    {"nonzero", nonzero},
    {"nonzero_static", nonzero_static},
    {"masked_select", masked_select},
    {"masked_scatter_", masked_scatter},
    {"masked_scatter_backward", masked_scatter_backward},
    {"repeat_interleave.Tensor", repeat_interleave},
    {"_assert_async _assert_async.msg", assert_async},
    {0},
};
