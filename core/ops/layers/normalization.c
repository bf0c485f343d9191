// The pieces of a normalization's formula and of its gradient, and the shapes that PyTorch gives
// their arguments and results.
#include "ops/layers/normalization.h"

pn_normalization pn_normalization_of(pn_call *c, pn_value *input, unsigned folded_axes,
                                     unsigned parameter_axes, int first, int last) {
    pn_normalization n = {
        c, pn_folding_of(c->b, input, folded_axes), input, NULL, input->dtype, parameter_axes};
    n.x = pn_arrange(&n.folding, input);
    if (!pn_is_float(input->dtype)) pn_refuse(c->b, "only floats can be normalized");
    for (int i = first; i <= last && pn_is_half(input->dtype); i++)
        if (c->args[i].kind == PN_ARG_TENSOR && c->args[i].tensor.dtype == PN_F32)
            n.parameter_dtype = PN_F32;
    return n;
}

pn_value *pn_spanning(const pn_normalization *n, pn_value *x, unsigned axes) {
    int64_t sizes[PN_MAX_RANK];
    for (int axis = 0; axis < n->input->rank; axis++)
        sizes[axis] = axes >> axis & 1 ? n->input->sizes[axis] : 1;
    return pn_arrange(&n->folding, pn_reshape(n->c->b, x, n->input->rank, sizes));
}

pn_value *pn_optional_parameter_at(const pn_normalization *n, int i) {
    pn_value *given = pn_optional_tensor_at(n->c, i);
    if (given && given->dtype != n->parameter_dtype)
        return pn_refuse(n->c->b, "the parameters differ in dtype");
    return given;
}

// NULL for None.
static pn_value *spanning_at(const pn_normalization *n, int i, unsigned axes) {
    pn_value *given = pn_optional_parameter_at(n, i);
    return given ? pn_spanning(n, given, axes) : NULL;
}

pn_value *pn_parameter_at(const pn_normalization *n, int i) {
    return spanning_at(n, i, n->parameter_axes);
}

pn_value *pn_statistic_at(const pn_normalization *n, int i) {
    pn_value *statistic = spanning_at(n, i, ~n->folding.axes);
    return statistic ? statistic : pn_refuse(n->c->b, "a statistic is missing");
}

pn_value *pn_gradient_argument(pn_call *c) {
    pn_value *grad = pn_tensor_at(c, 0), *input = pn_tensor_at(c, 1);
    if (grad->dtype != input->dtype || !pn_same_shape(grad, input))
        return pn_refuse(c->b, "the gradient does not match the input");
    return grad;
}

pn_value *pn_output_gradient(const pn_normalization *n) {
    pn_value *grad = pn_gradient_argument(n->c);
    return pn_arrange(&n->folding, pn_reshape(n->c->b, grad, n->input->rank, n->input->sizes));
}

pn_value *pn_weighted(pn_builder *b, pn_value *x, pn_value *weight) {
    return weight ? pn_mul(b, x, weight) : x;
}
pn_value *pn_biased(pn_builder *b, pn_value *x, pn_value *bias) {
    return bias ? pn_add(b, x, bias) : x;
}

pn_value *pn_per_element(const pn_normalization *n, pn_value *total) {
    return pn_div(n->c->b, total, pn_literal(n->c->b, total, (double)n->folding.length));
}

pn_value *pn_rstd_of(const pn_normalization *n, pn_value *variance, int eps) {
    pn_builder *b = n->c->b;
    return pn_rsqrt(b, pn_add(b, variance, pn_operand_at(n->c, eps, variance->dtype)));
}

pn_value *pn_normalized(const pn_normalization *n, pn_value *mean, pn_value *rstd) {
    return pn_mul(n->c->b, pn_sub(n->c->b, n->x, mean), rstd);
}

pn_value *pn_scaled_and_shifted(const pn_normalization *n, pn_value *mean, pn_value *rstd,
                                pn_value *weight, pn_value *bias) {
    pn_builder *b = n->c->b;
    pn_value *scale = pn_weighted(b, rstd, weight);
    pn_value *shift = pn_biased(b, pn_neg(b, pn_mul(b, mean, scale)), bias);
    return pn_add(b, pn_mul(b, n->x, scale), shift);
}

pn_value *pn_centered_gradient(const pn_normalization *n, pn_value *grad, pn_value *mean,
                               pn_value *rstd, pn_value *sum, pn_value *correlation) {
    pn_builder *b = n->c->b;
    pn_value *slope = pn_mul(b, pn_per_element(n, correlation), rstd);
    return pn_sub(b, pn_sub(b, grad, pn_per_element(n, sum)), pn_normalized(n, mean, slope));
}

pn_value *pn_restored_small(const pn_normalization *n, pn_value *x, int rank,
                            const int64_t *sizes) {
    return pn_reshape(n->c->b, pn_restore(&n->folding, x, n->parameter_dtype), rank, sizes);
}

void pn_return_large(const pn_normalization *n, pn_value *x, int i) {
    pn_call *c = n->c;
    pn_value *like = pn_tensor_at(c, i);
    x = pn_reshape(c->b, pn_restore(&n->folding, x, like->dtype), like->rank, like->sizes);
    pn_return_in_format(c, x, pn_suggested_format(&c->args[i]));
}

void pn_drop_unwanted(pn_call *c, int i) {
    int64_t is_wanted[PN_MAX_OUTCOMES];
    pn_integers_at(c, i, c->result_count, is_wanted);
    for (int result = 0; result < c->result_count; result++)
        if (!is_wanted[result]) c->results[result].value = NULL;
}
