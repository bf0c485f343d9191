// Writing elements by their indices along one axis: the inverses of the operators in gather.c.
// Where an index repeats, the last write wins, as on the CPU.
#include "ir/formulas.h"
#include "ops/indexing/indices.h"
#include "ops/indexing/merged.h"

// How updates meet the elements that are there.
typedef struct method {
    pn_scatter how;
    bool averages, drops_base;
} method;

// For (self, dim, index, source, reduce, include_self)
static method reduction_at(pn_call *c) {
    method m = {pn_reduction_named(c->b, &c->args[4]), pn_is_string(&c->args[4], "mean"),
                !pn_flag_at(c, 5)};
    if (m.averages && pn_without_wide_unsigned(c->b, pn_tensor_at(c, 0)->dtype) == PN_BOOL)
        pn_refuse(c->b, "bools have no mean");
    return m;
}

// Integers round down. Elements that nothing reached keep their value.
static pn_value *average(pn_builder *b, pn_value *sums, pn_value *counts) {
    pn_value *x = pn_widen(b, sums);
    counts = pn_convert(b, pn_max(b, counts, pn_position(b, 1)), x->dtype);
    pn_value *y = pn_div(b, x, counts);
    if (!pn_is_float(x->dtype))
        y = pn_sub(b, y, pn_convert(b, pn_is_below(b, pn_rem(b, x, counts), 0), x->dtype));
    return pn_convert(b, y, sums->dtype);
}

static pn_value *combine(pn_builder *b, method m, pn_value *base, int axis, pn_value *indices,
                         pn_value *updates) {
    pn_value *y = base;
    if (m.drops_base) {
        y = pn_is_half(base->dtype) ? base : pn_widen(b, base); // a half holds any identity
        pn_value *identity = pn_constant(b, y->dtype, pn_fold_identity((pn_fold)m.how, y->dtype));
        y = pn_scatter_into(b, PN_SCATTER_REPLACE, y, axis, indices, identity);
    }
    y = pn_convert(b, pn_combine(b, m.how, y, axis, indices, updates), base->dtype);
    if (!m.averages || b->status != PN_OK) return y;
    pn_value *counts = pn_broadcast(b, pn_position(b, !m.drops_base), 1, &base->sizes[axis]);
    counts = pn_accumulate(b, counts, 0, indices, pn_position(b, 1));
    while (counts->rank < base->rank - axis && b->status == PN_OK)
        counts = pn_unsqueeze(b, counts, 1);
    return average(b, y, counts);
}

static void return_combined(pn_call *c, method m, pn_merged_axes axes, pn_value *updates) {
    if (!m.averages && !m.drops_base && pn_update_merged(c, m.how, axes, updates)) return;
    if (c->b->status != PN_OK) return;
    pn_value *y = combine(c->b, m, pn_merge(c->b, axes), axes.first, axes.positions, updates);
    pn_return(c, pn_reshape(c->b, y, pn_tensor_at(c, 0)->rank, axes.x->sizes));
}

static pn_value *source_at(pn_call *c, int i, pn_dtype dtype) {
    pn_value *source = pn_tensor_at(c, i);
    pn_refuse_as_destination(c, &c->args[i]);
    return source->dtype == dtype ? source : pn_refuse(c->b, "the source has another dtype");
}

// For (self, dim, index, src or value, ...), with an index for each element.
static void return_with_elements(pn_call *c, const char *name, method m) {
    pn_builder *b = c->b;
    pn_value *self = pn_tensor_at(c, 0), *x = pn_with_an_axis(b, self);
    pn_value *indices = pn_with_an_axis(b, pn_tensor_at(c, 2));
    int axis = pn_axis_at(c, 1, x->rank);
    bool is_filled = c->args[3].kind == PN_ARG_NUMBER;
    pn_refuse_as_destination(c, &c->args[2]);
    pn_value *updates =
        is_filled ? pn_filler_at(c, 3, x->dtype) : pn_with_an_axis(b, source_at(c, 3, x->dtype));
    if (indices->count == 0) {
        pn_return(c, self);
        return;
    }
    pn_without_wide_unsigned(b, x->dtype);
    if (indices->rank != x->rank || (!is_filled && updates->rank != x->rank))
        pn_refuse(b, "the ranks differ");
    if (b->status != PN_OK) return;
    for (int i = 0; i < x->rank && !is_filled; i++)
        updates = pn_slice(b, updates, i, 0, indices->sizes[i]);
    pn_index_rule rule = {name, PN_FAILED};
    indices =
        pn_checked_indices(b, pn_row_indices(b, indices, axis, x->sizes), x->sizes[axis], rule);
    if (!m.averages && !m.drops_base && pn_suits_combining_elements(b, x, axis, indices)) {
        x = pn_combine_elements(b, m.how, x, axis, indices, updates);
        pn_return(c, pn_reshape(b, x, self->rank, self->sizes));
        return;
    }
    pn_value *positions = pn_flat_positions(b, indices, axis, x->sizes);
    return_combined(c, m, (pn_merged_axes){x, 0, indices->rank - 1, positions}, updates);
}

static void scatter(pn_call *c) {
    method m = {PN_SCATTER_REPLACE};
    if (pn_is_string(&c->args[4], "add"))
        m.how = PN_SCATTER_ADD;
    else if (pn_is_string(&c->args[4], "multiply"))
        m.how = PN_SCATTER_MULTIPLY;
    else if (pn_is_given(c, 4))
        pn_refuse(c->b, "the reduction is unknown");
    return_with_elements(c, "scatter", m);
}

static void scatter_add(pn_call *c) {
    return_with_elements(c, "scatter_add", (method){PN_SCATTER_ADD});
}

static void scatter_reduce(pn_call *c) {
    return_with_elements(c, "scatter_reduce", reduction_at(c));
}

// For (self, dim, index, ...), where the indices name whole slices.
static void return_with_slices(pn_call *c, pn_index_rule rule, method m, pn_value *updates) {
    pn_builder *b = c->b;
    pn_value *x = pn_with_an_axis(b, pn_tensor_at(c, 0));
    pn_value *indices = pn_with_an_axis(b, pn_tensor_at(c, 2));
    int axis = pn_axis_at(c, 1, x->rank);
    pn_refuse_as_destination(c, &c->args[2]);
    pn_without_wide_unsigned(b, x->dtype);
    if (indices->rank != 1 || (m.how == PN_SCATTER_REPLACE && indices->dtype != PN_I64))
        pn_refuse(b, "the indices are not a vector of the right dtype");
    if (updates->rank != 0 && updates->rank != x->rank) pn_refuse(b, "the ranks differ");
    for (int i = 0; i < updates->rank && b->status == PN_OK; i++)
        if (updates->sizes[i] != (i == axis ? indices->count : x->sizes[i]))
            pn_refuse(b, "the source does not match the slices");
    if (b->status != PN_OK) return;
    indices = pn_checked_indices(b, indices, x->sizes[axis], rule);
    return_combined(c, m, (pn_merged_axes){x, axis, axis, indices}, updates);
}

// The CPU hands some cases of index_add to scatter_add, which raises another exception.
static bool adds_by_scattering(pn_call *c, const pn_value *x) {
    int axis = pn_axis_at(c, 1, x->rank);
    return x->rank > 1 && (axis == 0 || axis == x->rank - 1) && pn_is_number(&c->args[4], 1) &&
           pn_tensor_at(c, 2)->dtype == PN_I64;
}

static void index_add(pn_call *c) {
    pn_builder *b = c->b;
    pn_value *x = pn_tensor_at(c, 0), *source = source_at(c, 3, x->dtype);
    if (source->rank != x->rank) pn_refuse(b, "the ranks differ");
    pn_index_rule rule = {"index_add", adds_by_scattering(c, x) ? PN_FAILED : PN_BAD_INDEX};
    if (!pn_is_number(&c->args[4], 1)) {
        pn_value *alpha = pn_widen(b, pn_filler_at(c, 4, x->dtype));
        source = pn_widen(b, source);
        source = x->dtype == PN_BOOL ? pn_and(b, source, alpha) : pn_mul(b, source, alpha);
    }
    return_with_slices(c, rule, (method){PN_SCATTER_ADD}, pn_with_an_axis(b, source));
}

static void index_reduce(pn_call *c) {
    pn_builder *b = c->b;
    pn_value *x = pn_tensor_at(c, 0), *source = source_at(c, 3, x->dtype);
    const pn_arg *name = &c->args[4];
    if (x->dtype == PN_BOOL || source->rank != x->rank || pn_is_string(name, "sum") ||
        pn_is_string(name, "max") || pn_is_string(name, "min"))
        pn_refuse(b, "index_reduce does not take this source or reduction");
    pn_index_rule rule = {"index_reduce", PN_BAD_INDEX};
    return_with_slices(c, rule, reduction_at(c), pn_with_an_axis(b, source));
}

static void index_copy(pn_call *c) {
    pn_value *source = pn_with_an_axis(c->b, source_at(c, 3, pn_tensor_at(c, 0)->dtype));
    pn_index_rule rule = {"index_copy", PN_BAD_INDEX};
    return_with_slices(c, rule, (method){PN_SCATTER_REPLACE}, source);
}

static void index_fill(pn_call *c) {
    pn_value *filler = pn_filler_at(c, 3, pn_tensor_at(c, 0)->dtype);
    if (filler->rank != 0) pn_refuse(c->b, "the filler has dimensions");
    pn_index_rule rule = {"index_fill", PN_BAD_INDEX, .wraps = true};
    return_with_slices(c, rule, (method){PN_SCATTER_REPLACE}, filler);
}

// (self, index, source, accumulate)
static void put(pn_call *c) {
    pn_builder *b = c->b;
    pn_value *self = pn_tensor_at(c, 0), *indices = pn_tensor_at(c, 1);
    pn_value *source = pn_reshape(b, source_at(c, 2, self->dtype), indices->rank, indices->sizes);
    pn_without_wide_unsigned(b, self->dtype);
    if (indices->dtype != PN_I64) pn_refuse(b, "the indices are not int64");
    pn_refuse_as_destination(c, &c->args[1]);
    pn_index_rule rule = {"put", PN_BAD_INDEX, .wraps = true};
    indices = pn_checked_indices(b, indices, self->count, rule);
    method m = {pn_flag_at(c, 3) ? PN_SCATTER_ADD : PN_SCATTER_REPLACE};
    pn_value *x = pn_with_an_axis(b, self);
    return_combined(c, m, (pn_merged_axes){x, 0, x->rank - 1, indices}, source);
}

const pn_operator pn_scatter_operators[] = {
    {"scatter.src scatter.value scatter.reduce scatter.value_reduce", scatter},
    {"scatter_add", scatter_add},
    {"scatter_reduce.two", scatter_reduce},
    {"index_add", index_add},
    {"index_reduce", index_reduce},
    {"index_copy", index_copy},
    {"index_fill_.int_Scalar index_fill_.int_Tensor", index_fill},
    {"put_", put},
    {0},
};
