// Activation functions, each followed by its gradient. In a backward formula x[0] is the gradient
// of the result.
#include "ops/elementwise.h"
#include "ops/formulas.h"

static pn_value *relu(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    return pn_max(b, x[0], pn_literal(b, x[0], 0));
}

static pn_value *threshold_backward(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    return pn_replace(b, x[0], pn_le(b, x[1], x[2]), 0);
}

static pn_value *sigmoid_backward(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    return pn_mul(b, pn_mul(b, x[0], pn_one_minus(b, x[1])), x[1]);
}

static pn_value *tanh_backward(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    return pn_mul(b, x[0], pn_one_minus(b, pn_square(b, x[1])));
}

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

enum { ONE_FLOAT = PN_FLOATS | PN_SAME_DTYPE };

const pn_operator pn_activation_operators[] = {
    PN_ELEMENTWISE("relu", relu, "x", PN_NUMBERS | PN_SAME_DTYPE),
    PN_ELEMENTWISE("threshold_backward", threshold_backward, "xxn", PN_NUMBERS),
    PN_PRIMITIVE("sigmoid", PN_LOGISTIC, "x", PN_TO_FLOAT),
    PN_ELEMENTWISE("sigmoid_backward", sigmoid_backward, "xx", PN_FLOATS),
    PN_ELEMENTWISE("tanh_backward", tanh_backward, "xx", PN_FLOATS),
    PN_ELEMENTWISE("silu", silu, "x", ONE_FLOAT),
    PN_ELEMENTWISE("silu_backward", silu_backward, "xx", PN_FLOATS),
    PN_ELEMENTWISE("gelu", gelu, "x", ONE_FLOAT),
    PN_ELEMENTWISE("gelu_backward", gelu_backward, "xx", PN_FLOATS),
    {0},
};
