// Layer, RMS and group normalization, whose statistics are those of one sample.
#include <float.h>

#include "base/strides.h"
#include "ir/compounds/compound.h"
#include "ir/formulas.h"
#include "ops/forms/pytorch_version.h"
#include "ops/layers/normalization.h"

static pn_value *sum_for_parameters(const pn_normalization *n, pn_value *x) {
    pn_folding across = n->folding;
    across.axes = ~n->parameter_axes;
    return pn_sum_over(&across, x);
}

// Layer norm.

// Arguments `input`, then normalized_shape. The parameters are those from `weight` to `last`.
static pn_normalization trailing_of(pn_call *c, int input, int weight, int last) {
    pn_value *x = pn_tensor_at(c, input);
    const pn_arg *shape = &c->args[input + 1];
    bool fits = shape->kind == PN_ARG_INTEGERS && shape->count > 0 && shape->count <= x->rank;
    int count = fits ? (int)shape->count : 0, first = x->rank - count;
    for (int i = 0; i < count; i++)
        fits &= x->sizes[first + i] == shape->integers[i];
    for (int i = weight; i <= last && fits; i++)
        fits = !pn_is_given(c, i) || pn_has_shape(pn_tensor_at(c, i), count, shape->integers);
    if (!fits) pn_refuse(c->b, "the shapes do not match normalized_shape");
    return pn_normalization_of(c, x, ~0U << first, ~0U << first, weight, last);
}

// For a backward operator, whose third argument is normalized_shape.
static pn_value *like_the_parameters(const pn_normalization *n, pn_value *x) {
    const pn_arg *shape = &n->c->args[2];
    if (n->c->b->status != PN_OK) return x;
    return pn_restored_small(n, x, (int)shape->count, shape->integers);
}

// A kernel sums in float32, which suits rows that fill vectors and stay in the first cache.
static bool is_for_kernel(const pn_normalization *n) {
    enum { SHORTEST = 32, LONGEST = 8192 };
    return n->c->b->status == PN_OK && n->input->count > 0 && n->folding.length >= SHORTEST &&
           n->folding.length <= LONGEST && pn_has_kernel(n->c->b, PN_LAYER_NORM, n->input->dtype);
}

static pn_value *as_rows(const pn_normalization *n, pn_value *x) {
    return pn_reshape(n->c->b, x, PN_SIZES(n->input->count / n->folding.length, n->folding.length));
}

// A parameter or a statistic as a vector of f32, and `absent` for None.
static pn_value *vector_at(const pn_normalization *n, int i, int64_t length, double absent) {
    pn_builder *b = n->c->b;
    pn_value *x = pn_optional_parameter_at(n, i);
    if (!x) return pn_broadcast(b, pn_constant(b, PN_F32, pn_real(absent)), 1, &length);
    return pn_widen(b, pn_reshape(b, x, 1, &length));
}

// The first result is like the first operand, and the other two are vectors with this shape.
static void return_from_kernel(const pn_normalization *n, pn_primitive primitive, int count,
                               pn_value **operands, int rank, const int64_t *sizes) {
    pn_builder *b = n->c->b;
    pn_value vector = {.dtype = PN_F32, .rank = 1, .sizes = &(int64_t){pn_product(sizes, rank)}},
             *y[3];
    pn_value rows = {primitive,
                     .dtype = n->input->dtype,
                     .rank = 2,
                     .sizes = operands[0]->sizes,
                     .operands = operands,
                     .operand_count = count};
    pn_record_results(b, 3, (pn_value[]){rows, vector, vector}, y);
    pn_return(n->c, pn_reshape(b, y[0], n->input->rank, n->input->sizes));
    for (int i = 1; i <= 2; i++)
        pn_return(n->c, pn_reshape(b, pn_convert(b, y[i], n->parameter_dtype), rank, sizes));
}

static void layer_norm_by_kernel(const pn_normalization *n) {
    int64_t length = n->folding.length, sizes[PN_MAX_RANK];
    for (int axis = 0; axis < n->input->rank; axis++)
        sizes[axis] = n->folding.axes >> axis & 1 ? 1 : n->input->sizes[axis];
    pn_value *operands[4];
    operands[0] = as_rows(n, n->input);
    operands[1] = vector_at(n, 2, length, 1);
    operands[2] = vector_at(n, 3, length, 0);
    operands[3] = pn_operand_at(n->c, 4, PN_F32);
    return_from_kernel(n, PN_LAYER_NORM, 4, operands, n->input->rank, sizes);
}

static void layer_norm(pn_call *c) {
    pn_builder *b = c->b;
    pn_normalization n = trailing_of(c, 0, 2, 3);
    if (is_for_kernel(&n)) {
        layer_norm_by_kernel(&n);
        return;
    }
    const pn_folding *f = &n.folding;
    // The CPU calls the mean of no elements zero.
    pn_value *mean = f->length ? pn_mean_over(f, n.x) : pn_sum_over(f, n.x);
    pn_value *rstd = pn_rstd_of(&n, pn_per_element(&n, pn_spread_over(f, n.x, mean)), 4);
    pn_value *y = pn_weighted(b, pn_normalized(&n, mean, rstd), pn_parameter_at(&n, 2));
    pn_return(c, pn_restore(f, pn_biased(b, y, pn_parameter_at(&n, 3)), n.input->dtype));
    pn_return(c, pn_restore(f, mean, n.parameter_dtype));
    pn_return(c, pn_restore(f, rstd, n.parameter_dtype));
}

// For parameters that vary among the elements of one statistic. Gives the gradients of the input,
// the weight and the bias.
static void differentiate(const pn_normalization *n, pn_value *mean, pn_value *rstd,
                          pn_value *weight, pn_value **grads) {
    pn_builder *b = n->c->b;
    const pn_folding *f = &n->folding;
    // Each pass weights the gradient again, so that nothing large is stored between them.
    pn_value *grad = pn_output_gradient(n), *sum = pn_sum_over(f, pn_weighted(b, grad, weight));
    pn_value *product = pn_mul(b, grad, pn_sub(b, n->x, mean));
    pn_value *correlation = pn_mul(b, pn_sum_over(f, pn_weighted(b, product, weight)), rstd);
    pn_value *centered =
        pn_centered_gradient(n, pn_weighted(b, grad, weight), mean, rstd, sum, correlation);
    grads[0] = pn_mul(b, centered, rstd);
    grads[1] = sum_for_parameters(n, pn_mul(b, grad, pn_normalized(n, mean, rstd)));
    grads[2] = sum_for_parameters(n, grad);
}

static void layer_norm_backward_by_kernel(const pn_normalization *n) {
    pn_call *c = n->c;
    int64_t length = n->folding.length;
    pn_value *grad = pn_gradient_argument(c), *operands[5];
    operands[0] = as_rows(n, n->input);
    operands[1] = vector_at(n, 5, length, 1);
    operands[2] = as_rows(n, grad);
    for (int i = 3; i <= 4; i++)
        operands[i] = vector_at(n, i, n->input->count / length, NAN);
    return_from_kernel(n, PN_LAYER_NORM_BACKWARD, 5, operands, (int)c->args[2].count,
                       c->args[2].integers);
    pn_drop_unwanted(c, 7);
}

static void layer_norm_backward(pn_call *c) {
    pn_normalization n = trailing_of(c, 1, 5, 6);
    // Float32 statistics show that the parameters are float32, where there are none to ask.
    if (pn_is_half(n.input->dtype) && pn_tensor_at(c, 3)->dtype == PN_F32)
        n.parameter_dtype = PN_F32;
    if (is_for_kernel(&n)) {
        layer_norm_backward_by_kernel(&n);
        return;
    }
    pn_value *mean = pn_statistic_at(&n, 3), *rstd = pn_statistic_at(&n, 4), *grads[3];
    differentiate(&n, mean, rstd, pn_parameter_at(&n, 5), grads);
    pn_return(c, pn_restore(&n.folding, grads[0], n.input->dtype));
    for (int i = 1; i <= 2; i++)
        pn_return(c, like_the_parameters(&n, grads[i]));
    pn_drop_unwanted(c, 7);
}

// RMS norm.

// (input, normalized_shape, weight, eps)
static void rms_norm(pn_call *c) {
    pn_builder *b = c->b;
    pn_normalization n = trailing_of(c, 0, 2, 2);
    pn_dtype real = n.x->dtype;
    double eps = pn_real_at(c, 3, real == PN_F64 ? DBL_EPSILON : FLT_EPSILON);
    pn_value *mean_square = pn_mean_over(&n.folding, pn_square(b, n.x));
    pn_value *rstd = pn_rsqrt(b, pn_add(b, mean_square, pn_scalar(b, real, pn_real(eps))));
    pn_value *y = pn_weighted(b, pn_mul(b, n.x, rstd), pn_parameter_at(&n, 2));
    pn_return_large(&n, y, 0);
    pn_return(c, pn_restore(&n.folding, rstd, real));
}

// (grad_out, input, normalized_shape, rstd, weight, output_mask)
static void rms_norm_backward(pn_call *c) {
    pn_builder *b = c->b;
    pn_normalization n = trailing_of(c, 1, 4, 4);
    const pn_folding *f = &n.folding;
    pn_normalization widely = n; // rstd is never rounded to a half type
    widely.parameter_dtype = n.x->dtype;
    pn_value *rstd = pn_statistic_at(&widely, 3), *weight = pn_parameter_at(&n, 4);
    pn_value *grad = pn_output_gradient(&n);
    pn_value *correlation = pn_mean_over(f, pn_weighted(b, pn_mul(b, grad, n.x), weight));
    pn_value *slope = pn_mul(b, pn_mul(b, correlation, rstd), rstd);
    pn_value *across = pn_sub(b, pn_weighted(b, grad, weight), pn_mul(b, n.x, slope));
    pn_return_large(&n, pn_mul(b, across, rstd), 1);
    pn_value *grad_weight = sum_for_parameters(&n, pn_mul(b, grad, pn_mul(b, n.x, rstd)));
    pn_return(c, like_the_parameters(&n, grad_weight));
    pn_drop_unwanted(c, 5);
}

// Group norm.

// Arguments from `sizes` on are N, C, HxW and group. The input becomes [N, group, C / group, HxW].
static pn_normalization groups_of(pn_call *c, int input, int sizes) {
    pn_value *x = pn_tensor_at(c, input);
    int64_t batch = pn_integer_at(c, sizes, 0), channels = pn_integer_at(c, sizes + 1, 0);
    int64_t area = pn_integer_at(c, sizes + 2, 0), groups = pn_integer_at(c, sizes + 3, 0);
    if (groups < 1 || channels % groups != 0 || x->rank < 2 || x->sizes[0] != batch ||
        x->sizes[1] != channels || pn_product(x->sizes + 2, x->rank - 2) != area ||
        (x->count == 0 && batch > 0))
        x = pn_refuse(c->b, "the input does not divide into these groups");
    else
        x = pn_reshape(c->b, x, PN_SIZES(batch, groups, channels / groups, area));
    return pn_normalization_of(c, x, 1 << 2 | 1 << 3, 1 << 1 | 1 << 2, input + 1, sizes - 1);
}

// Whether a tensor is contiguous in its own memory format.
static bool is_packed(const pn_arg *arg) {
    const pn_tensor *t = &arg->tensor;
    int order[PN_MAX_RANK];
    int64_t strides[PN_MAX_RANK];
    pn_format_order(pn_suggested_format(arg), t->rank, order);
    pn_strides_in_order(t->rank, t->sizes, order, strides);
    for (int axis = 0; axis < t->rank; axis++)
        if (t->sizes[axis] > 1 && t->strides[axis] != strides[axis]) return false;
    return true;
}

static void group_norm(pn_call *c) {
    pn_normalization n = groups_of(c, 0, 3);
    if (!pn_is_torch_since(2, 14) && c->b->status == PN_OK && n.input->count > 0 &&
        !is_packed(&c->args[0]))
        pn_refuse(c->b, "the input is not contiguous");
    const pn_folding *f = &n.folding;
    for (int i = 1; i <= 2; i++)
        if (pn_is_given(c, i) && pn_tensor_at(c, i)->rank != 1)
            pn_refuse(c->b, "a parameter is not a vector");
    pn_value *mean = pn_mean_over(f, n.x);
    pn_value *rstd = pn_rstd_of(&n, pn_per_element(&n, pn_spread_over(f, n.x, mean)), 7);
    pn_value *weight = pn_parameter_at(&n, 1), *bias = pn_parameter_at(&n, 2);
    pn_return_large(&n, pn_scaled_and_shifted(&n, mean, rstd, weight, bias), 0);
    pn_return(c, pn_restored_small(&n, mean, 2, n.input->sizes));
    pn_return(c, pn_restored_small(&n, rstd, 2, n.input->sizes));
}

// The weight is constant over a channel's area, so two sums over that serve all three gradients.
static void group_norm_backward(pn_call *c) {
    pn_builder *b = c->b;
    pn_normalization n = groups_of(c, 1, 5);
    pn_value *mean = pn_statistic_at(&n, 2), *rstd = pn_statistic_at(&n, 3);
    pn_value *weight = pn_parameter_at(&n, 4);
    pn_folding area = n.folding;
    area.axes = 1 << 3;
    pn_value *grad = pn_output_gradient(&n), *sums = pn_sum_over(&area, grad);
    pn_value *products = pn_sum_over(&area, pn_mul(b, grad, pn_sub(b, n.x, mean)));
    products = pn_mul(b, products, rstd);
    pn_value *sum = pn_sum_over(&n.folding, pn_weighted(b, sums, weight));
    pn_value *correlation = pn_sum_over(&n.folding, pn_weighted(b, products, weight));
    // These two are widened again, since that costs less than storing them.
    n.x = pn_arrange(&n.folding, n.input);
    grad = pn_weighted(b, pn_output_gradient(&n), weight);
    grad = pn_centered_gradient(&n, grad, mean, rstd, sum, correlation);
    pn_return_large(&n, pn_mul(b, grad, rstd), 1);
    pn_value *totals[] = {sum_for_parameters(&n, products), sum_for_parameters(&n, sums)};
    for (int i = 0; i < 2; i++)
        pn_return(c, pn_restored_small(&n, totals[i], 1, &totals[i]->count));
    pn_drop_unwanted(c, 9);
}

const pn_operator pn_layer_norm_operators[] = {
    {"native_layer_norm", layer_norm},
    {"native_layer_norm_backward", layer_norm_backward},
    {"_fused_rms_norm", rms_norm},
    {"_fused_rms_norm_backward", rms_norm_backward},
    {"native_group_norm", group_norm},
    {"native_group_norm_backward", group_norm_backward},
    {0},
};
