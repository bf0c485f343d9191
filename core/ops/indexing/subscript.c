// x[indices] and x[indices] = values, with tensors for indices. The indexed axes are brought
// together and merged, and their indices combined like the digits of a number, so that any
// subscript is one gather or one scatter. A mask is one index into the axes that it covers.
#include "ops/indexing/indices.h"

typedef struct subscript {
    int order[PN_MAX_RANK]; // the axes, with the indexed ones side by side
    int first, count;       // of the indexed axes, in that order
    pn_value *permuted, *merged;
    pn_value *positions; // along the merged axis
} subscript;

static bool is_mask(const pn_arg *item) {
    return item->kind == PN_ARG_TENSOR && item->tensor.dtype == PN_BOOL;
}

static int axes_covered(const pn_arg *item) { return is_mask(item) ? item->tensor.rank : 1; }

// One bit for each axis that has an index.
static unsigned indexed_axes(pn_builder *b, const pn_arg *list, const pn_value *x) {
    unsigned axes = 0;
    int axis = 0, masks = 0;
    for (int64_t i = 0; i < list->count; i++) {
        const pn_arg *item = &list->items[i];
        int covered = axes_covered(item);
        masks += is_mask(item);
        if (covered == 0 || axis + covered > x->rank || masks > PN_MAX_ANSWERS) {
            pn_refuse(b, "the indices do not match the dimensions");
            return 0;
        }
        for (int j = 0; j < covered; j++, axis++) {
            if (item->kind != PN_ARG_NONE) axes |= 1U << axis;
            if (is_mask(item) && item->tensor.sizes[j] != x->sizes[axis])
                pn_refuse(b, "a mask has the wrong shape");
        }
    }
    if (axes == 0) pn_refuse(b, "there is no index");
    return axes;
}

// The CPU looks at no index unless it has an element to move.
static bool moves_nothing(const pn_arg *list, const pn_value *x, unsigned axes) {
    for (int axis = 0; axis < x->rank; axis++)
        if (!(axes >> axis & 1) && x->sizes[axis] == 0) return true;
    for (int64_t i = 0; i < list->count; i++) {
        const pn_arg *item = &list->items[i];
        if (item->kind == PN_ARG_TENSOR && pn_product(item->tensor.sizes, item->tensor.rank) == 0)
            return true;
    }
    return false;
}

static pn_value *combined_positions(pn_call *c, const pn_value *x, unsigned axes,
                                    const char *name) {
    pn_builder *b = c->b;
    const pn_arg *list = &c->args[1];
    pn_index_rule rule = {name, PN_BAD_INDEX, .wraps = true};
    pn_value *positions = NULL;
    for (int i = 0, axis = 0; i < list->count; axis += axes_covered(&list->items[i++])) {
        const pn_arg *item = &list->items[i];
        if (item->kind == PN_ARG_NONE) continue;
        int64_t size = pn_product(x->sizes + axis, axes_covered(item));
        pn_value *digit = pn_value_of(c, item);
        pn_refuse_as_destination(c, item);
        if (is_mask(item)) {
            digit = pn_true_positions(c, digit);
        } else {
            if (moves_nothing(list, x, axes))
                digit = pn_zeros(b, digit->dtype, digit->rank, digit->sizes);
            digit = pn_checked_indices(b, digit, pn_greatest(size, 1), rule);
        }
        positions =
            positions ? pn_add(b, pn_mul(b, positions, pn_position(b, size)), digit) : digit;
    }
    return positions;
}

// As in NumPy, indexed axes stay where they are if they are adjacent, and otherwise come first.
static subscript subscript_of(pn_call *c, pn_value *x, unsigned axes, const char *name) {
    subscript s = {.first = __builtin_ctz(axes), .count = __builtin_popcount(axes)};
    if (axes >> s.first != (1U << s.count) - 1) s.first = 0;
    int64_t sizes[PN_MAX_RANK];
    sizes[s.first] = 1;
    for (int axis = 0, indexed = 0, others = 0; axis < x->rank; axis++) {
        if (axes >> axis & 1) {
            s.order[s.first + indexed++] = axis;
            sizes[s.first] *= x->sizes[axis];
        } else {
            s.order[others < s.first ? others : others + s.count] = axis;
            sizes[others < s.first ? others : others + 1] = x->sizes[axis];
            others++;
        }
    }
    s.positions = combined_positions(c, x, axes, name);
    s.permuted = pn_permute(c->b, x, s.order);
    s.merged = pn_reshape(c->b, s.permuted, x->rank - s.count + 1, sizes);
    return s;
}

// The result follows the strides of the axes that are kept, and then those of the indices.
static void order_of_result(const pn_call *c, const subscript *s, const pn_value *y, int *order) {
    int64_t strides[1 + PN_MAX_RANK][PN_MAX_RANK] = {0};
    pn_tensor guides[1 + PN_MAX_RANK];
    const pn_tensor *pointers[1 + PN_MAX_RANK];
    int count = 1, end = s->first + s->positions->rank;
    for (int axis = 0; axis < y->rank; axis++)
        if (axis < s->first || axis >= end) {
            int place = axis < s->first ? axis : axis - end + s->first + s->count;
            strides[0][axis] = c->args[0].tensor.strides[s->order[place]];
        }
    for (int64_t i = 0; i < c->args[1].count; i++) {
        const pn_arg *item = &c->args[1].items[i];
        if (item->kind != PN_ARG_TENSOR || is_mask(item)) continue;
        for (int j = 0; j < item->tensor.rank; j++)
            if (item->tensor.sizes[j] == y->sizes[end - item->tensor.rank + j])
                strides[count][end - item->tensor.rank + j] = item->tensor.strides[j];
        count++;
    }
    for (int i = 0; i < count; i++) {
        guides[i] = (pn_tensor){.rank = y->rank, .sizes = y->sizes, .strides = strides[i]};
        pointers[i] = &guides[i];
    }
    pn_order_following(count, pointers, y->rank, y->sizes, order);
}

static void index_get(pn_call *c) {
    pn_builder *b = c->b;
    pn_value *x = pn_tensor_at(c, 0);
    unsigned axes = indexed_axes(b, &c->args[1], x);
    pn_refuse_as_destination(c, &c->args[0]);
    if (b->status != PN_OK) return;
    subscript s = subscript_of(c, x, axes, "index");
    pn_value *y = pn_gather(b, s.merged, s.first, s.positions);
    if (b->status != PN_OK) return;
    int order[PN_MAX_RANK];
    order_of_result(c, &s, y, order);
    pn_return_in_order(c, y, order);
}

// The mask, shaped to broadcast to x, if it is the only index. Otherwise NULL.
static pn_value *lone_mask(pn_call *c, const pn_value *x, unsigned axes) {
    int first = __builtin_ctz(axes);
    const pn_arg *item = &c->args[1].items[first];
    if (!is_mask(item) || item->tensor.rank != __builtin_popcount(axes)) return NULL;
    int64_t sizes[PN_MAX_RANK];
    for (int axis = 0; axis < x->rank; axis++)
        sizes[axis] = axes >> axis & 1 ? x->sizes[axis] : 1;
    return pn_reshape(c->b, pn_value_of(c, item), x->rank, sizes);
}

// (self, indices, values, accumulate)
static void index_put(pn_call *c) {
    pn_builder *b = c->b;
    pn_value *x = pn_tensor_at(c, 0), *values = pn_tensor_at(c, 2);
    unsigned axes = indexed_axes(b, &c->args[1], x);
    bool adds = pn_flag_at(c, 3);
    if (b->status != PN_OK) return;
    pn_value *mask = values->count == 1 && !adds ? lone_mask(c, x, axes) : NULL;
    if (mask) {
        pn_return(c, pn_select(b, mask, pn_reshape(b, pn_filler_at(c, 2, x->dtype), 0, NULL), x));
        return;
    }
    pn_refuse_as_destination(c, &c->args[2]);
    if (adds) pn_without_wide_unsigned(b, x->dtype);
    if (values->dtype != x->dtype) pn_refuse(b, "the values have another dtype");
    subscript s = subscript_of(c, x, axes, "index_put");
    pn_scatter how = adds ? PN_SCATTER_ADD : PN_SCATTER_REPLACE;
    pn_value *y = pn_combine(b, how, s.merged, s.first, s.positions, values);
    pn_return(c, pn_unpermute(b, pn_reshape(b, y, x->rank, s.permuted->sizes), s.order));
}

const pn_operator pn_subscript_operators[] = {
    {"index.Tensor", index_get},
    {"_index_put_impl_", index_put},
    {0},
};
