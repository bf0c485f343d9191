// Polynomials, in powers and in Chebyshev's basis, and two remainders of Taylor series.
#include "ops/special/series.h"

pn_value *pn_polynomial(pn_builder *b, pn_value *x, int count, const double *coefficients) {
    pn_value *y = pn_literal(b, x, coefficients[count - 1]);
    for (int k = count - 2; k >= 0; k--)
        y = pn_plus(b, pn_mul(b, y, x), coefficients[k]);
    return y;
}

// Clenshaw's recurrence.
pn_value *pn_chebyshev_sum(pn_builder *b, pn_value *x, int count, const double *coefficients) {
    double negligible = 0x1p-26 * fmax(fabs(coefficients[0]), fabs(coefficients[1]));
    while (x->dtype == PN_F32 && fabs(coefficients[count - 1]) < negligible)
        count--;
    pn_value *twice = pn_add(b, x, x);
    pn_value *y = pn_literal(b, x, coefficients[count - 1]), *before = pn_literal(b, x, 0);
    for (int k = count - 2; k >= 0; k--) {
        pn_value *step = pn_sub(b, pn_mul(b, k ? twice : x, y), before);
        before = y;
        y = pn_plus(b, step, coefficients[k]);
    }
    return y;
}

// log(1 + x) is 2 atanh(s) for s = x / (2 + x), and x - 2s is xs.
pn_value *pn_log1p_shortfall(pn_builder *b, pn_value *x) {
    double coefficients[9];
    for (int k = 0; k < PN_LENGTH(coefficients); k++)
        coefficients[k] = 2.0 / (2 * k + 3);
    pn_value *s = pn_div(b, x, pn_plus(b, x, 2)), *square = pn_square(b, s);
    pn_value *rest = pn_mul(b, square, pn_polynomial(b, square, pn_terms(x, 4, 9), coefficients));
    return pn_select(b, pn_is_below(b, pn_abs(b, x), 0.25), pn_mul(b, s, pn_sub(b, x, rest)),
                     pn_sub(b, x, pn_log1p(b, x)));
}

pn_value *pn_expm1_excess(pn_builder *b, pn_value *x) {
    double coefficients[9] = {0.5};
    for (int k = 1; k < PN_LENGTH(coefficients); k++)
        coefficients[k] = coefficients[k - 1] / (k + 2);
    pn_value *near = pn_polynomial(b, x, pn_terms(x, 5, 9), coefficients);
    return pn_select(b, pn_is_below(b, pn_abs(b, x), 0.1), pn_mul(b, pn_square(b, x), near),
                     pn_sub(b, pn_expm1(b, x), x));
}
