// Every view function does the same three things: take the operand apart into a base and a layout,
// change the layout, and record one read.
#include "ir/view.h"

#include "base/strides.h"
#include "ir/box.h"
#include "ir/build.h"

typedef struct layout {
    pn_value *base;
    int rank;
    int64_t offset, sizes[PN_MAX_RANK], strides[PN_MAX_RANK];
} layout;

bool pn_has_shape(const pn_value *x, int rank, const int64_t *sizes) {
    if (x->rank != rank) return false;
    for (int axis = 0; axis < rank; axis++)
        if (x->sizes[axis] != sizes[axis]) return false;
    return true;
}

bool pn_broadcast_shapes(int *rank, int64_t *sizes, int other_rank, const int64_t *other) {
    int wider = *rank > other_rank ? *rank : other_rank;
    for (int back = 1; back <= wider; back++) {
        int64_t mine = back <= *rank ? sizes[*rank - back] : 1;
        int64_t theirs = back <= other_rank ? other[other_rank - back] : 1;
        if (mine != theirs && mine != 1 && theirs != 1) return false;
        sizes[wider - back] = mine == 1 ? theirs : mine;
    }
    *rank = wider;
    return true;
}

void pn_strides_of(const pn_value *x, int64_t *strides) {
    if (x->primitive != PN_READ) {
        pn_row_major_strides(x->rank, x->sizes, strides);
        return;
    }
    for (int axis = 0; axis < x->rank; axis++)
        strides[axis] = ((const int64_t *)x->attributes)[axis];
}

void pn_order_of(const pn_value *x, int *order) {
    int64_t strides[PN_MAX_RANK];
    pn_strides_of(x, strides);
    pn_memory_order(x->rank, x->sizes, strides, order);
}

static void take_apart(pn_value *x, layout *parts) {
    bool is_view = x->primitive == PN_READ;
    parts->base = is_view ? x->operands[0] : x;
    parts->offset = is_view ? x->argument : 0;
    parts->rank = x->rank;
    for (int axis = 0; axis < x->rank; axis++)
        parts->sizes[axis] = x->sizes[axis];
    pn_strides_of(x, parts->strides);
}

static pn_value *assemble(pn_builder *b, const layout *parts) {
    return pn_read(b, parts->base, parts->offset, parts->rank, parts->sizes, parts->strides);
}

static bool is_whole(const pn_value *base, int rank, const int64_t *sizes, const int64_t *strides) {
    return pn_is_row_major(rank, sizes, strides) && pn_extent(rank, sizes, strides) == base->count;
}

// Records a PN_READ, or a PN_WRITE of `update`.
static pn_value *record_access(pn_builder *b, pn_value *base, pn_value *update, int64_t offset,
                               int rank, const int64_t *sizes, const int64_t *strides) {
    int64_t extent = pn_extent(rank, sizes, strides), canonical[PN_MAX_RANK];
    if (extent != 0 && (extent < 0 || offset < 0 || offset > base->count - extent))
        return pn_refuse(b, "a view reaches outside its storage");
    // The stride of a lone element means nothing, and must not tell two graphs apart.
    for (int axis = 0; axis < rank; axis++)
        canonical[axis] = sizes[axis] == 1 ? 0 : strides[axis];
    pn_access access = extent > 1 ? pn_access_at(base->count, offset, rank, sizes, strides) : 0;
    return pn_record(b, &(pn_value){.primitive = update ? PN_WRITE : PN_READ,
                                    .variant = (int)access,
                                    .dtype = base->dtype,
                                    .rank = update ? base->rank : rank,
                                    .sizes = update ? base->sizes : sizes,
                                    .attributes = canonical,
                                    .attribute_words = rank,
                                    .operands = (pn_value *[]){base, update},
                                    .operand_count = update ? 2 : 1,
                                    .argument = offset});
}

pn_value *pn_read(pn_builder *b, pn_value *base, int64_t offset, int rank, const int64_t *sizes,
                  const int64_t *strides) {
    if (rank > PN_MAX_RANK) return pn_refuse(b, "more than %d dimensions", PN_MAX_RANK);
    if (base->primitive == PN_READ && base->count > 0) base = pn_dense(b, base);
    if (offset == 0 && pn_has_shape(base, rank, sizes) && pn_is_row_major(rank, sizes, strides))
        return base;
    return record_access(b, base, NULL, offset, rank, sizes, strides);
}

pn_value *pn_write(pn_builder *b, pn_value *base, int64_t offset, const int64_t *strides,
                   pn_value *update) {
    if (b->status != PN_OK) return pn_placeholder();
    if (update->count == 0) return base;
    if (update->dtype != base->dtype || pn_may_overlap_itself(update->rank, update->sizes, strides))
        return pn_refuse(b, "a write has the wrong dtype, or overlaps itself");
    if (offset == 0 && is_whole(base, update->rank, update->sizes, strides))
        return pn_reshape(b, update, base->rank, base->sizes);
    // Copied out first, a part of the base need not keep the rest from being written in place.
    if (update->primitive == PN_READ && update->operands[0] == base) update = pn_copy(b, update);
    return record_access(b, base, update, offset, update->rank, update->sizes, strides);
}

pn_value *pn_dense(pn_builder *b, pn_value *x) {
    pn_value *whole = x;
    if (x->primitive == PN_READ && is_whole(x->operands[0], x->rank, x->sizes, x->attributes))
        whole = x->operands[0];
    bool needs_copy = whole->primitive == PN_READ || whole->primitive == PN_CONSTANT ||
                      whole->primitive == PN_SCALAR;
    return needs_copy ? pn_copy(b, x) : whole;
}

// Finds strides for the new sizes by splitting the merged axes. False if the view has none.
static bool restride(layout *parts, int rank, const int64_t *sizes, int64_t *strides) {
    int merged = pn_merge_axes(parts->rank, parts->sizes, parts->strides);
    for (int axis = rank - 1; axis >= 0; axis--) {
        strides[axis] = 0;
        if (sizes[axis] == 1) continue;
        if (merged == 0 || parts->sizes[merged - 1] % sizes[axis] != 0) return false;
        strides[axis] = parts->strides[merged - 1];
        parts->strides[merged - 1] *= sizes[axis];
        if ((parts->sizes[merged - 1] /= sizes[axis]) == 1) merged--;
    }
    return true;
}

pn_value *pn_reshape(pn_builder *b, pn_value *x, int rank, const int64_t *sizes) {
    if (pn_has_shape(x, rank, sizes)) return x;
    if (rank > PN_MAX_RANK) return pn_refuse(b, "more than %d dimensions", PN_MAX_RANK);
    int64_t strides[PN_MAX_RANK];
    pn_row_major_strides(rank, sizes, strides);
    if (pn_extent(rank, sizes, strides) != x->count)
        return pn_refuse(b, "a reshape changes the number of elements");
    if (x->primitive == PN_READ && x->count > 0) {
        layout parts;
        int64_t split[PN_MAX_RANK];
        take_apart(x, &parts);
        if (restride(&parts, rank, sizes, split))
            return pn_read(b, parts.base, parts.offset, rank, sizes, split);
    }
    return pn_read(b, x, 0, rank, sizes, strides);
}

pn_value *pn_dense_as(pn_builder *b, pn_value *x, int rank, const int64_t *sizes) {
    x = pn_reshape(b, x, rank, sizes);
    return pn_is_computed(x) || x->primitive == PN_INPUT ? x : pn_copy(b, x);
}

pn_value *pn_flatten(pn_builder *b, pn_value *x) { return pn_reshape(b, x, 1, &x->count); }

pn_value *pn_broadcast(pn_builder *b, pn_value *x, int rank, const int64_t *sizes) {
    if (pn_has_shape(x, rank, sizes)) return x;
    if (x->rank > rank || rank > PN_MAX_RANK) return pn_refuse(b, "the shapes do not broadcast");
    layout parts;
    take_apart(x, &parts);
    int64_t strides[PN_MAX_RANK] = {0};
    for (int axis = 0, shift = rank - x->rank; axis < x->rank; axis++) {
        if (x->sizes[axis] == sizes[shift + axis])
            strides[shift + axis] = parts.strides[axis];
        else if (x->sizes[axis] != 1)
            return pn_refuse(b, "the shapes do not broadcast");
    }
    return pn_read(b, parts.base, parts.offset, rank, sizes, strides);
}

pn_value *pn_permute(pn_builder *b, pn_value *x, const int *order) {
    if (b->status != PN_OK) return pn_placeholder();
    int kept = 0;
    while (kept < x->rank && order[kept] == kept)
        kept++;
    if (kept == x->rank) return x;
    layout from;
    take_apart(x, &from);
    layout to = from;
    for (int axis = 0; axis < x->rank; axis++) {
        to.sizes[axis] = from.sizes[order[axis]];
        to.strides[axis] = from.strides[order[axis]];
    }
    return assemble(b, &to);
}

pn_value *pn_unpermute(pn_builder *b, pn_value *x, const int *order) {
    int inverse[PN_MAX_RANK] = {0};
    for (int axis = 0; axis < x->rank; axis++)
        inverse[order[axis]] = axis;
    return pn_permute(b, x, inverse);
}

pn_value *pn_transpose(pn_builder *b, pn_value *x, int axis, int other_axis) {
    if (axis < 0 || axis >= x->rank || other_axis < 0 || other_axis >= x->rank)
        return pn_refuse(b, "an axis is out of range");
    int order[PN_MAX_RANK] = {0};
    for (int i = 0; i < x->rank; i++)
        order[i] = i == axis ? other_axis : i == other_axis ? axis : i;
    return pn_permute(b, x, order);
}

pn_value *pn_unsqueeze(pn_builder *b, pn_value *x, int axis) {
    if (axis < 0 || axis > x->rank) return pn_refuse(b, "an axis is out of range");
    int64_t sizes[PN_MAX_RANK + 1];
    for (int i = 0; i <= x->rank; i++)
        sizes[i] = i == axis ? 1 : x->sizes[i - (i > axis)];
    return pn_reshape(b, x, x->rank + 1, sizes);
}

pn_value *pn_slice(pn_builder *b, pn_value *x, int axis, int64_t start, int64_t size) {
    if (axis < 0 || axis >= x->rank || start < 0 || size < 0 || start > x->sizes[axis] - size)
        return pn_refuse(b, "a slice is out of range");
    layout parts;
    take_apart(x, &parts);
    parts.offset += start * parts.strides[axis];
    parts.sizes[axis] = size;
    return assemble(b, &parts);
}
