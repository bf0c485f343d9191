// Arithmetic.
#include "ops/elementwise.h"

// On bools, PyTorch's sum is "or" and its product is "and".
static pn_value *plus(pn_builder *b, pn_value *x, pn_value *y) {
    return x->dtype == PN_BOOL ? pn_or(b, x, y) : pn_add(b, x, y);
}
static pn_value *times(pn_builder *b, pn_value *x, pn_value *y) {
    return x->dtype == PN_BOOL ? pn_and(b, x, y) : pn_mul(b, x, y);
}

// x[i] times the parameter after it, which is nearly always 1.
static pn_value *scaled(pn_builder *b, pn_value *const *x, const pn_arg *args, int i, int factor) {
    return !x[factor] || pn_is_number(&args[factor], 1) ? x[i] : times(b, x[factor], x[i]);
}

static pn_value *add(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    return plus(b, x[0], scaled(b, x, args, 1, 2));
}

static pn_value *mul(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    return times(b, x[0], x[1]);
}

const pn_operator pn_arithmetic_operators[] = {
    PN_ELEMENTWISE("add.Tensor add.Scalar", add, "xxp", PN_ANY),
    PN_ELEMENTWISE("mul.Tensor mul.Scalar", mul, "xx", PN_ANY | PN_EXACT_NUMBERS),
    PN_PRIMITIVE("neg", PN_NEG, "x", PN_NUMBERS),
    {0},
};
