// Bessel's functions of orders 0 and 1, and Airy's. Near zero each is its power series (DLMF 10.8
// and 10.31). Farther out it is its asymptotic form, times a fitted correction in 1 / x.
#include "ops/special/bessel_tables.h"
#include "ops/special/series.h"
#include "ops/special/special.h"

typedef struct table {
    int count;
    const double *coefficients;
} table;

#define TABLE(coefficients) {PN_LENGTH(coefficients), coefficients}

enum { THIRD = 2 }; // indexes the order 1/3

static pn_value *fitted(pn_builder *b, table t, double numerator, pn_value *x) {
    return pn_chebyshev_sum(b, pn_plus(b, pn_constant_over(b, numerator, x), -1), t.count,
                            t.coefficients);
}

// Near zero

// (x/2)^n times the sum of (sign x^2/4)^k / (k! (k+n)!), which is I or J, for x up to `reach`. If
// `is_weighted`, each term is multiplied by the mean of digamma(k + 1) and digamma(k + n + 1).
static pn_value *power_series(pn_builder *b, pn_value *x, int order, double sign, double reach,
                              bool is_weighted) {
    double coefficients[32], term = 1, digamma = -0.57721566490153286;
    double negligible = x->dtype == PN_F64 ? 0x1p-55 : 0x1p-26;
    int k = 0;
    for (; fabs(term) * pow(reach / 2, 2 * k) > negligible; k++) {
        coefficients[k] = is_weighted ? term * (digamma + 0.5 * order / (k + 1)) : term;
        term *= sign / ((k + 1) * (k + 1 + order));
        digamma += 1.0 / (k + 1);
    }
    pn_value *half = pn_times(b, x, 0.5),
             *y = pn_polynomial(b, pn_square(b, half), k, coefficients);
    return order ? pn_mul(b, y, half) : y;
}

// What K and Y share: log(x/2) times I or J, less the weighted series, and the pole of order 1.
static pn_value *singular_series(pn_builder *b, pn_value *x, int order, double sign, double reach) {
    pn_value *logarithm = pn_log(b, pn_times(b, x, 0.5));
    pn_value *y = pn_mul(b, logarithm, power_series(b, x, order, sign, reach, false));
    y = pn_sub(b, y, power_series(b, x, order, sign, reach, true));
    if (order == 0) return y;
    return pn_replace(b, pn_add(b, y, pn_constant_over(b, sign, x)), pn_equals(b, x, 0),
                      sign * INFINITY);
}

// Oscillating

// sqrt(2) (P cos(w) - Q sin(w)) for x >= 4, where w is x - pi/4 less some quarter turns. They are
// taken from the sine and cosine, since taking them from x would round.
static pn_value *wave(pn_builder *b, pn_value *x, int order, int quarter_turns) {
    static const table in_phase[] = {TABLE(in_phase_0), TABLE(in_phase_1), TABLE(in_phase_third)};
    static const table out_of_phase[] = {TABLE(out_of_phase_0), TABLE(out_of_phase_1),
                                         TABLE(out_of_phase_third)};
    pn_value *plain_cos = pn_cos(b, x), *plain_sin = pn_sin(b, x), *square = pn_square(b, x);
    pn_value *cosine = pn_add(b, plain_cos, plain_sin), *sine = pn_sub(b, plain_sin, plain_cos);
    for (int turn = 0; turn < quarter_turns; turn++) {
        pn_value *turned = pn_neg(b, cosine);
        cosine = sine;
        sine = turned;
    }
    pn_value *p = fitted(b, in_phase[order], 32, square);
    pn_value *q = pn_div(b, fitted(b, out_of_phase[order], 32, square), x);
    return pn_sub(b, pn_mul(b, p, cosine), pn_mul(b, q, sine));
}

static pn_value *near_or_wave(pn_builder *b, pn_value *x, pn_value *near, int order,
                              int quarter_turns) {
    pn_value *height = pn_times(b, pn_rsqrt(b, x), M_2_SQRTPI / 2);
    return pn_select(b, pn_is_below(b, x, 4), near,
                     pn_mul(b, wave(b, x, order, quarter_turns), height));
}

static pn_value *with_parity(pn_builder *b, pn_value *x, pn_value *y, int order) {
    return order ? pn_odd(b, x, y) : y;
}

static pn_value *bessel_j(pn_builder *b, pn_value *x, int order) {
    pn_value *size = pn_abs(b, x), *near = power_series(b, size, order, -1, 4, false);
    return with_parity(b, x, near_or_wave(b, size, near, order, order), order);
}

static pn_value *bessel_y(pn_builder *b, pn_value *x, int order) {
    pn_value *near = pn_times(b, singular_series(b, x, order, -1, 4), M_2_PI);
    return near_or_wave(b, x, near, order, order + 1);
}

// Modified

static pn_value *modified_i(pn_builder *b, pn_value *x, int order, bool is_scaled) {
    static const table growing[] = {TABLE(growing_0), TABLE(growing_1)};
    pn_value *size = pn_abs(b, x), *near = power_series(b, size, order, 1, 8, false);
    pn_value *far = pn_div(b, fitted(b, growing[order], 16, size), pn_sqrt(b, size));
    if (is_scaled)
        near = pn_mul(b, near, pn_exp(b, pn_neg(b, size)));
    else
        far = pn_mul(b, far, pn_exp(b, size));
    return with_parity(b, x, pn_select(b, pn_is_below(b, size, 8), near, far), order);
}

static const table decaying[] = {TABLE(decaying_0), TABLE(decaying_1), TABLE(decaying_third)};

static pn_value *modified_k(pn_builder *b, pn_value *x, int order, bool is_scaled) {
    pn_value *near = pn_times(b, singular_series(b, x, order, 1, 2), order ? 1 : -1);
    pn_value *far = pn_div(b, fitted(b, decaying[order], 4, x), pn_sqrt(b, x));
    if (is_scaled)
        near = pn_mul(b, near, pn_exp(b, x));
    else
        far = pn_mul(b, far, pn_exp(b, pn_neg(b, x)));
    return pn_select(b, pn_is_below(b, x, 2), near, far);
}

#define FORMULA(name, function, ...)                                                               \
    static pn_value *name(pn_builder *b, pn_value *const *x, const pn_arg *args) {                 \
        return function(b, x[0], __VA_ARGS__);                                                     \
    }
FORMULA(first_0, bessel_j, 0)
FORMULA(first_1, bessel_j, 1)
FORMULA(second_0, bessel_y, 0)
FORMULA(second_1, bessel_y, 1)
FORMULA(i_0, modified_i, 0, false)
FORMULA(i_1, modified_i, 1, false)
FORMULA(scaled_i_0, modified_i, 0, true)
FORMULA(scaled_i_1, modified_i, 1, true)
FORMULA(k_0, modified_k, 0, false)
FORMULA(k_1, modified_k, 1, false)
FORMULA(scaled_k_0, modified_k, 0, true)
FORMULA(scaled_k_1, modified_k, 1, true)

static pn_value *spherical_j_0(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    pn_value *y = pn_replace(b, pn_div(b, pn_sin(b, x[0]), x[0]), pn_equals(b, x[0], 0), 1);
    return pn_replace(b, y, pn_is_infinite(b, x[0]), 0);
}

// On either side it is a Bessel function of order 1/3 (DLMF 9.6). The CPU gives NaN at infinity.
static pn_value *airy(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    pn_value *size = pn_abs(b, x[0]), *root = pn_sqrt(b, size);
    pn_value *zeta = pn_div(b, pn_mul(b, size, root), pn_literal(b, size, 1.5));
    pn_value *right = pn_mul(b, fitted(b, decaying[THIRD], 4, zeta), pn_exp(b, pn_neg(b, zeta)));
    pn_value *far = pn_select(b, pn_is_above(b, x[0], 0), pn_times(b, right, M_SQRT1_2 / M_PI),
                              pn_times(b, wave(b, zeta, THIRD, 0), 1 / sqrt(2 * M_PI)));
    pn_value *t = pn_times(b, pn_plus(b, x[0], 0.625), 1 / 2.75);
    pn_value *y = pn_select(b, pn_is_below(b, pn_abs(b, t), 1),
                            pn_chebyshev_sum(b, t, PN_LENGTH(airy_middle), airy_middle),
                            pn_mul(b, far, pn_rsqrt(b, root)));
    return pn_replace(b, y, pn_is_infinite(b, x[0]), NAN);
}

const pn_operator pn_bessel_operators[] = {
    PN_SPECIAL("special_bessel_j0", first_0, "x"),
    PN_SPECIAL("special_bessel_j1", first_1, "x"),
    PN_SPECIAL("special_bessel_y0", second_0, "x"),
    PN_SPECIAL("special_bessel_y1", second_1, "x"),
    PN_ELEMENTWISE("i0", i_0, "x", PN_TO_FLOAT),
    PN_ELEMENTWISE("special_i1", i_1, "x", PN_TO_FLOAT),
    PN_ELEMENTWISE("special_i0e", scaled_i_0, "x", PN_TO_FLOAT),
    PN_ELEMENTWISE("special_i1e", scaled_i_1, "x", PN_TO_FLOAT),
    PN_SPECIAL("special_modified_bessel_i0", i_0, "x"),
    PN_SPECIAL("special_modified_bessel_i1", i_1, "x"),
    PN_SPECIAL("special_modified_bessel_k0", k_0, "x"),
    PN_SPECIAL("special_modified_bessel_k1", k_1, "x"),
    PN_SPECIAL("special_scaled_modified_bessel_k0", scaled_k_0, "x"),
    PN_SPECIAL("special_scaled_modified_bessel_k1", scaled_k_1, "x"),
    PN_SPECIAL("special_spherical_bessel_j0", spherical_j_0, "x"),
    PN_SPECIAL("special_airy_ai", airy, "x"),
    {0},
};
