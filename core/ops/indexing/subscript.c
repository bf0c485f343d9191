// x[indices] and x[indices] = values, with tensors for indices. The axes from the first indexed one
// in memory to the last are merged, and their indices combined like the digits of a number. So any
// subscript is one gather or one scatter, and moves nothing else. A mask is one index into the axes
// that it covers.
#include "base/strides.h"
#include "ops/indexing/indices.h"
#include "ops/indexing/merged.h"

typedef struct subscript {
    unsigned axes;          // one bit for each that has an index
    int order[PN_MAX_RANK]; // of x's axes
    int first, last;        // of the merged axes, in that order
    pn_value *ordered;
    pn_value *positions; // along the merged axis: the indices' axes, then any merged without one
    // The result: where the indices' axes come in it, and where gathering puts each of its axes.
    int rank, index_first, index_rank, places[PN_MAX_RANK];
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

// In steps along the merged axis.
static pn_value *scaled(pn_builder *b, const subscript *s, pn_value *digit, int place) {
    if (place == s->last) return digit;
    return pn_mul(b, digit,
                  pn_position(b, pn_product(s->ordered->sizes + place + 1, s->last - place)));
}

static pn_value *combined_indices(pn_call *c, const subscript *s, const pn_value *x,
                                  const char *name) {
    pn_builder *b = c->b;
    const pn_arg *list = &c->args[1];
    pn_index_rule rule = {name, PN_BAD_INDEX, .wraps = true};
    pn_value *positions = NULL;
    for (int i = 0, axis = 0; i < list->count; axis += axes_covered(&list->items[i++])) {
        const pn_arg *item = &list->items[i];
        if (item->kind == PN_ARG_NONE) continue;
        pn_value *digit = pn_value_of(c, item);
        pn_refuse_as_destination(c, item);
        if (is_mask(item)) {
            digit = pn_true_positions(c, digit);
        } else {
            if (moves_nothing(list, x, s->axes))
                digit = pn_zeros(b, digit->dtype, digit->rank, digit->sizes);
            digit = pn_checked_indices(b, digit, pn_greatest(x->sizes[axis], 1), rule);
        }
        digit = scaled(b, s, digit, pn_place_in_order(s->order, axis + axes_covered(item) - 1));
        positions = positions ? pn_add(b, positions, digit) : digit;
    }
    return positions;
}

// A lone axis needs no merging, and a mask's own axes must stay in their order.
static bool follows_memory(const pn_arg *list, unsigned axes) {
    for (int64_t i = 0; i < list->count; i++)
        if (axes_covered(&list->items[i]) > 1) return false;
    return __builtin_popcount(axes) > 1;
}

// As in NumPy, the indices' axes stay where the indexed ones were if those are adjacent, and
// otherwise come first.
static void place_result(subscript *s, int x_rank) {
    int count = __builtin_popcount(s->axes), gathered[PN_MAX_RANK];
    s->index_first = __builtin_ctz(s->axes);
    if (s->axes >> s->index_first != (1U << count) - 1) s->index_first = 0;
    for (int place = 0, kept = 0; place < x_rank; place++)
        if (!pn_has_bit(s->axes, s->order[place]))
            gathered[s->order[place]] = kept++ + (place > s->first ? s->index_rank : 0);
    for (int i = 0; i < s->index_rank; i++)
        s->places[s->index_first + i] = s->first + i;
    for (int axis = 0, kept = 0; axis < x_rank; axis++) {
        if (pn_has_bit(s->axes, axis)) continue;
        s->places[kept + (kept >= s->index_first ? s->index_rank : 0)] = gathered[axis];
        kept++;
    }
}

// False after refusing.
static bool read_subscript(pn_call *c, pn_value *x, unsigned axes, const char *name, subscript *s) {
    pn_builder *b = c->b;
    *s = (subscript){axes, .first = x->rank};
    pn_format_order(PN_CONTIGUOUS, x->rank, s->order);
    if (follows_memory(&c->args[1], axes)) pn_order_of(x, s->order);
    for (int place = 0; place < x->rank; place++) {
        if (!pn_has_bit(axes, s->order[place])) continue;
        s->first = (int)pn_least(s->first, place);
        s->last = place;
    }
    s->ordered = pn_permute(b, x, s->order);
    s->positions = combined_indices(c, s, x, name);
    s->index_rank = s->positions->rank;
    s->rank = x->rank - __builtin_popcount(axes) + s->index_rank;
    if (s->rank > PN_MAX_RANK) pn_refuse(b, "the result has too many dimensions");
    if (b->status != PN_OK) return false;
    for (int place = s->first; place < s->last; place++)
        if (!pn_has_bit(axes, s->order[place]))
            s->positions = pn_add(b, pn_unsqueeze(b, s->positions, s->positions->rank),
                                  scaled(b, s, pn_iota(b, s->ordered->sizes[place]), place));
    place_result(s, x->rank);
    return b->status == PN_OK;
}

static pn_merged_axes merged_axes(const subscript *s) {
    return (pn_merged_axes){s->ordered, s->first, s->last, s->positions};
}

// The result follows the strides of the axes that are kept, and then those of the indices.
static void order_of_result(const pn_call *c, const subscript *s, const pn_value *y, int *order) {
    int64_t strides[1 + PN_MAX_RANK][PN_MAX_RANK] = {0};
    pn_tensor guides[1 + PN_MAX_RANK];
    const pn_tensor *pointers[1 + PN_MAX_RANK], *x = &c->args[0].tensor;
    int count = 1, end = s->index_first + s->index_rank;
    for (int axis = 0, kept = 0; axis < x->rank; axis++) {
        if (pn_has_bit(s->axes, axis)) continue;
        strides[0][kept + (kept >= s->index_first ? s->index_rank : 0)] = x->strides[axis];
        kept++;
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
    subscript s;
    if (b->status != PN_OK || !read_subscript(c, x, axes, "index", &s)) return;
    pn_value *y = pn_permute(b, pn_gather_merged(b, merged_axes(&s)), s.places);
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

// Values that broadcast to the result, with their axes where gathering would put them.
static pn_value *as_gathered(pn_builder *b, const subscript *s, pn_value *values) {
    while (values->rank < s->rank && b->status == PN_OK)
        values = pn_unsqueeze(b, values, 0);
    return values->rank == s->rank ? pn_unpermute(b, values, s->places) : values;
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
    subscript s;
    if (!read_subscript(c, x, axes, "index_put", &s)) return;
    pn_scatter how = adds ? PN_SCATTER_ADD : PN_SCATTER_REPLACE;
    values = as_gathered(b, &s, values);
    if (pn_update_merged(c, how, merged_axes(&s), values)) return;
    pn_value *y = pn_combine(b, how, pn_merge(b, merged_axes(&s)), s.first, s.positions, values);
    pn_return(c, pn_unpermute(b, pn_reshape(b, y, x->rank, s.ordered->sizes), s.order));
}

const pn_operator pn_subscript_operators[] = {
    {"index.Tensor", index_get},
    {"_index_put_impl_", index_put},
    {0},
};
