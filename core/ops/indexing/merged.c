// Copying a view to index it would cost as much as the whole view. So where few elements are named,
// each one's place in the view's base is computed instead.
#include "ops/indexing/merged.h"

#include <string.h>

#include "base/strides.h"
#include "ir/compounds/compound.h"
#include "ops/indexing/indices.h"

// x's shape, with so many axes in place of the merged ones. Returns its rank, which may be too
// large.
static int shape_with(pn_merged_axes m, int rank, const int64_t *middle, int64_t *sizes) {
    int after = m.x->rank - m.last - 1;
    memcpy(sizes, m.x->sizes, (size_t)m.first * sizeof *sizes);
    for (int i = 0; i < rank; i++)
        sizes[m.first + i] = middle[i];
    memcpy(sizes + m.first + rank, m.x->sizes + m.last + 1, (size_t)after * sizeof *sizes);
    return m.first + rank + after;
}

static int64_t merged_size(pn_merged_axes m) {
    return pn_product(m.x->sizes + m.first, m.last - m.first + 1);
}

pn_value *pn_merge(pn_builder *b, pn_merged_axes m) {
    if (b->status != PN_OK) return pn_placeholder();
    int64_t sizes[PN_MAX_RANK + 1];
    return pn_reshape(b, m.x, shape_with(m, 1, &(int64_t){merged_size(m)}, sizes), sizes);
}

// Only a target with gathers of its own moves single elements cheaply.
static bool names_few_of_a_view(const pn_builder *b, pn_merged_axes m) {
    enum { COST_OF_AN_ELEMENT = 8 }; // against one that is copied
    return b->status == PN_OK && m.x->primitive == PN_READ && !pn_is_reshape(m.x) &&
           m.x->count > 0 && m.positions->count > 0 &&
           m.positions->count < merged_size(m) / COST_OF_AN_ELEMENT &&
           pn_has_kernel(b, PN_GATHER_GRID, m.x->dtype);
}

// Axes `first` to before `end` of a view, as few as can be.
typedef struct layout {
    int rank;
    int64_t sizes[PN_MAX_RANK], strides[PN_MAX_RANK];
} layout;

static layout layout_of(const pn_value *view, int first, int end) {
    layout l;
    for (int axis = first; axis < end; axis++) {
        l.sizes[axis - first] = view->sizes[axis];
        l.strides[axis - first] = ((const int64_t *)view->attributes)[axis];
    }
    l.rank = pn_merge_axes(end - first, l.sizes, l.strides);
    return l;
}

// Of some positions, or of them all for NULL.
static pn_value *offsets_of(pn_builder *b, layout l, pn_value *positions) {
    pn_value *rest = positions ? pn_flatten(b, positions) : pn_iota(b, pn_product(l.sizes, l.rank));
    pn_value *offsets = NULL;
    for (int axis = l.rank - 1; axis >= 0; axis--) {
        pn_value *size = pn_position(b, l.sizes[axis]);
        pn_value *steps = axis > 0 ? pn_rem(b, rest, size) : rest;
        steps = pn_mul(b, steps, pn_position(b, l.strides[axis]));
        offsets = offsets ? pn_add(b, offsets, steps) : steps;
        if (axis > 0) rest = pn_div(b, rest, size);
    }
    return offsets ? offsets : rest;
}

// How far each named element lies from the view's first, in the shape that gathering gives.
static pn_value *offsets_of_elements(pn_builder *b, pn_merged_axes m) {
    layout outer = layout_of(m.x, 0, m.first), inner = layout_of(m.x, m.last + 1, m.x->rank);
    pn_value *offsets = offsets_of(b, layout_of(m.x, m.first, m.last + 1), m.positions);
    if (outer.rank > 0)
        offsets = pn_add(b, pn_unsqueeze(b, offsets_of(b, outer, NULL), 1), offsets);
    if (inner.rank > 0)
        offsets = pn_add(b, pn_unsqueeze(b, offsets, offsets->rank), offsets_of(b, inner, NULL));
    int64_t sizes[2 * PN_MAX_RANK];
    return pn_reshape(b, offsets, shape_with(m, m.positions->rank, m.positions->sizes, sizes),
                      sizes);
}

pn_value *pn_gather_merged(pn_builder *b, pn_merged_axes m) {
    if (!names_few_of_a_view(b, m) || layout_of(m.x, m.first, m.last + 1).rank == 1)
        return pn_gather(b, pn_merge(b, m), m.first, m.positions);
    // The start stays a view's offset, since a replay may move it.
    int64_t extent = pn_extent(m.x->rank, m.x->sizes, m.x->attributes);
    pn_value *span = pn_read(b, m.x->operands[0], m.x->argument, 1, &extent, &(int64_t){1});
    return pn_gather(b, span, 0, offsets_of_elements(b, m));
}

// Whether the first argument is the destination, and `x` reads the very value of its storage.
static bool is_updated_in_place(const pn_call *c, const pn_value *x) {
    const pn_tensor *self = &c->args[0].tensor, *to = c->destination;
    const pn_value *base = x->operands[0];
    size_t bytes = (size_t)self->rank * sizeof(int64_t);
    return to && !c->args[0].value && to->address == self->address && to->offset == self->offset &&
           to->dtype == self->dtype && to->rank == self->rank &&
           memcmp(to->sizes, self->sizes, bytes) == 0 &&
           memcmp(to->strides, self->strides, bytes) == 0 && x->argument == self->offset &&
           base->primitive != PN_BITCAST && base->primitive != PN_CONSTANT &&
           !pn_may_overlap_itself(x->rank, x->sizes, x->attributes);
}

bool pn_update_merged(pn_call *c, pn_scatter how, pn_merged_axes m, pn_value *updates) {
    pn_builder *b = c->b;
    if (!names_few_of_a_view(b, m) || !is_updated_in_place(c, m.x)) return false;
    pn_value *base = m.x->operands[0], *all = pn_flatten(b, base);
    if (pn_combining_widens_all(b, how, all, 0, m.x->count / merged_size(m) * m.positions->count))
        return false;
    // A replay never moves what it writes to.
    pn_value *start = pn_scalar(b, PN_I64, pn_integer(m.x->argument));
    if (pn_base_of(updates) == base) updates = pn_copy(b, updates); // or all would be copied
    all = pn_combine(b, how, all, 0, pn_add(b, offsets_of_elements(b, m), start), updates);
    pn_arg storage = c->args[0];
    storage.tensor =
        (pn_tensor){storage.tensor.address, 0, base->dtype, 1, &base->count, &(int64_t){1}};
    pn_update(c, &storage, all);
    pn_return_updated(c);
    return true;
}
