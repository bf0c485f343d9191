// The logarithm of the gamma function, its derivatives, and Hurwitz's zeta function. Each is an
// asymptotic series in Bernoulli's numbers. A small argument is moved up by a fixed number of steps
// of a recurrence, and a negative one is reflected.
#include "ops/special/gamma.h"

#include "ops/special/special.h"

// B(2), B(4), and so on.
static const double bernoulli[] = {1.0 / 6,  -1.0 / 30,     1.0 / 42, -1.0 / 30,
                                   5.0 / 66, -691.0 / 2730, 7.0 / 6,  -3617.0 / 510};

static int term_count(const pn_value *x) { return pn_terms(x, 4, PN_LENGTH(bernoulli)); }
static int step_count(const pn_value *x) { return pn_terms(x, 5, 10); }

// pi x, less whole half turns, which are taken out exactly.
static pn_value *reduced_angle(pn_builder *b, pn_value *x) {
    return pn_times(b, pn_sub(b, x, pn_round(b, x)), M_PI);
}

static pn_value *is_whole(pn_builder *b, pn_value *x) { return pn_eq(b, x, pn_floor(b, x)); }

pn_value *pn_stirling_error(pn_builder *b, pn_value *x) {
    double coefficients[PN_LENGTH(bernoulli)];
    for (int k = 0; k < PN_LENGTH(bernoulli); k++)
        coefficients[k] = bernoulli[k] / ((2 * k + 2) * (2 * k + 1));
    pn_value *inverse = pn_reciprocal(b, x);
    return pn_mul(b, inverse, pn_polynomial(b, pn_square(b, inverse), term_count(x), coefficients));
}

pn_value *pn_log_factorial(pn_builder *b, pn_value *x) {
    // lgamma(1 + x) / (x (x - 1)), against log(1 + x) from 0 to log(8).
    static const double smooth[] = {
        0.3735778426229423,     -0.1868645411295904,    0.01654383893266688,
        -0.0002498629663176388, -2.397223761257981e-05, -3.506936939082491e-06,
        1.4826929334299974e-07, 9.573529102022164e-08,  -9.174806566351465e-09,
        -9.410843232862095e-10, 2.449607437309348e-10,  -9.586810325413717e-12,
        -3.518139378050534e-12, 6.350859397198787e-13,  -1.6273660841252477e-15,
        -1.476073980825925e-14, 1.8231601245155067e-15, 1.5662656939806234e-16,
        -6.405151313716856e-17};
    pn_value *t = pn_plus(b, pn_times(b, pn_log1p(b, x), 2 / log(8)), -1);
    pn_value *zeros = pn_replace(b, pn_mul(b, x, pn_plus(b, x, -1)), pn_equals(b, x, 0), 0);
    pn_value *near = pn_mul(b, zeros, pn_chebyshev_sum(b, t, PN_LENGTH(smooth), smooth));
    pn_value *far = pn_add(b, pn_mul(b, pn_plus(b, x, 0.5), pn_plus(b, pn_log(b, x), -1)),
                           pn_plus(b, pn_stirling_error(b, x), (1 + log(2 * M_PI)) / 2));
    return pn_select(b, pn_is_below(b, x, PN_STIRLING_START), near, far);
}

static pn_value *log_gamma(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    pn_value *size = pn_abs(b, x[0]), *is_negative = pn_is_below(b, x[0], 0);
    pn_value *is_low = pn_is_below(b, x[0], 1);
    pn_value *y = pn_log_factorial(b, pn_select(b, is_low, size, pn_plus(b, size, -1)));
    pn_value *sine = pn_times(b, pn_abs(b, pn_sin(b, reduced_angle(b, x[0]))), 1 / M_PI);
    pn_value *low = pn_sub(b, pn_select(b, is_negative, pn_neg(b, y), y),
                           pn_log(b, pn_select(b, is_negative, sine, size)));
    pn_value *is_endless = pn_and(b, pn_or(b, is_low, pn_is_infinite(b, x[0])), is_whole(b, x[0]));
    return pn_replace(b, pn_select(b, is_low, low, y), is_endless, INFINITY);
}

// A sum of lgamma(x - i / 2), along a new first axis. Each step rounds as it does on the CPU.
static pn_value *multivariate(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    int64_t sizes[PN_MAX_RANK + 1] = {args[1].number.integer};
    if (sizes[0] < 1 || pn_dtype_of(&args[0]) == PN_BOOL) return pn_refuse(b, "no such function");
    for (int axis = 1; axis <= x[0]->rank; axis++)
        sizes[axis] = 1;
    pn_dtype dtype = x[0]->dtype;
    pn_value *z = pn_widen(b, x[0]);
    pn_value *i = pn_reshape(b, pn_convert(b, pn_iota(b, sizes[0]), z->dtype), z->rank + 1, sizes);
    z = pn_rounded(b, pn_sub(b, z, pn_times(b, i, 0.5)), dtype);
    pn_value *terms = pn_rounded(b, log_gamma(b, &z, args), dtype);
    pn_value *sum = pn_reshape(b, pn_reduce(b, PN_FOLD_SUM, terms, 1), x[0]->rank, x[0]->sizes);
    double p = (double)sizes[0];
    return pn_add(b, pn_rounded(b, sum, dtype),
                  pn_widen(b, pn_scalar(b, dtype, pn_real(p * (p - 1) * log(M_PI) / 4))));
}

// log(x + step_count) - digamma(x).
static pn_value *digamma_rest(pn_builder *b, pn_value *x) {
    double coefficients[PN_LENGTH(bernoulli)];
    for (int k = 0; k < PN_LENGTH(bernoulli); k++)
        coefficients[k] = bernoulli[k] / (2 * k + 2);
    pn_value *inverse = pn_reciprocal(b, pn_plus(b, x, step_count(x)));
    pn_value *series = pn_polynomial(b, pn_square(b, inverse), term_count(x), coefficients);
    pn_value *y = pn_mul(b, inverse, pn_plus(b, pn_mul(b, inverse, series), 0.5));
    for (int i = step_count(x) - 1; i >= 0; i--)
        y = pn_add(b, y, pn_reciprocal(b, i ? pn_plus(b, x, i) : x));
    return y;
}

pn_value *pn_digamma_shortfall(pn_builder *b, pn_value *x) {
    return pn_sub(b, digamma_rest(b, x), pn_log1p(b, pn_constant_over(b, step_count(x), x)));
}

static pn_value *digamma(pn_builder *b, pn_value *x) {
    pn_value *is_negative = pn_is_below(b, x, 0), *angle = reduced_angle(b, x);
    pn_value *z = pn_select(b, is_negative, pn_one_minus(b, x), x);
    pn_value *y = pn_sub(b, pn_log(b, pn_plus(b, z, step_count(z))), digamma_rest(b, z));
    pn_value *reflected = pn_sub(b, y, pn_constant_over(b, M_PI, pn_tan(b, angle)));
    return pn_select(b, is_negative, pn_replace(b, reflected, is_whole(b, x), NAN), y);
}

// The CPU rounds pi x before it takes the sine, so its poles below zero are large and finite.
static pn_value *trigamma(pn_builder *b, pn_value *x) {
    pn_value *is_negative = pn_is_below(b, x, 0);
    pn_value *z = pn_select(b, is_negative, pn_one_minus(b, x), x);
    pn_value *inverse = pn_reciprocal(b, pn_plus(b, z, step_count(z)));
    pn_value *series = pn_polynomial(b, pn_square(b, inverse), term_count(z), bernoulli);
    pn_value *y = pn_mul(b, inverse, pn_plus(b, pn_mul(b, inverse, series), 0.5));
    y = pn_mul(b, inverse, pn_plus(b, y, 1));
    for (int i = step_count(z) - 1; i >= 0; i--)
        y = pn_add(b, y, pn_reciprocal(b, pn_square(b, pn_plus(b, z, i))));
    pn_value *pole = pn_square(b, pn_constant_over(b, M_PI, pn_sin(b, pn_times(b, x, M_PI))));
    return pn_select(b, is_negative, pn_sub(b, pole, y), y);
}

// For q > 0: some terms as they are, and the rest by the formula of Euler and Maclaurin.
static pn_value *zeta_sum(pn_builder *b, pn_value *s, pn_value *q) {
    pn_value *edge = pn_plus(b, q, step_count(q)), *inverse = pn_reciprocal(b, edge);
    pn_value *square = pn_square(b, inverse), *series = NULL;
    for (int k = term_count(q); k > 0; k--) {
        pn_value *term = pn_literal(b, q, bernoulli[k - 1] / tgamma(2 * k + 1));
        if (series) {
            pn_value *rise = pn_mul(b, pn_plus(b, s, 2 * k - 1), pn_plus(b, s, 2 * k));
            term = pn_add(b, term, pn_mul(b, series, pn_mul(b, rise, square)));
        }
        series = term;
    }
    pn_value *tail = pn_mul(b, inverse, pn_plus(b, pn_mul(b, pn_mul(b, s, inverse), series), 0.5));
    tail = pn_add(b, tail, pn_reciprocal(b, pn_plus(b, s, -1)));
    pn_value *lead = pn_pow(b, edge, pn_one_minus(b, s)), *exponent = pn_neg(b, s);
    pn_value *y = pn_replace(b, pn_mul(b, lead, tail), pn_equals(b, lead, 0), 0);
    for (int i = step_count(q) - 1; i >= 0; i--)
        y = pn_add(b, y, pn_pow(b, pn_plus(b, q, i), exponent));
    return y;
}

// Below zero s must be whole, and the terms up to zero are a difference of two sums.
static pn_value *zeta(pn_builder *b, pn_value *s, pn_value *q) {
    pn_value *is_low = pn_le(b, q, pn_literal(b, q, 0));
    pn_value *y = zeta_sum(b, s, pn_select(b, is_low, pn_sub(b, q, pn_floor(b, q)), q));
    pn_value *below =
        pn_sub(b, zeta_sum(b, s, pn_sub(b, pn_ceil(b, q), q)), zeta_sum(b, s, pn_one_minus(b, q)));
    below = pn_mul(b, below, pn_pow(b, pn_literal(b, s, -1), s));
    y = pn_select(b, is_low, pn_replace(b, pn_add(b, y, below), is_whole(b, q), INFINITY), y);
    // As on the CPU, no limit is taken where every term vanishes.
    pn_value *is_endless = pn_and(b, pn_is_infinite(b, pn_max(b, s, q)), pn_is_above(b, q, 1));
    y = pn_replace(b, y, pn_or(b, is_endless, pn_is_below(b, s, 1)), NAN);
    return pn_replace(b, y, pn_equals(b, s, 1), INFINITY);
}

static pn_value *hurwitz_zeta(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    return zeta(b, x[0], x[1]);
}

static pn_value *psi(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    return digamma(b, x[0]);
}

static pn_value *polygamma(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    int64_t order = args[0].number.integer;
    if (order < 0) return pn_refuse(b, "the order is negative");
    if (order <= 1) return (order ? trigamma : digamma)(b, x[1]);
    double s = (double)order + 1, factor = order % 2 ? tgamma(s) : -tgamma(s);
    return pn_mul(b, zeta(b, pn_scalar(b, x[1]->dtype, pn_real(s)), x[1]),
                  pn_scalar(b, x[1]->dtype, pn_real(factor)));
}

const pn_operator pn_gamma_operators[] = {
    PN_ELEMENTWISE("lgamma", log_gamma, "x", PN_TO_FLOAT),
    PN_ELEMENTWISE("mvlgamma", multivariate, "x-", PN_TO_FLOAT | PN_NO_WIDENING),
    PN_ELEMENTWISE("digamma", psi, "x", PN_TO_FLOAT),
    PN_ELEMENTWISE("polygamma", polygamma, "-x", PN_TO_FLOAT),
    PN_SPECIAL("special_zeta", hurwitz_zeta, "xx"),
    {0},
};
