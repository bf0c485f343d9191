// Operators that rearrange elements by their positions alone: joining, padding, reversing, rolling
// and keeping a triangle.
#include <stdlib.h>

#include "base/strides.h"
#include "ops/indices.h"
#include "ops/promotion.h"

// For compatibility, an empty vector may be joined with tensors of any shape.
static bool is_skipped(const pn_tensor *piece) { return piece->rank == 1 && piece->sizes[0] == 0; }

typedef struct joining {
    pn_dtype dtype;
    int rank;
    pn_memory_format format;
} joining;

static joining plan_joining(pn_call *c, const pn_arg *list) {
    joining plan = {.rank = 1};
    if (list->kind != PN_ARG_LIST || list->count == 0) pn_refuse(c->b, "there is nothing to join");
    for (int64_t i = 0; i < list->count && c->b->status == PN_OK; i++) {
        const pn_arg *piece = &list->items[i];
        if (piece->kind != PN_ARG_TENSOR || piece->tensor.rank == 0) {
            pn_refuse(c->b, "a piece has no dimensions");
            break;
        }
        pn_memory_format format = pn_suggested_format(piece);
        plan.format = i == 0 || format == plan.format ? format : PN_CONTIGUOUS;
        plan.dtype =
            pn_promote(c->b, i == 0 ? piece->tensor.dtype : plan.dtype, piece->tensor.dtype);
        if (!is_skipped(&piece->tensor)) plan.rank = piece->tensor.rank;
        pn_refuse_as_destination(c, piece);
    }
    if (c->destination && pn_can_cast(plan.dtype, c->destination->dtype))
        plan.dtype = c->destination->dtype;
    return plan;
}

// Joins in the result's memory order, so that nothing needs a second copy.
static void cat(pn_call *c) {
    pn_builder *b = c->b;
    const pn_arg *list = &c->args[0];
    joining plan = plan_joining(c, list);
    int axis = pn_axis_at(c, 1, plan.rank), order[PN_MAX_RANK] = {0}, place = 0, count = 0;
    if (b->status != PN_OK) return;
    pn_format_order(plan.format, plan.rank, order);
    while (order[place] != axis)
        place++;
    pn_value **pieces = malloc((size_t)list->count * sizeof(pn_value *));
    if (!pieces) {
        pn_builder_fail(b, PN_OUT_OF_MEMORY, "out of host memory");
        return;
    }
    for (int64_t i = 0; i < list->count; i++) {
        if (plan.rank > 1 && is_skipped(&list->items[i].tensor)) continue;
        pn_value *piece = pn_value_of(c, &list->items[i]);
        if (piece->rank != plan.rank) pn_refuse(b, "the pieces differ in rank");
        pieces[count++] = pn_convert(b, pn_permute(b, piece, order), plan.dtype);
    }
    pn_return_in_order(c, pn_unpermute(b, pn_concatenate(b, count, pieces, place), order), order);
    free((void *)pieces);
}

// Pairs of amounts, before and after, from the last axis backwards. Negative ones cut.
typedef struct padding {
    int64_t before[PN_MAX_RANK], after[PN_MAX_RANK];
} padding;

static padding padding_at(pn_call *c, int i, int rank) {
    const pn_arg *list = &c->args[i];
    padding amounts = {0};
    if (list->kind != PN_ARG_INTEGERS || list->count % 2 != 0 || list->count / 2 > rank)
        pn_refuse(c->b, "the padding does not fit the dimensions");
    for (int64_t j = 0; j < list->count && c->b->status == PN_OK; j++) {
        int64_t amount = list->integers[j];
        if (amount < INT32_MIN || amount > INT32_MAX) pn_refuse(c->b, "the padding is too large");
        (j % 2 ? amounts.after : amounts.before)[rank - 1 - j / 2] = amount;
    }
    return amounts;
}

static void constant_pad(pn_call *c) {
    pn_builder *b = c->b;
    pn_value *x = pn_tensor_at(c, 0);
    padding pad = padding_at(c, 1, x->rank);
    int64_t sizes[PN_MAX_RANK], strides[PN_MAX_RANK], offset = 0;
    bool grows = false;
    for (int axis = 0; axis < x->rank && b->status == PN_OK; axis++) {
        int64_t start = pn_greatest(-pad.before[axis], 0);
        int64_t kept = x->sizes[axis] - start + pn_least(pad.after[axis], 0);
        sizes[axis] = x->sizes[axis] + pad.before[axis] + pad.after[axis];
        grows |= sizes[axis] > kept;
        x = pn_slice(b, x, axis, start, kept);
    }
    if (b->status != PN_OK) return;
    if (!grows) {
        pn_arg cut = c->args[0];
        cut.tensor.sizes = x->sizes;
        pn_return_like(c, x, &cut, PN_PRESERVE);
        return;
    }
    int order[PN_MAX_RANK];
    pn_format_order(pn_suggested_format(&c->args[0]), x->rank, order);
    pn_value *padded = pn_broadcast(b, pn_filler_at(c, 2, x->dtype), x->rank, sizes);
    padded = pn_permute(b, padded, order);
    if (b->status != PN_OK) return;
    pn_row_major_strides(padded->rank, padded->sizes, strides);
    for (int i = 0; i < x->rank; i++)
        offset += pn_greatest(pad.before[order[i]], 0) * strides[i];
    padded = pn_write(b, padded, offset, strides, pn_permute(b, x, order));
    pn_return_in_order(c, pn_unpermute(b, padded, order), order);
}

enum { LOWER, UPPER };

static void triangle(pn_call *c) {
    pn_builder *b = c->b;
    pn_value *x = pn_tensor_at(c, 0);
    if (x->rank < 2) pn_refuse(b, "a triangle needs a matrix");
    if (b->status != PN_OK) return;
    pn_value *rows = pn_coordinates(b, x->sizes[x->rank - 2], 1);
    pn_value *diagonals = pn_sub(b, pn_iota(b, x->sizes[x->rank - 1]), rows);
    pn_value *edge = pn_operand_at(c, 1, PN_I64);
    pn_value *kept = c->op->flags == UPPER ? pn_ge(b, diagonals, edge) : pn_le(b, diagonals, edge);
    pn_return(c, pn_select(b, kept, x, pn_literal(b, x, 0)));
}

const pn_operator pn_shape_operators[] = {
    {"cat", cat},
    {"constant_pad_nd", constant_pad},
    {"tril", triangle, LOWER},
    {"triu", triangle, UPPER},
    {0},
};
