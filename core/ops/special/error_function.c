// The error function's relatives, and the normal distribution's. Their tails all come from one fit
// of exp(x^2) erfc(x), which neither underflows nor varies fast.
#include "ops/special/series.h"
#include "ops/special/special.h"

// Where the fit ends, and erfc has long underflowed.
enum { FIT_END = 30 };

// The tables interpolate (1 + 2x) exp(x^2) erfc(x) at the Chebyshev points of (x - 4) / (x + 4).
static pn_value *smooth_tail(pn_builder *b, pn_value *x) {
    static const double singles[] = {1.23299502,    -0.139621208, 0.0153874902,   0.0680989138,
                                     -0.101139136,  0.0937119849, -0.0658732581,  0.0372854667,
                                     -0.0170937288, 0.0047590831, -4.22750227e-05};
    static const double doubles[] = {
        1.2329951186255526,    -0.13962111684056233,   0.015379652102605926,
        0.06809705425467931,   -0.1010390660355766,    0.09373283499865132,
        -0.06633036582717249,  0.03716751553354565,    -0.01619773389987398,
        0.005031970016276984,  -0.0007577742638662961, -0.0001992569650468089,
        0.0001506254381299878, -2.439794204258089e-05, -1.1231357709953951e-05,
        5.705899823011518e-06, 3.0864166507585704e-07, -8.181992953728533e-07,
        6.007673598031244e-08, 1.0188055868845702e-07, -9.949204910040078e-09,
        -9.085302642590078e-09};
    pn_value *q = pn_div(b, pn_plus(b, x, -4), pn_plus(b, x, 4));
    return x->dtype == PN_F64 ? pn_polynomial(b, q, PN_LENGTH(doubles), doubles)
                              : pn_polynomial(b, q, PN_LENGTH(singles), singles);
}

// erfc(x), for x >= 0.
static pn_value *error_tail(pn_builder *b, pn_value *x) {
    x = pn_min(b, x, pn_literal(b, x, FIT_END));
    pn_value *smooth = smooth_tail(b, x);
    // exp would magnify the rounding of x^2. A few leading bits have an exact square.
    pn_value *head = pn_times(b, pn_round(b, pn_times(b, x, 128)), 1.0 / 128);
    pn_value *correction = pn_exp(b, pn_mul(b, pn_sub(b, head, x), pn_add(b, head, x)));
    pn_value *factor = pn_div(b, pn_mul(b, smooth, correction), pn_plus(b, pn_times(b, x, 2), 1));
    return pn_mul(b, factor, pn_exp(b, pn_neg(b, pn_square(b, head))));
}

static pn_value *error_complement(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    return pn_select(b, pn_is_below(b, x[0], 0.5), pn_one_minus(b, pn_erf(b, x[0])),
                     error_tail(b, x[0]));
}

// exp(x^2) erfc(x), for x >= 0. Beyond the fit, the asymptotic series takes over.
static pn_value *scaled_tail(pn_builder *b, pn_value *x) {
    double coefficients[7] = {M_2_SQRTPI / 2};
    for (int k = 1; k < PN_LENGTH(coefficients); k++)
        coefficients[k] = coefficients[k - 1] * (0.5 - k);
    pn_value *inverse = pn_reciprocal(b, x);
    pn_value *far = pn_polynomial(b, pn_square(b, inverse), pn_terms(x, 3, 7), coefficients);
    pn_value *near = pn_div(b, smooth_tail(b, x), pn_plus(b, pn_times(b, x, 2), 1));
    return pn_select(b, pn_is_below(b, x, FIT_END), near, pn_mul(b, far, inverse));
}

static pn_value *scaled_complement(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    pn_value *y = scaled_tail(b, pn_abs(b, x[0]));
    pn_value *mirrored = pn_sub(b, pn_times(b, pn_exp(b, pn_square(b, x[0])), 2), y);
    return pn_select(b, pn_is_below(b, x[0], 0), mirrored, y);
}

static pn_value *log_normal_cdf(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    pn_value *scaled = pn_times(b, scaled_tail(b, pn_times(b, pn_abs(b, x[0]), M_SQRT1_2)), 0.5);
    pn_value *exponent = pn_mul(b, pn_times(b, x[0], -0.5), x[0]);
    return pn_select(b, pn_is_below(b, x[0], 0), pn_add(b, pn_log(b, scaled), exponent),
                     pn_log1p(b, pn_neg(b, pn_mul(b, scaled, pn_exp(b, exponent)))));
}

// Inverses. Winitzki's estimate of erfinv(x), from log(1 - x^2), has nearly three digits, and each
// step of Halley's method triples them.

static pn_value *estimate_inverse(pn_builder *b, pn_value *log_gap) {
    const double k = 0.147;
    pn_value *p = pn_plus(b, pn_times(b, log_gap, 0.5), M_2_PI / k),
             *q = pn_times(b, log_gap, -1 / k);
    return pn_sqrt(b, pn_div(b, q, pn_add(b, p, pn_sqrt(b, pn_add(b, pn_square(b, p), q)))));
}

static pn_value *error_inverse(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    pn_value *goal = pn_abs(b, x[0]);
    pn_value *y = estimate_inverse(b, pn_log1p(b, pn_neg(b, pn_square(b, goal))));
    for (int steps = y->dtype == PN_F64 ? 3 : 1; steps > 0; steps--) {
        pn_value *miss = pn_select(b, pn_is_below(b, goal, 0.5), pn_sub(b, pn_erf(b, y), goal),
                                   pn_sub(b, pn_one_minus(b, goal), error_tail(b, y)));
        pn_value *newton = pn_times(b, pn_mul(b, miss, pn_exp(b, pn_square(b, y))), 1 / M_2_SQRTPI);
        y = pn_sub(b, y, pn_div(b, newton, pn_plus(b, pn_mul(b, y, newton), 1)));
    }
    return pn_odd(b, x[0], pn_replace(b, y, pn_equals(b, goal, 1), INFINITY));
}

// Solves log(erfc(y)) = log(gap), which is nearly a parabola however small the gap is.
static pn_value *normal_quantile(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    pn_value *centred = pn_plus(b, pn_times(b, x[0], 2), -1);
    pn_value *gap = pn_times(b, pn_min(b, x[0], pn_one_minus(b, x[0])), 2),
             *log_gap = pn_log(b, gap);
    pn_value *log_rest = pn_log1p(b, pn_abs(b, centred));
    pn_value *y =
        estimate_inverse(b, pn_min(b, pn_add(b, log_gap, log_rest), pn_literal(b, gap, 0)));
    for (int steps = pn_terms(y, 1, 2); steps > 0; steps--) {
        pn_value *scaled = pn_div(b, smooth_tail(b, y), pn_plus(b, pn_times(b, y, 2), 1));
        pn_value *log_tail =
            pn_select(b, pn_is_below(b, y, 0.5), pn_log1p(b, pn_neg(b, pn_erf(b, y))),
                      pn_sub(b, pn_log(b, scaled), pn_square(b, y)));
        pn_value *slope = pn_constant_over(b, M_2_SQRTPI, scaled);
        pn_value *newton = pn_div(b, pn_sub(b, log_tail, log_gap), slope);
        pn_value *bend = pn_sub(b, pn_times(b, slope, 0.5), y);
        y = pn_add(b, y, pn_div(b, newton, pn_plus(b, pn_mul(b, newton, bend), 1)));
    }
    return pn_odd(b, centred,
                  pn_replace(b, pn_times(b, y, M_SQRT2), pn_equals(b, gap, 0), INFINITY));
}

const pn_operator pn_error_function_operators[] = {
    PN_PRIMITIVE("erf", PN_ERF, "x", PN_TO_FLOAT),
    PN_ELEMENTWISE("erfc", error_complement, "x", PN_TO_FLOAT),
    PN_ELEMENTWISE("erfinv", error_inverse, "x", PN_TO_FLOAT),
    PN_SPECIAL("special_erfcx", scaled_complement, "x"),
    PN_SPECIAL("special_log_ndtr", log_normal_cdf, "x"),
    PN_SPECIAL("special_ndtri", normal_quantile, "x"),
    {0},
};
