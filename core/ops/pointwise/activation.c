// Activation functions, each followed by its gradient. In a backward formula x[0] is the gradient
// of the result.
#include "base/strides.h"
#include "ir/formulas.h"
#include "ops/forms/elementwise.h"

enum { ONE_FLOAT = PN_FLOATS | PN_SAME_DTYPE };

// Made of straight pieces

static pn_value *relu(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    return pn_max(b, x[0], pn_literal(b, x[0], 0));
}

static pn_value *threshold(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    return pn_select(b, pn_le(b, x[0], x[1]), x[2], x[0]);
}

static pn_value *threshold_backward(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    return pn_replace(b, x[0], pn_le(b, x[1], x[2]), 0);
}

// y where x is positive, and elsewhere y times the slope.
static pn_value *leaked(pn_builder *b, pn_value *x, pn_value *y, pn_value *slope) {
    return pn_select(b, pn_is_above(b, x, 0), y, pn_mul(b, y, slope));
}

static pn_value *leaky_relu(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    return leaked(b, x[0], x[0], x[1]);
}

// After an operator in place only its result is left, whose sign a negative slope has changed.
static void require_sign_kept(pn_builder *b, const pn_arg *is_result, const pn_arg *slope) {
    if (pn_is_number(is_result, true) && pn_number_real(slope->number) < 0)
        pn_refuse(b, "the result does not tell the input's sign");
}

static pn_value *leaky_relu_backward(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    require_sign_kept(b, &args[3], &args[2]);
    return leaked(b, x[1], x[0], x[2]);
}

static pn_value *prelu_input_gradient(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    return leaked(b, x[1], x[0], x[2]);
}

static pn_value *prelu_weight_gradient(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    return pn_replace(b, pn_mul(b, x[0], x[1]), pn_is_above(b, x[1], 0), 0);
}

static void prelu_backward(pn_call *c) {
    pn_apply_formula(c, prelu_input_gradient, "xxx", ONE_FLOAT);
    pn_apply_formula(c, prelu_weight_gradient, "xxx", ONE_FLOAT);
}

static pn_value *hardtanh(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    if (pn_dtype_of(&args[0]) == PN_U8 &&
        fmin(pn_number_real(args[1].number), pn_number_real(args[2].number)) < 0)
        return pn_refuse(b, "an unsigned tensor has a negative bound");
    return pn_min(b, pn_max(b, x[0], x[1]), x[2]);
}

static pn_value *hardtanh_backward(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    return pn_replace(b, x[0], pn_or(b, pn_le(b, x[1], x[2]), pn_ge(b, x[1], x[3])), 0);
}

static pn_value *hardsigmoid(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    return pn_div(b, pn_clamp(b, pn_plus(b, x[0], 3), 0, 6), pn_literal(b, x[0], 6));
}

static pn_value *hardsigmoid_backward(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    pn_value *is_on_ramp = pn_is_below(b, pn_abs(b, x[1]), 3);
    return pn_replace(b, pn_times(b, x[0], 1.0 / 6), pn_not(b, is_on_ramp), 0);
}

static pn_value *hardswish(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    return pn_mul(b, x[0], hardsigmoid(b, x, args));
}

static pn_value *hardswish_backward(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    pn_value *ramp = pn_mul(b, x[0], pn_plus(b, pn_times(b, x[1], 1.0 / 3), 0.5));
    pn_value *rising = pn_select(b, pn_is_below(b, x[1], 3), ramp, x[0]);
    return pn_replace(b, rising, pn_le(b, x[1], pn_literal(b, x[1], -3)), 0);
}

static pn_value *hardshrink(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    return pn_replace(b, x[0], pn_le(b, pn_abs(b, x[0]), x[1]), 0);
}

static pn_value *softshrink(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    double width = pn_number_real(args[1].number);
    if (!(width >= 0 && width <= pn_largest_real(pn_dtype_of(&args[0]))))
        return pn_refuse(b, "lambda is out of range");
    return pn_sub(b, x[0], pn_min(b, pn_max(b, x[0], pn_neg(b, x[1])), x[1]));
}

static pn_value *shrink_backward(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    return pn_replace(b, x[0], pn_le(b, pn_abs(b, x[1]), x[2]), 0);
}

// Made of exponentials

static pn_value *elu(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    pn_value *alpha = x[1], *scale = x[2], *input_scale = x[3];
    pn_value *curve = pn_mul(b, pn_expm1(b, pn_mul(b, x[0], input_scale)), alpha);
    return pn_mul(b, pn_select(b, pn_is_above(b, x[0], 0), x[0], curve), scale);
}

static pn_value *elu_backward(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    require_sign_kept(b, &args[4], &args[1]);
    pn_value *scale = x[2], *input_scale = x[3], *depth = pn_mul(b, x[1], scale), *known = x[5];
    pn_value *height = pn_is_number(&args[4], true)
                           ? pn_add(b, known, depth)
                           : pn_mul(b, pn_exp(b, pn_mul(b, known, input_scale)), depth);
    pn_value *is_curved = pn_le(b, known, pn_literal(b, known, 0));
    return pn_mul(b, x[0], pn_select(b, is_curved, pn_mul(b, height, input_scale), scale));
}

static pn_value *log1p_exp(pn_builder *b, pn_value *x) { return pn_log1p(b, pn_exp(b, x)); }

static pn_value *softplus(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    pn_value *steep = pn_mul(b, x[0], x[1]);
    return pn_select(b, pn_gt(b, steep, x[2]), x[0], pn_div(b, log1p_exp(b, steep), x[1]));
}

static pn_value *softplus_backward(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    pn_value *steep = pn_mul(b, x[1], x[2]);
    return pn_select(b, pn_gt(b, steep, x[3]), x[0], pn_mul(b, x[0], pn_logistic(b, steep)));
}

static pn_value *mish(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    return pn_mul(b, x[0], pn_tanh(b, log1p_exp(b, x[0])));
}

static pn_value *mish_backward(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    pn_value *gate = pn_tanh(b, log1p_exp(b, x[1]));
    pn_value *growth = pn_mul(b, x[1], pn_logistic(b, x[1]));
    return pn_mul(b, x[0], pn_add(b, gate, pn_mul(b, growth, pn_one_minus(b, pn_square(b, gate)))));
}

// The second result is a buffer that the CPU's gradient would read.
static void log_sigmoid(pn_call *c) {
    pn_builder *b = c->b;
    pn_value *input = pn_tensor_at(c, 0), *x = pn_widen(b, input);
    pn_value *decay = pn_exp(b, pn_neg(b, pn_abs(b, x)));
    pn_value *y = pn_sub(b, pn_min(b, x, pn_literal(b, x, 0)), pn_log1p(b, decay));
    pn_return(c, pn_convert(b, y, input->dtype));
    pn_return(c, pn_convert(b, decay, input->dtype));
}

static pn_value *log_sigmoid_backward(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    return pn_mul(b, x[0], pn_logistic(b, pn_neg(b, x[1])));
}

static pn_value *sigmoid_backward(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    return pn_mul(b, pn_mul(b, x[0], pn_one_minus(b, x[1])), x[1]);
}

static pn_value *tanh_backward(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    return pn_mul(b, x[0], pn_one_minus(b, pn_square(b, x[1])));
}

// Gated

static pn_value *silu(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    return pn_mul(b, x[0], pn_logistic(b, x[0]));
}

// The derivative of x * gate, where gate is logistic(u) and `growth` is x * du/dx.
static pn_value *gated_slope(pn_builder *b, pn_value *gate, pn_value *growth) {
    return pn_mul(b, gate, pn_plus(b, pn_mul(b, growth, pn_one_minus(b, gate)), 1));
}

static pn_value *silu_backward(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    return pn_mul(b, x[0], gated_slope(b, pn_logistic(b, x[1]), x[1]));
}

static pn_value *normal_cdf(pn_builder *b, pn_value *x) {
    return pn_times(b, pn_plus(b, pn_erf(b, pn_times(b, x, M_SQRT1_2)), 1), 0.5);
}

// The "tanh" approximation to normal_cdf is logistic(gelu_cubic(x, 1)), since 1 + tanh(u) is
// 2 logistic(2u). A `weight` of 3 gives x times the cubic's derivative.
static pn_value *gelu_cubic(pn_builder *b, pn_value *x, double weight) {
    const double scale = M_SQRT2 * M_2_SQRTPI;
    return pn_mul(b, x, pn_plus(b, pn_times(b, pn_square(b, x), weight * 0.044715 * scale), scale));
}

static bool is_approximate(pn_builder *b, const pn_arg *mode) {
    if (pn_is_string(mode, "tanh")) return true;
    if (!pn_is_string(mode, "none")) pn_refuse(b, "no such approximation");
    return false;
}

static pn_value *gelu(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    if (is_approximate(b, &args[1])) return pn_mul(b, x[0], pn_logistic(b, gelu_cubic(b, x[0], 1)));
    return pn_mul(b, x[0], normal_cdf(b, x[0]));
}

static pn_value *gelu_backward(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    if (is_approximate(b, &args[2])) {
        pn_value *gate = pn_logistic(b, gelu_cubic(b, x[1], 1));
        return pn_mul(b, x[0], gated_slope(b, gate, gelu_cubic(b, x[1], 3)));
    }
    pn_value *bell = pn_exp(b, pn_times(b, pn_square(b, x[1]), -0.5));
    pn_value *density = pn_times(b, bell, M_2_SQRTPI * M_SQRT1_2 / 2);
    return pn_mul(b, x[0], pn_add(b, normal_cdf(b, x[1]), pn_mul(b, x[1], density)));
}

// The half of x that passes, and the gate that the other half makes.
static void split_for_glu(pn_builder *b, pn_value *x, int axis, pn_value **passing,
                          pn_value **gate) {
    int64_t size = x->rank > 0 ? x->sizes[axis] : 1;
    if (size % 2) pn_refuse(b, "the axis cannot be halved");
    *passing = pn_widen(b, pn_slice(b, x, axis, 0, size / 2));
    *gate = pn_logistic(b, pn_widen(b, pn_slice(b, x, axis, size / 2, size / 2)));
}

// In the result's memory order, so that nothing is transposed.
static void glu(pn_call *c) {
    pn_builder *b = c->b;
    pn_value *x = pn_tensor_at(c, 0), *passing, *gate;
    int axis = pn_axis_at(c, 1, x->rank), order[PN_MAX_RANK] = {0};
    if (b->status != PN_OK) return;
    const pn_tensor *input = &c->args[0].tensor;
    pn_order_following(1, &input, x->rank, x->sizes, order);
    split_for_glu(b, pn_permute(b, x, order), pn_place_in_order(order, axis), &passing, &gate);
    pn_value *y = pn_convert(b, pn_mul(b, passing, gate), x->dtype);
    pn_return_in_order(c, pn_unpermute(b, y, order), order);
}

static void glu_backward(pn_call *c) {
    pn_builder *b = c->b;
    pn_value *grad = pn_tensor_at(c, 0), *x = pn_tensor_at(c, 1), *passing, *gate, *halves[2];
    int axis = pn_axis_at(c, 2, x->rank);
    split_for_glu(b, x, axis, &passing, &gate);
    if (grad->dtype != x->dtype || !pn_same_shape(grad, gate))
        pn_refuse(b, "the gradient does not match");
    pn_value *passed = pn_mul(b, pn_widen(b, grad), gate);
    halves[0] = pn_convert(b, passed, x->dtype);
    halves[1] =
        pn_convert(b, pn_mul(b, pn_mul(b, passed, passing), pn_one_minus(b, gate)), x->dtype);
    pn_return(c, pn_concatenate(b, 2, halves, axis));
}

// The halves of a change in x, as changes in what passes and in the gate.
static void split_tangent(pn_builder *b, pn_value *x, pn_value *dx, int axis, pn_value *gate,
                          pn_value **d_passing, pn_value **d_gate) {
    if (dx->dtype != x->dtype || !pn_same_shape(dx, x)) pn_refuse(b, "the tangent does not match");
    int64_t half = b->status == PN_OK ? x->sizes[axis] / 2 : 0;
    *d_passing = pn_widen(b, pn_slice(b, dx, axis, 0, half));
    *d_gate = pn_mul(b, pn_widen(b, pn_slice(b, dx, axis, half, half)),
                     pn_mul(b, gate, pn_one_minus(b, gate)));
}

static void glu_tangent(pn_call *c) {
    pn_builder *b = c->b;
    pn_value *x = pn_tensor_at(c, 1), *passing, *gate, *d_passing, *d_gate;
    int axis = pn_axis_at(c, 3, x->rank);
    split_for_glu(b, x, axis, &passing, &gate);
    split_tangent(b, x, pn_tensor_at(c, 2), axis, gate, &d_passing, &d_gate);
    if (!pn_same_shape(pn_tensor_at(c, 0), gate)) pn_refuse(b, "the result does not match");
    pn_value *dy = pn_add(b, pn_mul(b, d_passing, gate), pn_mul(b, passing, d_gate));
    pn_return_like(c, pn_convert(b, dy, x->dtype), &c->args[0], PN_PRESERVE);
}

static void glu_backward_tangent(pn_call *c) {
    pn_builder *b = c->b;
    pn_value *x = pn_tensor_at(c, 2), *passing, *gate, *d_passing, *d_gate, *halves[2];
    pn_value *grad = pn_widen(b, pn_tensor_at(c, 1)), *d_grad = pn_widen(b, pn_tensor_at(c, 3));
    int axis = pn_axis_at(c, 5, x->rank);
    split_for_glu(b, x, axis, &passing, &gate);
    split_tangent(b, x, pn_tensor_at(c, 4), axis, gate, &d_passing, &d_gate);
    pn_value *shut = pn_one_minus(b, gate);
    pn_value *d_passed = pn_add(b, pn_mul(b, d_grad, gate), pn_mul(b, grad, d_gate));
    pn_value *d_held = pn_sub(b, pn_mul(b, d_passing, shut), pn_mul(b, passing, d_gate));
    pn_value *d_gated = pn_add(b, pn_mul(b, d_passed, pn_mul(b, passing, shut)),
                               pn_mul(b, pn_mul(b, grad, gate), d_held));
    halves[0] = pn_convert(b, d_passed, x->dtype);
    halves[1] = pn_convert(b, d_gated, x->dtype);
    pn_return(c, pn_concatenate(b, 2, halves, axis));
}

const pn_operator pn_activation_operators[] = {
    PN_ELEMENTWISE("relu", relu, "x", PN_NUMBERS | PN_SAME_DTYPE),
    PN_ELEMENTWISE("threshold", threshold, "xnn", PN_NUMBERS),
    PN_ELEMENTWISE("threshold_backward", threshold_backward, "xxn", PN_NUMBERS),
    PN_ELEMENTWISE("leaky_relu", leaky_relu, "xn", ONE_FLOAT),
    PN_ELEMENTWISE("leaky_relu_backward", leaky_relu_backward, "xxn", PN_FLOATS),
    PN_ELEMENTWISE("_prelu_kernel", leaky_relu, "xx", ONE_FLOAT),
    {"_prelu_kernel_backward", prelu_backward},
    PN_ELEMENTWISE("hardtanh", hardtanh, "xnn",
                   PN_NUMBERS | PN_SAME_DTYPE | PN_HAS_MIN | PN_HAS_MAX),
    PN_ELEMENTWISE("hardtanh_backward", hardtanh_backward, "xxnn", PN_FLOATS),
    PN_ELEMENTWISE("hardsigmoid", hardsigmoid, "x", ONE_FLOAT),
    PN_ELEMENTWISE("hardsigmoid_backward", hardsigmoid_backward, "xx", PN_FLOATS),
    PN_ELEMENTWISE("hardswish", hardswish, "x", ONE_FLOAT),
    PN_ELEMENTWISE("hardswish_backward", hardswish_backward, "xx", PN_FLOATS),
    PN_ELEMENTWISE("hardshrink", hardshrink, "xx", ONE_FLOAT | PN_NO_OVERFLOW),
    PN_ELEMENTWISE("softshrink", softshrink, "xn", ONE_FLOAT),
    PN_ELEMENTWISE("hardshrink_backward softshrink_backward", shrink_backward, "xxx",
                   ONE_FLOAT | PN_NO_OVERFLOW),

    PN_ELEMENTWISE("elu", elu, "xnnn", ONE_FLOAT),
    PN_ELEMENTWISE("elu_backward", elu_backward, "xnnn-x", PN_FLOATS),
    PN_ELEMENTWISE("softplus", softplus, "xnn", ONE_FLOAT),
    PN_ELEMENTWISE("softplus_backward", softplus_backward, "xxnn", PN_FLOATS),
    PN_ELEMENTWISE("mish", mish, "x", ONE_FLOAT),
    PN_ELEMENTWISE("mish_backward", mish_backward, "xx", PN_FLOATS),
    {"log_sigmoid_forward", log_sigmoid},
    PN_ELEMENTWISE("log_sigmoid_backward", log_sigmoid_backward, "xx", ONE_FLOAT),
    PN_PRIMITIVE("sigmoid", PN_LOGISTIC, "x", PN_TO_FLOAT),
    PN_ELEMENTWISE("sigmoid_backward", sigmoid_backward, "xx", PN_FLOATS),
    PN_ELEMENTWISE("tanh_backward", tanh_backward, "xx", PN_FLOATS),

    PN_ELEMENTWISE("silu", silu, "x", ONE_FLOAT),
    PN_ELEMENTWISE("silu_backward", silu_backward, "xx", PN_FLOATS),
    PN_ELEMENTWISE("gelu", gelu, "x", ONE_FLOAT),
    PN_ELEMENTWISE("gelu_backward", gelu_backward, "xx", PN_FLOATS),
    {"glu", glu},
    {"glu_backward", glu_backward},
    {"glu_jvp", glu_tangent},
    {"glu_backward_jvp", glu_backward_tangent},
    {0},
};
