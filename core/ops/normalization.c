// Layer, batch and group normalization. All three compute (x - mean) * rstd * weight + bias, and
// differ in the axes that the statistics fold and in those that the parameters span.
#include "base/strides.h"
#include "ops/call.h"
#include "ops/folding.h"
#include "ops/formulas.h"

typedef struct normalization {
    pn_call *c;
    pn_folding folding; // of the statistics
    pn_value *input;    // perhaps reshaped, so that every fold is over whole axes
    pn_value *x;        // the same, arranged
    // Of parameters and statistics alike: the input's, or float32 beside a half type.
    pn_dtype parameter_dtype;
    unsigned parameter_axes;
} normalization;

// Arguments from `first` to `last` are parameters or statistics, of which any may be None.
static normalization normalization_of(pn_call *c, pn_value *input, unsigned folded_axes,
                                      unsigned parameter_axes, int first, int last) {
    normalization n = {
        c, pn_folding_of(c->b, input, folded_axes), input, NULL, input->dtype, parameter_axes};
    n.x = pn_arrange(&n.folding, input);
    if (!pn_is_float(input->dtype)) pn_refuse(c->b, "only floats can be normalized");
    for (int i = first; i <= last && pn_is_half(input->dtype); i++)
        if (c->args[i].kind == PN_ARG_TENSOR && c->args[i].tensor.dtype == PN_F32)
            n.parameter_dtype = PN_F32;
    return n;
}

// The input's shape, with 1 for all but `axes`.
static void shape_spanning(const normalization *n, unsigned axes, int64_t *sizes) {
    for (int axis = 0; axis < n->input->rank; axis++)
        sizes[axis] = axes >> axis & 1 ? n->input->sizes[axis] : 1;
}

// Argument i, arranged, with one element for each position along `axes`. NULL for None.
static pn_value *spanning_at(const normalization *n, int i, unsigned axes) {
    pn_builder *b = n->c->b;
    pn_value *given = pn_optional_tensor_at(n->c, i);
    if (!given) return NULL;
    if (given->dtype != n->parameter_dtype) return pn_refuse(b, "the parameters differ in dtype");
    int64_t sizes[PN_MAX_RANK];
    shape_spanning(n, axes, sizes);
    return pn_arrange(&n->folding, pn_reshape(b, given, n->input->rank, sizes));
}

static pn_value *parameter_at(const normalization *n, int i) {
    return spanning_at(n, i, n->parameter_axes);
}

static pn_value *statistic_at(const normalization *n, int i) {
    pn_value *statistic = spanning_at(n, i, ~n->folding.axes);
    return statistic ? statistic : pn_refuse(n->c->b, "a statistic is missing");
}

// The gradient of the output, which is the first argument of every backward operator.
static pn_value *gradient_of(const normalization *n) {
    pn_builder *b = n->c->b;
    pn_value *grad = pn_tensor_at(n->c, 0), *input = pn_tensor_at(n->c, 1);
    if (grad->dtype != input->dtype || !pn_same_shape(grad, input))
        return pn_refuse(b, "the gradient does not match the input");
    return pn_arrange(&n->folding, pn_reshape(b, grad, n->input->rank, n->input->sizes));
}

// These two leave x alone if the parameter is None.
static pn_value *weighted(pn_builder *b, pn_value *x, pn_value *weight) {
    return weight ? pn_mul(b, x, weight) : x;
}
static pn_value *biased(pn_builder *b, pn_value *x, pn_value *bias) {
    return bias ? pn_add(b, x, bias) : x;
}

static pn_value *per_element(const normalization *n, pn_value *total) {
    return pn_div(n->c->b, total, pn_literal(n->c->b, total, (double)n->folding.length));
}

// `eps` is the position of that argument.
static pn_value *rstd_of(const normalization *n, pn_value *variance, int eps) {
    pn_builder *b = n->c->b;
    return pn_rsqrt(b, pn_add(b, variance, pn_operand_at(n->c, eps, variance->dtype)));
}

// Each use records its own, because computing it again costs less than storing it.
static pn_value *normalized(const normalization *n, pn_value *mean, pn_value *rstd) {
    return pn_mul(n->c->b, pn_sub(n->c->b, n->x, mean), rstd);
}

// For parameters with few elements: one multiplication and one addition over the large tensor.
static pn_value *scaled_and_shifted(const normalization *n, pn_value *mean, pn_value *rstd,
                                    pn_value *weight, pn_value *bias) {
    pn_builder *b = n->c->b;
    pn_value *scale = weighted(b, rstd, weight);
    pn_value *shift = biased(b, pn_neg(b, pn_mul(b, mean, scale)), bias);
    return pn_add(b, pn_mul(b, n->x, scale), shift);
}

// The gradient of the normalized input, less what reaches x through the statistics, given the sums
// of that gradient and of its product with the normalized input.
static pn_value *centered_gradient(const normalization *n, pn_value *grad, pn_value *mean,
                                   pn_value *rstd, pn_value *sum, pn_value *correlation) {
    pn_builder *b = n->c->b;
    pn_value *slope = pn_mul(b, per_element(n, correlation), rstd);
    return pn_sub(b, pn_sub(b, grad, per_element(n, sum)), normalized(n, mean, slope));
}

// A parameter's gradient or a statistic, as PyTorch shapes it.
static pn_value *restored_small(const normalization *n, pn_value *x, int rank,
                                const int64_t *sizes) {
    return pn_reshape(n->c->b, pn_restore(&n->folding, x, n->parameter_dtype), rank, sizes);
}

// Something shaped like argument i, the input, and in its memory format.
static void return_large(const normalization *n, pn_value *x, int i) {
    pn_call *c = n->c;
    pn_value *like = pn_tensor_at(c, i);
    x = pn_reshape(c->b, pn_restore(&n->folding, x, like->dtype), like->rank, like->sizes);
    pn_return_in_format(c, x, pn_suggested_format(&c->args[i]));
}

// Makes the results undefined that the output_mask at argument i does not ask for. Nothing holds
// their values then, so they are never computed.
static void drop_unwanted(pn_call *c, int i) {
    int64_t is_wanted[3];
    pn_integers_at(c, i, PN_LENGTH(is_wanted), is_wanted);
    for (int result = 0; result < PN_LENGTH(is_wanted); result++)
        if (!is_wanted[result]) c->results[result].value = NULL;
}

static pn_value *sum_for_parameters(const normalization *n, pn_value *x) {
    pn_folding across = n->folding;
    across.axes = ~n->parameter_axes;
    return pn_sum_over(&across, x);
}

// Layer norm.

// Arguments `input`, then normalized_shape. The weight and the bias are at `weight` and after it.
static normalization layer_of(pn_call *c, int input, int weight) {
    pn_value *x = pn_tensor_at(c, input);
    const pn_arg *shape = &c->args[input + 1];
    bool fits = shape->kind == PN_ARG_INTEGERS && shape->count > 0 && shape->count <= x->rank;
    int count = fits ? (int)shape->count : 0, first = x->rank - count;
    for (int i = 0; i < count; i++)
        fits &= x->sizes[first + i] == shape->integers[i];
    for (int i = weight; i <= weight + 1 && fits; i++)
        fits = !pn_is_given(c, i) || pn_has_shape(pn_tensor_at(c, i), count, shape->integers);
    if (!fits) pn_refuse(c->b, "the shapes do not match normalized_shape");
    return normalization_of(c, x, ~0U << first, ~0U << first, input + 2, weight + 1);
}

static void layer_norm(pn_call *c) {
    pn_builder *b = c->b;
    normalization n = layer_of(c, 0, 2);
    const pn_folding *f = &n.folding;
    // The CPU calls the mean of no elements zero.
    pn_value *mean = f->length ? pn_mean_over(f, n.x) : pn_sum_over(f, n.x);
    pn_value *rstd = rstd_of(&n, per_element(&n, pn_spread_over(f, n.x, mean)), 4);
    pn_value *y = weighted(b, normalized(&n, mean, rstd), parameter_at(&n, 2));
    pn_return(c, pn_restore(f, biased(b, y, parameter_at(&n, 3)), n.input->dtype));
    pn_return(c, pn_restore(f, mean, n.parameter_dtype));
    pn_return(c, pn_restore(f, rstd, n.parameter_dtype));
}

// For parameters that vary among the elements of one statistic. Gives the gradients of the input,
// the weight and the bias.
static void differentiate(const normalization *n, pn_value *mean, pn_value *rstd, pn_value *weight,
                          pn_value **grads) {
    pn_builder *b = n->c->b;
    const pn_folding *f = &n->folding;
    // Each pass weights the gradient again, so that nothing large is stored between them.
    pn_value *grad = gradient_of(n), *sum = pn_sum_over(f, weighted(b, grad, weight));
    pn_value *product = pn_mul(b, grad, pn_sub(b, n->x, mean));
    pn_value *correlation = pn_mul(b, pn_sum_over(f, weighted(b, product, weight)), rstd);
    pn_value *centered =
        centered_gradient(n, weighted(b, grad, weight), mean, rstd, sum, correlation);
    grads[0] = pn_mul(b, centered, rstd);
    grads[1] = sum_for_parameters(n, pn_mul(b, grad, normalized(n, mean, rstd)));
    grads[2] = sum_for_parameters(n, grad);
}

static void layer_norm_backward(pn_call *c) {
    normalization n = layer_of(c, 1, 5);
    if (c->b->status != PN_OK) return;
    pn_value *mean = statistic_at(&n, 3), *rstd = statistic_at(&n, 4), *grads[3];
    differentiate(&n, mean, rstd, parameter_at(&n, 5), grads);
    pn_return(c, pn_restore(&n.folding, grads[0], n.input->dtype));
    for (int i = 1; i <= 2; i++)
        pn_return(c, restored_small(&n, grads[i], (int)c->args[2].count, c->args[2].integers));
    drop_unwanted(c, 7);
}

// Group norm.

// Arguments from `sizes` on are N, C, HxW and group. The input becomes [N, group, C / group, HxW].
static normalization groups_of(pn_call *c, int input, int sizes) {
    pn_value *x = pn_tensor_at(c, input);
    int64_t batch = pn_integer_at(c, sizes, 0), channels = pn_integer_at(c, sizes + 1, 0);
    int64_t area = pn_integer_at(c, sizes + 2, 0), groups = pn_integer_at(c, sizes + 3, 0);
    if (groups < 1 || channels % groups != 0 || x->rank < 2 || x->sizes[0] != batch ||
        x->sizes[1] != channels || pn_product(x->sizes + 2, x->rank - 2) != area ||
        (x->count == 0 && batch > 0))
        x = pn_refuse(c->b, "the input does not divide into these groups");
    else
        x = pn_reshape(c->b, x, PN_SIZES(batch, groups, channels / groups, area));
    return normalization_of(c, x, 1 << 2 | 1 << 3, 1 << 1 | 1 << 2, input + 1, sizes - 1);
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
    normalization n = groups_of(c, 0, 3);
    if (c->b->status == PN_OK && n.input->count > 0 && !is_packed(&c->args[0]))
        pn_refuse(c->b, "the input is not contiguous");
    const pn_folding *f = &n.folding;
    for (int i = 1; i <= 2; i++)
        if (pn_is_given(c, i) && pn_tensor_at(c, i)->rank != 1)
            pn_refuse(c->b, "a parameter is not a vector");
    pn_value *mean = pn_mean_over(f, n.x);
    pn_value *rstd = rstd_of(&n, per_element(&n, pn_spread_over(f, n.x, mean)), 7);
    pn_value *weight = parameter_at(&n, 1), *bias = parameter_at(&n, 2);
    return_large(&n, scaled_and_shifted(&n, mean, rstd, weight, bias), 0);
    pn_return(c, restored_small(&n, mean, 2, n.input->sizes));
    pn_return(c, restored_small(&n, rstd, 2, n.input->sizes));
}

static void group_norm_backward(pn_call *c) {
    normalization n = groups_of(c, 1, 5);
    pn_value *mean = statistic_at(&n, 2), *rstd = statistic_at(&n, 3), *grads[3];
    differentiate(&n, mean, rstd, parameter_at(&n, 4), grads);
    return_large(&n, grads[0], 1);
    for (int i = 1; i <= 2; i++)
        pn_return(c, restored_small(&n, grads[i], 1, &grads[i]->count));
    drop_unwanted(c, 9);
}

// Batch norm.

// The parameters and statistics follow the input, up to argument `last`.
static normalization batch_of(pn_call *c, int input, int last) {
    pn_value *x = pn_tensor_at(c, input);
    if (x->rank < 2) pn_refuse(c->b, "the input has no channels");
    return normalization_of(c, x, ~(1U << 1), 1 << 1, input + 1, last);
}

static void return_per_channel(const normalization *n, pn_value *x) {
    pn_return(n->c, restored_small(n, x, 1, &x->count));
}

// Moves the running statistic at argument i, if there is one, towards this batch's.
static void track(const normalization *n, int i, pn_value *current, double momentum) {
    pn_builder *b = n->c->b;
    pn_value *running = parameter_at(n, i);
    if (!running) return;
    pn_value *kept = pn_mul(b, running, pn_scalar(b, current->dtype, pn_real(1 - momentum)));
    pn_value *added = pn_mul(b, current, pn_scalar(b, current->dtype, pn_real(momentum)));
    pn_update(n->c, &n->c->args[i], restored_small(n, pn_add(b, kept, added), 1, &running->count));
}

// Positions of arguments, which differ among the entry points. Those that are absent are None.
typedef struct batch_arguments {
    int running_mean, running_var, momentum, eps;
} batch_arguments;

static void train(const normalization *n, batch_arguments at) {
    pn_builder *b = n->c->b;
    const pn_folding *f = &n->folding;
    if (n->x->count == 0) pn_refuse(b, "an empty batch has no statistics");
    pn_value *mean = pn_mean_over(f, n->x), *spread = pn_spread_over(f, n->x, mean);
    pn_value *rstd = rstd_of(n, per_element(n, spread), at.eps);
    if (pn_is_number(&n->c->args[at.eps], 0))
        rstd = pn_replace(b, rstd, pn_equals(b, spread, 0), 0);
    pn_value *weight = parameter_at(n, 1), *bias = parameter_at(n, 2);
    return_large(n, scaled_and_shifted(n, mean, rstd, weight, bias), 0);
    return_per_channel(n, mean);
    return_per_channel(n, rstd);
    double momentum = pn_real_at(n->c, at.momentum, 0);
    pn_value *unbiased = pn_div(b, spread, pn_literal(b, spread, (double)f->length - 1));
    track(n, at.running_mean, mean, momentum);
    track(n, at.running_var, unbiased, momentum);
}

static void infer(const normalization *n, batch_arguments at) {
    pn_value *mean = statistic_at(n, at.running_mean);
    pn_value *rstd = rstd_of(n, statistic_at(n, at.running_var), at.eps);
    pn_value *weight = parameter_at(n, 1), *bias = parameter_at(n, 2);
    return_large(n, scaled_and_shifted(n, mean, rstd, weight, bias), 0);
    pn_value *nothing = pn_zeros(n->c->b, n->parameter_dtype, PN_SIZES(0));
    pn_return(n->c, nothing);
    pn_return(n->c, nothing);
}

static void batch_norm(pn_call *c) {
    normalization n = batch_of(c, 0, 4);
    if (pn_is_given(c, 3) != pn_is_given(c, 4)) pn_refuse(c->b, "a running statistic is missing");
    (pn_flag_at(c, 5) ? train : infer)(&n, (batch_arguments){3, 4, 6, 7});
}

static void batch_norm_without_statistics(pn_call *c) {
    enum { ABSENT = PN_MAX_ARGS - 1 };
    normalization n = batch_of(c, 0, 2);
    (pn_flag_at(c, 3) ? train : infer)(&n, (batch_arguments){ABSENT, ABSENT, 4, 5});
}

static void batch_norm_with_update(pn_call *c) {
    normalization n = batch_of(c, 0, 4);
    train(&n, (batch_arguments){3, 4, 5, 6});
    pn_return(c, pn_zeros(c->b, PN_U8, PN_SIZES(0))); // cuDNN's reserve
}

// The weight is constant within a statistic, so the parameters' gradients serve the input's too.
static void batch_norm_backward(pn_call *c) {
    pn_builder *b = c->b;
    normalization n = batch_of(c, 1, 6);
    bool is_training = pn_flag_at(c, 7);
    pn_value *mean = statistic_at(&n, is_training ? 5 : 3);
    pn_value *rstd = is_training ? statistic_at(&n, 6) : rstd_of(&n, statistic_at(&n, 4), 8);
    pn_value *grad = gradient_of(&n), *sum = pn_sum_over(&n.folding, grad);
    pn_value *correlation = pn_sum_over(&n.folding, pn_mul(b, grad, pn_sub(b, n.x, mean)));
    correlation = pn_mul(b, correlation, rstd);
    if (is_training) grad = centered_gradient(&n, grad, mean, rstd, sum, correlation);
    return_large(&n, pn_mul(b, grad, weighted(b, rstd, parameter_at(&n, 2))), 1);
    return_per_channel(&n, correlation);
    return_per_channel(&n, sum);
    drop_unwanted(c, 9);
}

const pn_operator pn_normalization_operators[] = {
    {"native_layer_norm", layer_norm},
    {"native_layer_norm_backward", layer_norm_backward},
    {"native_group_norm", group_norm},
    {"native_group_norm_backward", group_norm_backward},
    {"native_batch_norm _native_batch_norm_legit", batch_norm},
    {"_native_batch_norm_legit.no_stats", batch_norm_without_statistics},
    {"_batch_norm_with_update", batch_norm_with_update},
    {"native_batch_norm_backward batch_norm_backward", batch_norm_backward},
    {0},
};
