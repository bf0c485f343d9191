// Sums, products, quotients and powers. Integers wrap, and dividing one by zero is an error.
#include <stdio.h>

#include "ir/compounds/compound.h"
#include "ir/formulas.h"
#include "ops/forms/elementwise.h"
#include "ops/forms/promotion.h"

// On bools, PyTorch's sum is "or" and its product is "and".
static pn_value *sum(pn_builder *b, pn_value *x, pn_value *y) {
    return x->dtype == PN_BOOL ? pn_or(b, x, y) : pn_add(b, x, y);
}
static pn_value *product(pn_builder *b, pn_value *x, pn_value *y) {
    return x->dtype == PN_BOOL ? pn_and(b, x, y) : pn_mul(b, x, y);
}

// x[i] times a parameter, which is nearly always 1.
static pn_value *scaled(pn_builder *b, pn_value *const *x, const pn_arg *args, int i, int factor) {
    return !x[factor] || pn_is_number(&args[factor], 1) ? x[i] : product(b, x[factor], x[i]);
}

static pn_value *add(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    return sum(b, x[0], scaled(b, x, args, 1, 2));
}

static pn_value *add_relu(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    pn_dtype dtype = pn_dtype_of(&args[0]);
    if (pn_is_half(dtype) || dtype == PN_U8) return pn_refuse(b, "the dtype is not taken");
    pn_value *y = pn_rounded(b, add(b, x, args), dtype);
    return pn_is_float(dtype) ? pn_clamp(b, y, 0, pn_largest_real(dtype))
                              : pn_max(b, y, pn_literal(b, y, 0));
}

static pn_value *sub(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    if (pn_dtype_of(&args[0]) == PN_BOOL || pn_dtype_of(&args[1]) == PN_BOOL)
        return pn_refuse(b, "bools cannot be subtracted");
    return pn_sub(b, x[0], scaled(b, x, args, 1, 2));
}

// The operands trade places altogether, so the second has the first say in the layout.
static void reversed_sub(pn_call *c) {
    pn_arg first = c->args[0];
    c->args[0] = c->args[1];
    c->args[1] = first;
    pn_apply_formula(c, sub, "xxp", PN_NUMBERS);
}

static pn_value *mul(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    return product(b, x[0], x[1]);
}

static pn_value *addcmul(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    return pn_add(b, x[0], pn_mul(b, scaled(b, x, args, 1, 3), x[2]));
}

static pn_value *addcdiv(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    if (!pn_is_float(pn_dtype_of(&args[1])) && !pn_is_float(pn_dtype_of(&args[2])))
        return pn_refuse(b, "addcdiv does not divide integers");
    return pn_add(b, x[0], pn_div(b, scaled(b, x, args, 1, 3), x[2]));
}

// Starts from the nearer end, so that weights of 0 and 1 are exact.
static pn_value *lerp(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    pn_dtype dtype = pn_dtype_of(&args[0]);
    bool is_uniform = args[2].kind != PN_ARG_TENSOR || args[2].tensor.rank == 0;
    if (!pn_is_float(dtype) || pn_dtype_of(&args[1]) != dtype ||
        (!is_uniform && pn_dtype_of(&args[2]) != dtype))
        return pn_refuse(b, "lerp takes one floating dtype");
    pn_value *span = pn_sub(b, x[1], x[0]);
    if (args[2].kind == PN_ARG_NUMBER && fabs(pn_number_real(args[2].number)) < 0.5)
        return pn_add(b, x[0], pn_mul(b, x[2], span));
    pn_value *is_near_start = pn_is_below(b, pn_abs(b, x[2]), 0.5);
    pn_value *weight = pn_select(b, is_near_start, x[2], pn_plus(b, x[2], -1));
    return pn_add(b, pn_select(b, is_near_start, x[0], x[1]), pn_mul(b, weight, span));
}

// Division

static pn_value *reciprocal(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    return pn_reciprocal(b, x[0]);
}

// x[1], which among integers must not be zero.
static pn_value *divisor(pn_builder *b, pn_value *const *x, const char *operator_name) {
    if (pn_is_float(x[1]->dtype) || x[0]->count == 0) return x[1];
    if (x[1]->primitive == PN_SCALAR)
        return x[1]->argument ? x[1] : pn_refuse(b, "the divisor is zero");
    pn_check check = {.status = PN_FAILED};
    (void)snprintf(check.before, sizeof check.before, "ZeroDivisionError: %s by ", operator_name);
    return pn_checked(b, x[1], pn_convert(b, x[1], PN_BOOL), &check);
}

// Where truncating has rounded a quotient up, its remainder and the divisor differ in sign.
static pn_value *was_rounded_up(pn_builder *b, pn_value *rest, pn_value *y) {
    return pn_select(b, pn_is_below(b, y, 0), pn_is_above(b, rest, 0), pn_is_below(b, rest, 0));
}

static pn_value *truncated_remainder(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    return pn_rem(b, x[0], divisor(b, x, "fmod"));
}

static pn_value *floored_remainder(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    pn_value *y = divisor(b, x, "remainder"), *rest = pn_rem(b, x[0], y);
    return pn_select(b, was_rounded_up(b, rest, y), pn_add(b, rest, y), rest);
}

// Dividing by a tensor of halves, the CPU rounds every step, and a whole quotient shows it. So the
// formulas below get such operands as they are, and round to their dtype.
static void apply_whole_quotient(pn_call *c, pn_formula *formula) {
    const pn_tensor *y = &c->args[1].tensor;
    bool is_stepwise = c->args[1].kind == PN_ARG_TENSOR && pn_product(y->sizes, y->rank) > 1 &&
                       pn_is_half(pn_result_type(c, 1 << 0 | 1 << 1));
    pn_apply_formula(c, formula, "xx",
                     PN_NUMBERS | (is_stepwise ? PN_NO_WIDENING : PN_EXACT_NUMBERS));
}

static pn_value *truncated_quotient(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    pn_value *quotient = pn_div(b, pn_widen(b, x[0]), pn_widen(b, divisor(b, x, "div")));
    return pn_is_float(quotient->dtype) ? pn_trunc(b, pn_rounded(b, quotient, x[0]->dtype))
                                        : quotient;
}

// Python's //, which goes by the exact remainder: 1 // 0.1 is 9, though 1 / 0.1 rounds to 10.
static pn_value *floored_quotient(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    pn_value *dividend = pn_widen(b, x[0]), *y = pn_widen(b, divisor(b, x, "floor_divide"));
    pn_value *quotient = pn_div(b, dividend, y), *rest = pn_rem(b, dividend, y);
    pn_value *excess = pn_convert(b, was_rounded_up(b, rest, y), y->dtype);
    if (!pn_is_float(y->dtype)) return pn_sub(b, quotient, excess);
    pn_value *multiple = pn_rounded(b, pn_sub(b, dividend, rest), x[0]->dtype);
    pn_value *nearly = pn_rounded(b, pn_div(b, multiple, y), x[0]->dtype);
    nearly = pn_rounded(b, pn_sub(b, nearly, excess), x[0]->dtype);
    pn_value *whole = pn_floor(b, nearly);
    whole =
        pn_select(b, pn_is_above(b, pn_sub(b, nearly, whole), 0.5), pn_plus(b, whole, 1), whole);
    pn_value *signed_zero = pn_times(b, quotient, 0);
    whole = pn_select(b, pn_equals(b, nearly, 0), signed_zero, whole);
    return pn_select(b, pn_equals(b, y, 0), quotient, whole);
}

static pn_value *true_quotient(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    return pn_div(b, x[0], x[1]);
}

static void floor_divide(pn_call *c) { apply_whole_quotient(c, floored_quotient); }

static void divide_with_mode(pn_call *c) {
    if (!pn_is_given(c, 2))
        pn_apply_formula(c, true_quotient, "xx", PN_TO_FLOAT | PN_EXACT_NUMBERS);
    else if (pn_is_string(&c->args[2], "trunc"))
        apply_whole_quotient(c, truncated_quotient);
    else if (pn_is_string(&c->args[2], "floor"))
        floor_divide(c);
    else
        pn_refuse(c->b, "no such rounding mode");
}

static pn_value *divisor_by_kernel(pn_builder *b, pn_value *const *pair) {
    const pn_value *shape = pair[pair[0]->rank == 0];
    pn_value *wide[2];
    for (int i = 0; i < 2; i++)
        wide[i] = pn_broadcast(b, pn_convert(b, pair[i], PN_I64), shape->rank, shape->sizes);
    pn_value *y =
        pn_record(b, &(pn_value){PN_GCD, .dtype = PN_I64, .rank = shape->rank,
                                 .sizes = shape->sizes, .operands = wide, .operand_count = 2});
    return pn_convert(b, y, pair[0]->dtype);
}

// Euclid's algorithm, for as many steps as the slowest pair takes: neighbouring Fibonacci numbers,
// of which there are 1.44 to a bit. Dividing by zero gives zero, so a finished pair stays as it is.
static pn_value *greatest_divisor(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    pn_value *pair[2];
    for (int i = 0; i < 2; i++)
        pair[i] = pn_rounded(b, pn_abs(b, pn_widen(b, x[i])), x[i]->dtype);
    if (pn_has_kernel(b, PN_GCD, PN_I64)) return divisor_by_kernel(b, pair);
    for (int step = 0; step <= 12 * pn_dtype_size(x[0]->dtype); step++) {
        pn_value *by = pair[step % 2], **rest = &pair[1 - step % 2];
        *rest = pn_sub(b, *rest, pn_mul(b, pn_div(b, *rest, by), by));
    }
    return pn_add(b, pair[0], pair[1]);
}

static pn_value *least_multiple(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    pn_value *factor = pn_div(b, pn_widen(b, x[0]), greatest_divisor(b, x, args));
    return pn_abs(b, pn_mul(b, factor, pn_widen(b, x[1])));
}

// Powers

static pn_value *repeated_product(pn_builder *b, pn_value *base, int64_t count) {
    if (count <= 1) return count == 1 ? base : pn_literal(b, base, 1);
    pn_value *even = pn_square(b, repeated_product(b, base, count / 2));
    return count % 2 ? pn_mul(b, even, base) : even;
}

// Squares once for each bit that the exponent's own dtype has.
static pn_value *integer_power(pn_builder *b, pn_value *base, pn_value *exponent, int bits) {
    pn_value *result = pn_literal(b, base, 1), *squared = base;
    for (int bit = 0; bit < bits; bit++, squared = pn_square(b, squared)) {
        pn_value *is_set = pn_and(b, exponent, pn_literal(b, exponent, ldexp(1, bit)));
        result = pn_select(b, pn_convert(b, is_set, PN_BOOL), pn_mul(b, result, squared), result);
    }
    pn_value *is_fraction =
        pn_and(b, pn_is_below(b, exponent, 0), pn_not(b, pn_equals(b, pn_abs(b, base), 1)));
    return pn_replace(b, result, is_fraction, 0);
}

static pn_value *power(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    const pn_arg *exponent = &args[1];
    if (!pn_is_float(x[0]->dtype)) {
        pn_dtype own = pn_dtype_of(exponent);
        if (exponent->kind != PN_ARG_NUMBER)
            return integer_power(b, x[0], x[1], 8 * (int)pn_dtype_size(own) - !pn_is_unsigned(own));
        if (exponent->number.integer < 0) return pn_refuse(b, "an integer to a negative power");
        return repeated_product(b, x[0], exponent->number.integer);
    }
    for (int count = 0; count <= 4; count++)
        if (pn_is_number(exponent, count)) return repeated_product(b, x[0], count);
    if (pn_is_number(exponent, -1)) return pn_reciprocal(b, x[0]);
    if (pn_is_number(exponent, -2)) return pn_reciprocal(b, pn_square(b, x[0]));
    if (pn_is_number(exponent, 0.5)) return pn_sqrt(b, x[0]);
    if (pn_is_number(exponent, -0.5)) return pn_rsqrt(b, x[0]);
    return pn_pow(b, x[0], x[1]);
}

// These _foreach_ forms take one tensor for the whole list, and it must have no dimensions.
static void with_shared_scalar(pn_call *c) {
    if (c->args[1].kind == PN_ARG_TENSOR && c->args[1].tensor.rank > 0)
        pn_refuse(c->b, "the shared operand has dimensions");
    pn_lower_elementwise(c);
}

const pn_operator pn_arithmetic_operators[] = {
    PN_ELEMENTWISE("add.Tensor add.Scalar", add, "xxp", PN_ANY),
    PN_ELEMENTWISE("_add_relu.Tensor _add_relu.Scalar", add_relu, "xxp",
                   PN_NUMBERS | PN_SAME_DTYPE),
    PN_ELEMENTWISE("sub.Tensor sub.Scalar", sub, "xxp", PN_NUMBERS),
    {"rsub.Tensor rsub.Scalar", reversed_sub},
    PN_ELEMENTWISE("mul.Tensor mul.Scalar", mul, "xx",
                   PN_ANY | PN_WIDE_UNSIGNED | PN_EXACT_NUMBERS),
    PN_PRIMITIVE("neg", PN_NEG, "x", PN_NUMBERS | PN_SAME_DTYPE),
    PN_PRIMITIVE("abs", PN_ABS, "x", PN_NUMBERS | PN_SAME_DTYPE),
    PN_ELEMENTWISE("addcmul", addcmul, "xxxn", PN_NUMBERS),
    PN_ELEMENTWISE("addcdiv", addcdiv, "xxxn", PN_FLOATS),
    PN_ELEMENTWISE("lerp.Scalar lerp.Tensor", lerp, "xxx", PN_FLOATS | PN_EXACT_NUMBERS),

    PN_ELEMENTWISE("div.Tensor div.Scalar", true_quotient, "xx", PN_TO_FLOAT | PN_EXACT_NUMBERS),
    {"div.Tensor_mode div.Scalar_mode", divide_with_mode},
    PN_ELEMENTWISE("reciprocal", reciprocal, "x", PN_TO_FLOAT),
    {"floor_divide floor_divide.Scalar", floor_divide},
    PN_ELEMENTWISE("remainder.Tensor remainder.Scalar remainder.Scalar_Tensor", floored_remainder,
                   "xx", PN_NUMBERS),
    PN_ELEMENTWISE("fmod.Tensor fmod.Scalar", truncated_remainder, "xx", PN_NUMBERS),
    PN_ELEMENTWISE("gcd", greatest_divisor, "xx", PN_INTEGERS | PN_NO_WIDENING),
    PN_ELEMENTWISE("lcm", least_multiple, "xx", PN_INTEGERS | PN_NO_WIDENING),

    PN_ELEMENTWISE("pow.Tensor_Tensor pow.Tensor_Scalar", power, "xx", PN_NUMBERS | PN_NO_OVERFLOW),
    PN_ELEMENTWISE("pow.Scalar _foreach_pow.ScalarAndTensor", power, "xx",
                   PN_NUMBERS | PN_ROW_MAJOR),

    {"_foreach_add.Tensor _foreach_add_.Tensor", with_shared_scalar, PN_ANY, add, "xxp"},
    {"_foreach_mul.Tensor _foreach_mul_.Tensor", with_shared_scalar, PN_ANY | PN_EXACT_NUMBERS, mul,
     "xx"},
    {"_foreach_div.Tensor _foreach_div_.Tensor", with_shared_scalar, PN_TO_FLOAT | PN_EXACT_NUMBERS,
     true_quotient, "xx"},
    {0},
};
