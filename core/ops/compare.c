// Comparing, logic on bools and on bits, and choosing between values.
#include "ops/elementwise.h"
#include "ops/formulas.h"

static pn_value *greater(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    return pn_gt(b, x[0], x[1]);
}

static pn_value *greater_or_equal(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    return pn_ge(b, x[0], x[1]);
}

static pn_value *is_nan(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    return pn_is_nan(b, x[0]);
}

// Logic

static pn_value *truth(pn_builder *b, pn_value *x) { return pn_convert(b, x, PN_BOOL); }

static pn_value *logical_not(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    return pn_not(b, truth(b, x[0]));
}

static pn_value *logical_and(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    return pn_and(b, truth(b, x[0]), truth(b, x[1]));
}

static pn_value *logical_or(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    return pn_or(b, truth(b, x[0]), truth(b, x[1]));
}

static pn_value *logical_xor(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    return pn_xor(b, truth(b, x[0]), truth(b, x[1]));
}

// Choosing

static pn_value *clamp(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    if (!x[1] && !x[2]) return pn_refuse(b, "clamp needs a bound");
    pn_value *raised = x[1] ? pn_max(b, x[0], x[1]) : x[0];
    return x[2] ? pn_min(b, raised, x[2]) : raised;
}

// Unlike other elementwise operators, it gives a contiguous tensor.
static void masked_fill(pn_call *c) {
    pn_value *x = pn_tensor_at(c, 0), *filler = pn_filler_at(c, 2, x->dtype);
    if (filler->rank != 0) pn_refuse(c->b, "the filler has dimensions");
    pn_return(c, pn_select(c->b, pn_tensor_at(c, 1), filler, x));
}

enum {
    TEST = PN_ANY | PN_GIVES_BOOL,
    BITS = PN_BOOLS | PN_INTEGERS,
    BOUNDED_BY_NUMBERS = PN_NUMBERS | PN_NO_OVERFLOW | PN_NO_CASTING,
};

const pn_operator pn_compare_operators[] = {
    PN_PRIMITIVE("eq.Tensor eq.Scalar", PN_EQ, "xx", TEST | PN_WIDE_UNSIGNED),
    PN_PRIMITIVE("ne.Tensor ne.Scalar", PN_NE, "xx", TEST | PN_WIDE_UNSIGNED),
    PN_PRIMITIVE("lt.Tensor lt.Scalar", PN_LT, "xx", TEST),
    PN_PRIMITIVE("le.Tensor le.Scalar", PN_LE, "xx", TEST),
    PN_ELEMENTWISE("gt.Tensor gt.Scalar", greater, "xx", TEST),
    PN_ELEMENTWISE("ge.Tensor ge.Scalar", greater_or_equal, "xx", TEST),
    PN_ELEMENTWISE("isnan", is_nan, "x", TEST | PN_WIDE_UNSIGNED),

    PN_ELEMENTWISE("logical_not", logical_not, "x", TEST),
    PN_ELEMENTWISE("logical_and", logical_and, "xx", TEST),
    PN_ELEMENTWISE("logical_or", logical_or, "xx", TEST),
    PN_ELEMENTWISE("logical_xor", logical_xor, "xx", TEST),
    PN_PRIMITIVE("bitwise_not", PN_NOT, "x", BITS | PN_SAME_DTYPE),
    PN_PRIMITIVE("bitwise_and.Tensor bitwise_and.Scalar bitwise_and.Scalar_Tensor", PN_AND, "xx",
                 BITS | PN_WIDE_UNSIGNED),
    PN_PRIMITIVE("bitwise_or.Tensor bitwise_or.Scalar bitwise_or.Scalar_Tensor", PN_OR, "xx",
                 BITS | PN_WIDE_UNSIGNED),
    PN_PRIMITIVE("bitwise_xor.Tensor bitwise_xor.Scalar bitwise_xor.Scalar_Tensor", PN_XOR, "xx",
                 BITS | PN_WIDE_UNSIGNED),

    PN_PRIMITIVE("where.self", PN_SELECT, "mxx",
                 PN_ANY | PN_WIDE_UNSIGNED | PN_NO_WIDENING | PN_NO_CASTING),
    {"masked_fill.Scalar masked_fill.Tensor", masked_fill},
    PN_ELEMENTWISE("clamp", clamp, "xxx", BOUNDED_BY_NUMBERS),
    PN_ELEMENTWISE("clamp.Tensor", clamp, "xxx", PN_NUMBERS),
    PN_PRIMITIVE("clamp_min", PN_MAX, "xx", BOUNDED_BY_NUMBERS),
    PN_PRIMITIVE("clamp_max", PN_MIN, "xx", BOUNDED_BY_NUMBERS),
    PN_PRIMITIVE("maximum clamp_min.Tensor", PN_MAX, "xx", PN_ANY | PN_NO_OVERFLOW),
    PN_PRIMITIVE("minimum clamp_max.Tensor", PN_MIN, "xx", PN_ANY | PN_NO_OVERFLOW),
    {0},
};
