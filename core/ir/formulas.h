// Pieces that several families of formulas are made of. They take values of a math dtype, and their
// results belong to the builder.
#ifndef PN_IR_FORMULAS_H
#define PN_IR_FORMULAS_H

#include <math.h>

#include "ir/build.h"

// A constant, for a number that follows from shapes.
static inline pn_value *pn_position(pn_builder *b, int64_t number) {
    return pn_constant(b, PN_I64, pn_integer(number));
}

// 0 to size - 1, followed by `trailing` axes of size 1.
static inline pn_value *pn_coordinates(pn_builder *b, int64_t size, int trailing) {
    int64_t sizes[PN_MAX_RANK + 1] = {size};
    for (int i = 1; i <= trailing; i++)
        sizes[i] = 1;
    return pn_reshape(b, pn_iota(b, size), trailing + 1, sizes);
}

// A dtype that holds every whole number up to `largest`. Floats are the quickest to compare, but a
// rewriter may narrow them, or leave large ones uncomputed.
static inline pn_dtype pn_dtype_for_ranks(const pn_builder *b, int64_t largest) {
    return largest <= 1 << 24 && !b->settings.rewriter ? PN_F32 : PN_I64;
}

static inline pn_value *pn_identity(pn_builder *b, pn_dtype dtype, int64_t rows, int64_t columns) {
    pn_value *row = pn_convert(b, pn_coordinates(b, rows, 1),
                               pn_dtype_for_ranks(b, pn_greatest(rows, columns)));
    return pn_convert(b, pn_eq(b, row, pn_convert(b, pn_iota(b, columns), row->dtype)), dtype);
}

// With a constant of the formula, never a number from the user.
static inline pn_value *pn_plus(pn_builder *b, pn_value *x, double constant) {
    return pn_add(b, x, pn_literal(b, x, constant));
}
static inline pn_value *pn_times(pn_builder *b, pn_value *x, double constant) {
    return pn_mul(b, x, pn_literal(b, x, constant));
}
static inline pn_value *pn_equals(pn_builder *b, pn_value *x, double constant) {
    return pn_eq(b, x, pn_literal(b, x, constant));
}
static inline pn_value *pn_is_below(pn_builder *b, pn_value *x, double constant) {
    return pn_lt(b, x, pn_literal(b, x, constant));
}
static inline pn_value *pn_is_above(pn_builder *b, pn_value *x, double constant) {
    return pn_gt(b, x, pn_literal(b, x, constant));
}
static inline pn_value *pn_clamp(pn_builder *b, pn_value *x, double least, double most) {
    return pn_min(b, pn_max(b, x, pn_literal(b, x, least)), pn_literal(b, x, most));
}
static inline pn_value *pn_masked(pn_builder *b, pn_value *x, int mask) {
    return pn_and(b, x, pn_literal(b, x, mask));
}
static inline pn_value *pn_shifted_right(pn_builder *b, pn_value *x, int count) {
    return pn_shift_right(b, x, pn_literal(b, x, count));
}
// x, but the constant where `condition` holds.
static inline pn_value *pn_replace(pn_builder *b, pn_value *x, pn_value *condition,
                                   double constant) {
    return pn_select(b, condition, pn_literal(b, x, constant), x);
}

static inline pn_value *pn_square(pn_builder *b, pn_value *x) { return pn_mul(b, x, x); }
static inline pn_value *pn_one_minus(pn_builder *b, pn_value *x) {
    return pn_sub(b, pn_literal(b, x, 1), x);
}
static inline pn_value *pn_constant_over(pn_builder *b, double constant, pn_value *x) {
    return pn_div(b, pn_literal(b, x, constant), x);
}
static inline pn_value *pn_reciprocal(pn_builder *b, pn_value *x) {
    return pn_constant_over(b, 1, x);
}
static inline pn_value *pn_tan(pn_builder *b, pn_value *x) {
    return pn_div(b, pn_sin(b, x), pn_cos(b, x));
}

// An odd function of x, given its value at |x|.
static inline pn_value *pn_odd(pn_builder *b, pn_value *x, pn_value *y) {
    return pn_select(b, pn_is_above(b, x, 0), y,
                     pn_select(b, pn_is_below(b, x, 0), pn_neg(b, y), x));
}

static inline pn_value *pn_is_nan(pn_builder *b, pn_value *x) { return pn_ne(b, x, x); }
static inline pn_value *pn_is_infinite(pn_builder *b, pn_value *x) {
    return pn_equals(b, pn_abs(b, x), INFINITY);
}

// x as `dtype` would hold it, in that dtype's math dtype.
static inline pn_value *pn_rounded(pn_builder *b, pn_value *x, pn_dtype dtype) {
    return pn_widen(b, pn_convert(b, x, dtype));
}

// The same bits and shape, in another dtype of the same size.
static inline pn_value *pn_reinterpret(pn_builder *b, pn_value *x, pn_dtype dtype) {
    return pn_reshape(b, pn_bitcast(b, x, dtype), x->rank, x->sizes);
}

// The largest finite number of any floating dtype.
static inline double pn_largest_real(pn_dtype dtype) {
    int64_t word = pn_number_encode(pn_real(INFINITY), dtype) - 1;
    return pn_number_decode(&word, dtype).real;
}

#endif
