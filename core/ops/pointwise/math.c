// The functions of a mathematics library. Those that are not primitives are written so that they
// neither cancel nor overflow before their result does, and are good to a few units in the last
// place.
#include "ops/pointwise/math.h"
#include "ir/formulas.h"
#include "ops/forms/elementwise.h"
#include "ops/forms/pytorch_version.h"

// Rounding. Integers are whole already.

static pn_value *round_down(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    return pn_is_float(x[0]->dtype) ? pn_floor(b, x[0]) : x[0];
}

static pn_value *round_up(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    return pn_is_float(x[0]->dtype) ? pn_ceil(b, x[0]) : x[0];
}

static pn_value *round_to_zero(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    return pn_is_float(x[0]->dtype) ? pn_trunc(b, x[0]) : x[0];
}

static pn_value *round_to_even(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    return pn_is_float(x[0]->dtype) ? pn_round(b, x[0]) : x[0];
}

static pn_value *round_to_decimals(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    double decimals = pn_number_real(args[1].number);
    pn_value *scale = pn_scalar(b, x[0]->dtype, pn_real(pow(10, fabs(decimals))));
    if (decimals < 0) return pn_mul(b, pn_round(b, pn_div(b, x[0], scale)), scale);
    return pn_div(b, pn_round(b, pn_mul(b, x[0], scale)), scale);
}

static pn_value *fraction(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    return pn_sub(b, x[0], pn_trunc(b, x[0]));
}

// Signs

static pn_value *sign(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    pn_value *positive = pn_convert(b, pn_is_above(b, x[0], 0), x[0]->dtype);
    return pn_replace(b, positive, pn_is_below(b, x[0], 0), -1);
}

// Only the bits tell the sign of a zero or a NaN.
static pn_value *has_sign_bit(pn_builder *b, pn_value *x) {
    if (!pn_is_float(x->dtype)) return pn_is_below(b, x, 0);
    return pn_is_below(b, pn_reinterpret(b, x, x->dtype == PN_F64 ? PN_I64 : PN_I32), 0);
}

static pn_value *sign_bit(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    return has_sign_bit(b, x[0]);
}

static pn_value *angle(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    pn_value *zero = pn_replace(b, x[0], pn_eq(b, x[0], x[0]), 0);
    pn_value *is_negative = pn_is_torch_since(2, 16)
                                ? pn_and(b, has_sign_bit(b, x[0]), pn_equals(b, zero, 0))
                                : pn_is_below(b, x[0], 0);
    return pn_replace(b, zero, is_negative, M_PI);
}

// Exponentials and logarithms

static pn_value *exp_2(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    return pn_pow(b, pn_literal(b, x[0], 2), x[0]);
}

// The nearest power of two is taken out first. Its share is exact but for a small part, so the
// result is rounded hardly more than once, and the base's own powers come out whole.
static pn_value *logarithm(pn_builder *b, pn_value *x, long double base) {
    double limit = x->dtype == PN_F64 ? 1021 : 125;
    pn_value *whole = pn_clamp(b, pn_round(b, pn_times(b, pn_log(b, x), M_LOG2E)), -limit, limit);
    pn_value *rest = pn_div(b, x, pn_pow(b, pn_literal(b, x, 2), whole));
    rest = pn_times(b, pn_log(b, rest), (double)(1 / logl(base)));
    if (base == 2) return pn_add(b, whole, rest);
    long double share = 1 / log2l(base);
    double short_share = round((double)share * 0x1p12) / 0x1p12;
    rest = pn_add(b, rest, pn_times(b, whole, (double)(share - short_share)));
    return pn_add(b, pn_times(b, whole, short_share), rest);
}

static pn_value *log_2(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    return logarithm(b, x[0], 2);
}

static pn_value *log_10(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    return logarithm(b, x[0], 10);
}

static pn_value *log_of_sum(pn_builder *b, pn_value *x, pn_value *y, double log_of_base) {
    pn_value *gap = pn_replace(b, pn_abs(b, pn_sub(b, x, y)), pn_eq(b, x, y), 0);
    pn_value *excess = pn_log1p(b, pn_exp(b, pn_times(b, gap, -log_of_base)));
    return pn_add(b, pn_max(b, x, y), pn_times(b, excess, 1 / log_of_base));
}

static pn_value *log_add_exp(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    return log_of_sum(b, x[0], x[1], 1);
}

static pn_value *log_add_exp_2(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    return log_of_sum(b, x[0], x[1], M_LN2);
}

// x * log_y, where a zero outweighs anything but a NaN in y.
static pn_value *weighted_log(pn_builder *b, pn_value *x, pn_value *y, pn_value *log_y) {
    return pn_replace(b, pn_mul(b, x, log_y), pn_and(b, pn_equals(b, x, 0), pn_eq(b, y, y)), 0);
}

static pn_value *x_log_y(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    return weighted_log(b, x[0], x[1], pn_log(b, x[1]));
}

static pn_value *x_log1p_y(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    return weighted_log(b, x[0], x[1], pn_log1p(b, x[1]));
}

static pn_value *entropy(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    pn_value *y = weighted_log(b, x[0], x[0], pn_neg(b, pn_log(b, x[0])));
    return pn_replace(b, y, pn_is_below(b, x[0], 0), -INFINITY);
}

// A negative `eps` means none.
static bool has_margin(const pn_arg *eps) {
    return eps->kind == PN_ARG_NUMBER && !(eps->number.real < 0);
}

static pn_value *logit(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    pn_value *p = x[0];
    if (has_margin(&args[1]))
        p = pn_select(b, pn_lt(b, p, x[1]), x[1], pn_min(b, p, pn_one_minus(b, x[1])));
    return pn_log(b, pn_div(b, p, pn_one_minus(b, p)));
}

static pn_value *logit_backward(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    bool is_clamped = has_margin(&args[2]);
    pn_value *p = x[1], *least = is_clamped ? x[2] : pn_literal(b, p, 0);
    pn_value *is_outside = pn_or(b, pn_lt(b, p, least), pn_gt(b, p, pn_one_minus(b, least)));
    pn_value *inside = pn_div(b, x[0], pn_mul(b, p, pn_one_minus(b, p)));
    return pn_replace(b, inside, is_outside, is_clamped ? 0 : NAN);
}

// Circular functions

static pn_value *tangent(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    return pn_tan(b, x[0]);
}

static pn_value *sinc(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    pn_value *turn = pn_times(b, x[0], M_PI);
    return pn_replace(b, pn_div(b, pn_sin(b, turn), turn), pn_equals(b, turn, 0), 1);
}

static pn_value *other_leg(pn_builder *b, pn_value *leg) {
    return pn_sqrt(b, pn_mul(b, pn_one_minus(b, leg), pn_plus(b, leg, 1)));
}

static pn_value *arc_sin(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    return pn_atan2(b, x[0], other_leg(b, x[0]));
}

static pn_value *arc_cos(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    return pn_atan2(b, other_leg(b, x[0]), x[0]);
}

static pn_value *arc_tan(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    return pn_atan2(b, x[0], pn_literal(b, x[0], 1));
}

// Very long or short legs are scaled, exactly, to where their squares are normal numbers.
pn_value *pn_hypot(pn_builder *b, pn_value *x, pn_value *y) {
    bool is_double = x->dtype == PN_F64;
    double safe = is_double ? 0x1p400 : 0x1p50, step = is_double ? 0x1p720 : 0x1p90;
    pn_value *longer = pn_max(b, pn_abs(b, x), pn_abs(b, y));
    pn_value *scale =
        pn_replace(b, pn_literal(b, longer, 1), pn_is_above(b, longer, safe), 1 / step);
    scale = pn_replace(b, scale, pn_is_below(b, longer, 1 / safe), step);
    pn_value *squares =
        pn_add(b, pn_square(b, pn_mul(b, x, scale)), pn_square(b, pn_mul(b, y, scale)));
    pn_value *is_endless = pn_or(b, pn_is_infinite(b, x), pn_is_infinite(b, y));
    return pn_replace(b, pn_div(b, pn_sqrt(b, squares), scale), is_endless, INFINITY);
}

static pn_value *hypotenuse(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    return pn_hypot(b, x[0], x[1]);
}

// Hyperbolic functions

// exp(x) overflows a little before cosh(x) does, so it is halved as two factors.
static pn_value *hyperbolic_cos(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    pn_value *root = pn_exp(b, pn_times(b, pn_abs(b, x[0]), 0.5));
    pn_value *half = pn_mul(b, pn_times(b, root, 0.5), root);
    return pn_add(b, half, pn_div(b, pn_literal(b, half, 0.25), half));
}

static pn_value *hyperbolic_sin(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    return pn_mul(b, pn_tanh(b, x[0]), hyperbolic_cos(b, x, args));
}

// asinh and acosh are log1p(excess), which for a large x is log(2x) to the last bit.
static pn_value *area(pn_builder *b, pn_value *x, pn_value *excess) {
    pn_value *far = pn_plus(b, pn_log(b, x), M_LN2);
    return pn_select(b, pn_is_above(b, x, 0x1p28), far, pn_log1p(b, excess));
}

pn_value *pn_asinh(pn_builder *b, pn_value *x) {
    pn_value *magnitude = pn_abs(b, x), *square = pn_square(b, x);
    pn_value *rise = pn_div(b, square, pn_plus(b, pn_sqrt(b, pn_plus(b, square, 1)), 1));
    return pn_odd(b, x, area(b, magnitude, pn_add(b, magnitude, rise)));
}

static pn_value *area_sin(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    return pn_asinh(b, x[0]);
}

static pn_value *area_cos(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    pn_value *rise = pn_plus(b, x[0], -1);
    pn_value *sine = pn_mul(b, pn_sqrt(b, rise), pn_sqrt(b, pn_plus(b, x[0], 1)));
    return area(b, x[0], pn_add(b, rise, sine));
}

static pn_value *area_tan(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    return pn_times(b, pn_sub(b, pn_log1p(b, x[0]), pn_log1p(b, pn_neg(b, x[0]))), 0.5);
}

enum { ONE_NUMBER = PN_NUMBERS | PN_SAME_DTYPE };

const pn_operator pn_math_operators[] = {
    PN_ELEMENTWISE("floor", round_down, "x", ONE_NUMBER),
    PN_ELEMENTWISE("ceil", round_up, "x", ONE_NUMBER),
    PN_ELEMENTWISE("trunc", round_to_zero, "x", ONE_NUMBER),
    PN_ELEMENTWISE("round", round_to_even, "x", ONE_NUMBER),
    PN_ELEMENTWISE("round.decimals", round_to_decimals, "x-", PN_FLOATS | PN_SAME_DTYPE),
    PN_ELEMENTWISE("frac", fraction, "x", PN_FLOATS | PN_SAME_DTYPE),

    PN_ELEMENTWISE("sign sgn", sign, "x", PN_ANY | PN_SAME_DTYPE),

    PN_ELEMENTWISE("signbit", sign_bit, "x", PN_ANY | PN_GIVES_BOOL | PN_NO_CASTING),
    PN_PRIMITIVE("copysign.Tensor copysign.Scalar", PN_COPY_SIGN, "xx", PN_TO_FLOAT),
    PN_ELEMENTWISE("angle", angle, "x", PN_TO_FLOAT),

    PN_PRIMITIVE("sqrt", PN_SQRT, "x", PN_TO_FLOAT),
    PN_PRIMITIVE("rsqrt", PN_RSQRT, "x", PN_TO_FLOAT),
    PN_PRIMITIVE("exp", PN_EXP, "x", PN_TO_FLOAT),
    PN_PRIMITIVE("expm1", PN_EXPM1, "x", PN_TO_FLOAT),
    PN_ELEMENTWISE("exp2", exp_2, "x", PN_TO_FLOAT),
    PN_PRIMITIVE("log", PN_LOG, "x", PN_TO_FLOAT),
    PN_PRIMITIVE("log1p", PN_LOG1P, "x", PN_TO_FLOAT),
    PN_ELEMENTWISE("log2", log_2, "x", PN_TO_FLOAT),
    PN_ELEMENTWISE("log10", log_10, "x", PN_TO_FLOAT),
    PN_ELEMENTWISE("logaddexp", log_add_exp, "xx", PN_FLOATS),
    PN_ELEMENTWISE("logaddexp2", log_add_exp_2, "xx", PN_FLOATS),
    PN_ELEMENTWISE("xlogy.Tensor xlogy.Scalar_Self xlogy.Scalar_Other", x_log_y, "xx", PN_TO_FLOAT),
    PN_ELEMENTWISE("special_xlog1py", x_log1p_y, "xx", PN_TO_FLOAT),
    PN_ELEMENTWISE("special_entr", entropy, "x", PN_TO_FLOAT),
    PN_ELEMENTWISE("logit", logit, "xn", PN_TO_FLOAT),
    PN_ELEMENTWISE("logit_backward", logit_backward, "xxn", PN_FLOATS),

    PN_PRIMITIVE("sin", PN_SIN, "x", PN_TO_FLOAT),
    PN_PRIMITIVE("cos", PN_COS, "x", PN_TO_FLOAT),
    PN_ELEMENTWISE("tan", tangent, "x", PN_TO_FLOAT),
    PN_ELEMENTWISE("sinc", sinc, "x", PN_TO_FLOAT),
    PN_ELEMENTWISE("asin", arc_sin, "x", PN_TO_FLOAT),
    PN_ELEMENTWISE("acos", arc_cos, "x", PN_TO_FLOAT),
    PN_ELEMENTWISE("atan", arc_tan, "x", PN_TO_FLOAT),
    PN_PRIMITIVE("atan2", PN_ATAN2, "xx", PN_TO_FLOAT),
    PN_ELEMENTWISE("hypot", hypotenuse, "xx", PN_FLOATS),

    PN_ELEMENTWISE("sinh", hyperbolic_sin, "x", PN_TO_FLOAT),
    PN_ELEMENTWISE("cosh", hyperbolic_cos, "x", PN_TO_FLOAT),
    PN_PRIMITIVE("tanh", PN_TANH, "x", PN_TO_FLOAT),
    PN_ELEMENTWISE("asinh", area_sin, "x", PN_TO_FLOAT),
    PN_ELEMENTWISE("acosh", area_cos, "x", PN_TO_FLOAT),
    PN_ELEMENTWISE("atanh", area_tan, "x", PN_TO_FLOAT),
    {0},
};
