#include "ir/compounds/sparse_dot.h"

#include "ir/compounds/compound.h"
#include "ir/formulas.h"

// The kernel's lanes hold a slice's elements, or else several lines that fit the cache together.
static bool is_for_kernel(const pn_builder *b, const pn_value *x, int axis,
                          const pn_value *indices) {
    enum { FEWEST_LINES = 8, LONGEST_LINE = 1 << 16 };
    if (b->status != PN_OK || x->count == 0 || indices->count == 0) return false;
    int64_t lines = pn_product(x->sizes, axis);
    bool fills_lanes = x->count > lines * x->sizes[axis] ||
                       (lines >= FEWEST_LINES && x->sizes[axis] + indices->count <= LONGEST_LINE);
    return fills_lanes && pn_has_kernel(b, PN_SPARSE_DOT, x->dtype);
}

// The sources, the targets and any weights have one shape.
static pn_value *sparse_dot(pn_builder *b, pn_value *x, int axis, pn_value *sources,
                            pn_value *targets, pn_value *weights, int64_t count) {
    int64_t outer = pn_product(x->sizes, axis), inner = x->count / outer / x->sizes[axis],
            sizes[PN_MAX_RANK];
    pn_dtype dtype = pn_math_dtype(x->dtype);
    if (!pn_same_shape(sources, targets) ||
        (weights && (!pn_same_shape(sources, weights) || weights->dtype != dtype)))
        return pn_refuse(b, "the slices do not match their weights or their sums");
    pn_value *operands[] = {pn_reshape(b, x, PN_SIZES(outer, x->sizes[axis], inner)),
                            pn_flatten(b, sources), pn_flatten(b, targets),
                            weights ? pn_flatten(b, weights) : NULL};
    pn_value *y = pn_record(b, &(pn_value){.primitive = PN_SPARSE_DOT,
                                           .dtype = dtype,
                                           .rank = 3,
                                           .sizes = (int64_t[]){outer, count, inner},
                                           .operands = operands,
                                           .operand_count = weights ? 4 : 3});
    pn_sizes_with(x, axis, count, sizes);
    return pn_reshape(b, y, x->rank, sizes);
}

// [taps, count], and then so many axes of size 1.
static pn_value *shaped(pn_builder *b, pn_value *x, const pn_taps *taps, int trailing) {
    if (!x) return NULL;
    int64_t sizes[PN_MAX_RANK + 1] = {taps->positions->sizes[0], taps->positions->sizes[1]};
    for (int i = 0; i < trailing; i++)
        sizes[2 + i] = 1;
    return pn_reshape(b, pn_broadcast(b, x, 2, sizes), 2 + trailing, sizes);
}

// [count, taps], so that the taps of a result come together.
static pn_value *by_result(pn_builder *b, pn_value *x, const pn_taps *taps) {
    return x ? pn_transpose(b, shaped(b, x, taps, 0), 0, 1) : NULL;
}

static pn_value *results_of(pn_builder *b, const pn_taps *taps) {
    return by_result(b, pn_iota(b, taps->positions->sizes[1]), taps);
}

static pn_value *unless_unused(pn_builder *b, pn_value *targets, const pn_taps *taps) {
    if (!taps->is_used) return targets;
    return pn_select(b, by_result(b, taps->is_used, taps), targets, pn_position(b, -1));
}

static pn_value *weighted(pn_builder *b, pn_value *x, const pn_taps *taps, int trailing) {
    if (taps->weights) x = pn_mul(b, x, shaped(b, taps->weights, taps, trailing));
    if (!taps->is_used) return x;
    return pn_select(b, shaped(b, taps->is_used, taps, trailing), x, pn_literal(b, x, 0));
}

pn_value *pn_blend(pn_builder *b, pn_value *x, int axis, pn_taps taps) {
    if (b->status != PN_OK) return x;
    int64_t count = taps.positions->sizes[1], sizes[PN_MAX_RANK];
    if (is_for_kernel(b, x, axis, taps.positions))
        return sparse_dot(b, x, axis, by_result(b, taps.positions, &taps),
                          unless_unused(b, results_of(b, &taps), &taps),
                          by_result(b, taps.weights, &taps), count);
    pn_sizes_with(x, axis, count, sizes);
    pn_value *terms = pn_widen(b, pn_gather(b, x, axis, taps.positions));
    terms = weighted(b, terms, &taps, x->rank - 1 - axis);
    return pn_reshape(b, pn_reduce(b, PN_FOLD_SUM, terms, 1U << axis), x->rank, sizes);
}

pn_value *pn_blend_gradient(pn_builder *b, pn_value *grad, int axis, int64_t size, pn_taps taps) {
    if (b->status != PN_OK) return grad;
    if (is_for_kernel(b, grad, axis, taps.positions)) {
        pn_value *targets = pn_clamp(b, by_result(b, taps.positions, &taps), 0, (double)size - 1);
        return sparse_dot(b, grad, axis, results_of(b, &taps), unless_unused(b, targets, &taps),
                          by_result(b, taps.weights, &taps), size);
    }
    int64_t sizes[PN_MAX_RANK];
    pn_sizes_with(grad, axis, size, sizes);
    pn_value *shares =
        weighted(b, pn_unsqueeze(b, pn_widen(b, grad), axis), &taps, grad->rank - 1 - axis);
    return pn_scatter_into(b, PN_SCATTER_ADD, pn_zeros(b, shares->dtype, grad->rank, sizes), axis,
                           taps.positions, shares);
}

pn_value *pn_add_chosen_rows(pn_builder *b, pn_value *x, pn_value *sources, pn_value *targets,
                             pn_value *weights, int64_t count) {
    if (is_for_kernel(b, x, 0, sources))
        return sparse_dot(b, x, 0, sources, targets, weights, count);
    pn_value *rows = pn_widen(b, pn_gather(b, x, 0, sources));
    if (weights) rows = pn_mul(b, rows, pn_unsqueeze(b, weights, 1));
    return pn_scatter_into(b, PN_SCATTER_ADD,
                           pn_zeros(b, rows->dtype, PN_SIZES(count, x->sizes[1])), 0, targets,
                           rows);
}
