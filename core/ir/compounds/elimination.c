// Every step works on whole rows of the whole batch. A row that the data chooses, as a pivot is, is
// picked out by a mask, so nothing is gathered and nothing is read back.
#include "ir/compounds/elimination.h"

#include "base/strides.h"
#include "ir/compounds/compound.h"
#include "ir/formulas.h"

static pn_value *row(pn_builder *b, pn_value *x, int64_t i) {
    return pn_slice(b, x, x->rank - 2, i, 1);
}
static pn_value *column(pn_builder *b, pn_value *x, int64_t i) {
    return pn_slice(b, x, x->rank - 1, i, 1);
}

// Also false once the builder has failed.
static bool is_small(pn_builder *b, const pn_value *a) {
    bool fits = pn_rows(a) <= PN_MOST_ROWS && pn_columns(a) <= PN_MOST_ROWS;
    if (!fits) pn_refuse(b, "a matrix has more than %d rows or columns", PN_MOST_ROWS);
    return fits && b->status == PN_OK;
}

// Whether the target has a kernel for it, and it is too large to be better unrolled.
static bool is_for_kernel(const pn_builder *b, pn_primitive compound, const pn_value *a) {
    return pn_has_kernel(b, compound, a->dtype) &&
           pn_greatest(pn_rows(a), pn_columns(a)) > PN_MOST_ROWS;
}

pn_value *pn_diagonal(pn_builder *b, pn_value *x) {
    if (b->status != PN_OK) return x;
    int64_t sizes[PN_MAX_RANK], strides[PN_MAX_RANK];
    pn_row_major_strides(x->rank, x->sizes, strides);
    for (int axis = 0; axis < x->rank; axis++)
        sizes[axis] = x->sizes[axis];
    sizes[x->rank - 2] = pn_least(pn_rows(x), pn_columns(x));
    sizes[x->rank - 1] = 1;
    strides[x->rank - 2] += 1;
    return pn_read(b, x, 0, x->rank, sizes, strides);
}

pn_value *pn_first_row_where(pn_builder *b, pn_value *holds) {
    if (b->status != PN_OK) return holds;
    pn_value *end = pn_position(b, pn_rows(holds));
    pn_value *rows = pn_select(b, holds, pn_coordinates(b, pn_rows(holds), 1), end);
    pn_value *first = pn_fold_rows(b, PN_FOLD_MIN, rows);
    return pn_replace(b, pn_plus(b, first, 1), pn_ge(b, first, end), 0);
}

// `rows` numbers the rows of x.
static pn_value *exchange(pn_builder *b, pn_value *x, pn_value *rows, int64_t k, pn_value *other) {
    pn_value *is_other = pn_eq(b, rows, other);
    pn_value *other_row =
        pn_fold_rows(b, PN_FOLD_SUM, pn_select(b, is_other, x, pn_literal(b, x, 0)));
    x = pn_select(b, is_other, row(b, x, k), x);
    return pn_select(b, pn_equals(b, rows, (double)k), other_row, x);
}

static pn_value *exchange_in_turn(pn_builder *b, pn_value *exchanges, bool undoes, pn_value *x) {
    if (!is_small(b, exchanges)) return x;
    pn_value *rows = pn_coordinates(b, pn_rows(x), 1);
    for (int64_t i = 0, count = pn_rows(exchanges); i < count; i++) {
        int64_t k = undoes ? count - 1 - i : i;
        x = exchange(b, x, rows, k, row(b, exchanges, k));
    }
    return x;
}

// The first row, from k on, whose element in column k is largest. NaN is larger than any.
static pn_value *pivot_row(pn_builder *b, pn_value *a, pn_value *rows, int64_t k) {
    pn_value *size = pn_abs(b, column(b, a, k));
    size = pn_replace(b, size, pn_is_below(b, rows, (double)k), -1);
    pn_value *is_largest = pn_eq(b, size, pn_fold_rows(b, PN_FOLD_MAX, size));
    is_largest = pn_or(b, is_largest, pn_is_nan(b, size));
    return pn_fold_rows(b, PN_FOLD_MIN,
                        pn_select(b, is_largest, rows, pn_position(b, PN_MOST_ROWS)));
}

// A compound whose first result has the dtype and the shape of its last operand.
static pn_value describe(pn_primitive primitive, int count, pn_value **operands) {
    const pn_value *last = operands[count - 1];
    return (pn_value){.primitive = primitive,
                      .dtype = last->dtype,
                      .rank = last->rank,
                      .sizes = last->sizes,
                      .operands = operands,
                      .operand_count = count};
}

pn_value *pn_exchange_rows(pn_builder *b, pn_value *exchanges, bool undoes, pn_value *x) {
    if (!pn_has_kernel(b, PN_EXCHANGE_ROWS, PN_I64))
        return exchange_in_turn(b, exchanges, undoes, x);
    if (exchanges->count == 0 || x->count == 0) return x;
    pn_value description = describe(PN_EXCHANGE_ROWS, 2, (pn_value *[]){exchanges, x});
    description.variant = undoes;
    return pn_record(b, &description);
}

pn_lu pn_factor_lu(pn_builder *b, pn_value *a) {
    if (!(is_for_kernel(b, PN_LU, a) || is_small(b, a)) || b->status != PN_OK) return (pn_lu){a, a};
    int64_t steps = pn_least(pn_rows(a), pn_columns(a)), sizes[PN_MAX_RANK];
    for (int axis = 0; axis < a->rank; axis++)
        sizes[axis] = axis < a->rank - 2 ? a->sizes[axis] : axis == a->rank - 1 ? 1 : steps;
    pn_value exchanges = {.dtype = PN_I64, .rank = a->rank, .sizes = sizes}, *values[2];
    if (a->count == 0) return (pn_lu){a, pn_zeros(b, PN_I64, a->rank, sizes)};
    pn_record_compound(b, 2, (pn_value[]){describe(PN_LU, 1, &a), exchanges}, values);
    return (pn_lu){values[0], values[1]};
}

void pn_expand_lu(pn_builder *b, const pn_value *compound, pn_value **results) {
    pn_value *a = compound->operands[0];
    int64_t steps = pn_least(pn_rows(a), pn_columns(a)), sizes[PN_MAX_RANK];
    for (int axis = 0; axis < a->rank; axis++)
        sizes[axis] = axis < a->rank - 2 ? a->sizes[axis] : axis == a->rank - 1;
    pn_value *exchanges[PN_MOST_ROWS + 1] = {pn_zeros(b, PN_I64, a->rank, sizes)};
    pn_value *rows = pn_coordinates(b, pn_rows(a), 1), *columns = pn_iota(b, pn_columns(a));
    for (int64_t k = 0; k < steps; k++) {
        exchanges[k + 1] = pivot_row(b, a, rows, k);
        a = exchange(b, a, rows, k, exchanges[k + 1]);
        pn_value *top = row(b, a, k), *pivot = column(b, top, k);
        // A pivot of zero has only zeros under it, and they stay.
        pivot = pn_replace(b, pivot, pn_equals(b, pivot, 0), 1);
        pn_value *multiple = pn_div(b, column(b, a, k), pivot);
        pn_value *reduced = pn_sub(b, a, pn_mul(b, multiple, top));
        reduced = pn_select(b, pn_is_above(b, columns, (double)k), reduced, a);
        reduced = pn_select(b, pn_equals(b, columns, (double)k), multiple, reduced);
        a = pn_select(b, pn_is_above(b, rows, (double)k), reduced, a);
    }
    results[0] = a;
    results[1] = pn_concatenate(b, (int)steps + 1, exchanges, a->rank - 2);
}

pn_value *pn_factor_cholesky(pn_builder *b, pn_value *a) {
    if (!(is_for_kernel(b, PN_CHOLESKY, a) || is_small(b, a)) || a->count == 0) return a;
    pn_value *lower, description = describe(PN_CHOLESKY, 1, &a);
    pn_record_compound(b, 1, &description, &lower);
    return lower;
}

void pn_expand_cholesky(pn_builder *b, const pn_value *compound, pn_value **results) {
    pn_value *a = results[0] = compound->operands[0];
    if (!is_small(b, a)) return;
    int size = (int)pn_rows(a);
    pn_value *columns[PN_MOST_ROWS], *rows = pn_coordinates(b, size, 1);
    // Each step takes the first column off `a`. What it holds above the diagonal is never used.
    for (int k = 0; k < size; k++) {
        pn_value *first = column(b, a, 0), *root = pn_sqrt(b, row(b, first, k));
        first = pn_select(b, pn_equals(b, rows, k), root, pn_div(b, first, root));
        columns[k] = pn_replace(b, first, pn_is_below(b, rows, k), 0);
        pn_value *below = pn_slice(b, columns[k], a->rank - 2, k + 1, size - k - 1);
        pn_value *explained = pn_mul(b, columns[k], pn_transposed(b, below));
        a = pn_sub(b, pn_slice(b, a, a->rank - 1, 1, size - k - 1), explained);
    }
    results[0] = pn_concatenate(b, size, columns, a->rank - 1);
}

// B, with the batch axes of both.
static pn_value *batched(pn_builder *b, pn_value *right, const pn_value *a) {
    int rank = 0;
    int64_t sizes[PN_MAX_RANK];
    if (pn_rows(a) != pn_columns(a) || pn_rows(a) != pn_rows(right) || a->dtype != right->dtype ||
        !pn_broadcast_shapes(&rank, sizes, a->rank - 2, a->sizes) ||
        !pn_broadcast_shapes(&rank, sizes, right->rank - 2, right->sizes))
        return pn_refuse(b, "the two sides of the equation do not match");
    sizes[rank] = pn_rows(right);
    sizes[rank + 1] = pn_columns(right);
    return pn_broadcast(b, right, rank + 2, sizes);
}

static pn_value *solve_by_rows(pn_builder *b, pn_value *a, pn_triangle part, bool has_unit_diagonal,
                               pn_value *right) {
    int size = (int)pn_rows(a);
    pn_value *unknowns[PN_MOST_ROWS];
    // Each step takes a row off `right`, at the triangle's tip.
    for (int left = size - 1; left >= 0; left--) {
        int k = part == PN_UPPER ? left : size - 1 - left;
        pn_value *weights = column(b, a, k), *x = row(b, right, part == PN_UPPER ? left : 0);
        unknowns[k] = has_unit_diagonal ? x : pn_div(b, x, row(b, weights, k));
        weights = pn_slice(b, weights, a->rank - 2, part == PN_UPPER ? 0 : k + 1, left);
        right = pn_slice(b, right, right->rank - 2, part == PN_UPPER ? 0 : 1, left);
        right = pn_sub(b, right, pn_mul(b, weights, unknowns[k]));
    }
    return pn_concatenate(b, size, unknowns, right->rank - 2);
}

static pn_value *half_of(pn_builder *b, pn_value *x, int axis, int which) {
    if (b->status != PN_OK) return x;
    int64_t size = x->sizes[axis], middle = size / 2;
    return pn_slice(b, x, axis, which ? middle : 0, which ? size - middle : middle);
}

static pn_value *quarter_of(pn_builder *b, pn_value *a, int down, int across) {
    return half_of(b, half_of(b, a, a->rank - 2, down), a->rank - 1, across);
}

// The half at the triangle's tip is solved first, and one product takes it out of the other. Row by
// row, every step would pass over all that is left of `right`.
static pn_value *solve_by_halves(pn_builder *b, pn_value *a, pn_triangle part,
                                 bool has_unit_diagonal, pn_value *right) {
    if (b->status != PN_OK) return right;
    if (pn_rows(a) <= PN_MOST_ROWS) return solve_by_rows(b, a, part, has_unit_diagonal, right);
    int tip = part == PN_UPPER, base = !tip, axis = right->rank - 2;
    pn_value *halves[2];
    halves[tip] = solve_by_halves(b, quarter_of(b, a, tip, tip), part, has_unit_diagonal,
                                  half_of(b, right, axis, tip));
    pn_value *known = pn_dot_at(b, PN_HIGHEST, quarter_of(b, a, base, tip), halves[tip]);
    pn_value *rest = pn_sub(b, half_of(b, right, axis, base), known);
    halves[base] = solve_by_halves(b, quarter_of(b, a, base, base), part, has_unit_diagonal, rest);
    return pn_concatenate(b, 2, halves, axis);
}

// Each unknown magnifies the rounding of those before it, which LAPACK lessens by fusing its
// products and sums. For a small matrix float64 does that, on a chip that has it.
static pn_dtype dtype_for_substitution(const pn_builder *b, const pn_value *a) {
    bool lacks_doubles = b->settings.missing_dtypes >> PN_F64 & 1;
    return lacks_doubles || is_for_kernel(b, PN_SOLVE_TRIANGLE, a) ? a->dtype : PN_F64;
}

pn_value *pn_solve_triangle(pn_builder *b, pn_value *a, pn_triangle part, bool has_unit_diagonal,
                            pn_value *right) {
    if (!is_for_kernel(b, PN_SOLVE_TRIANGLE, a) && pn_rows(a) > PN_MOST_TRIANGLE_ROWS)
        pn_refuse(b, "a triangle has more than %d rows", PN_MOST_TRIANGLE_ROWS);
    if (b->status != PN_OK) return right;
    right = batched(b, right, a);
    if (right->count == 0) return right;
    pn_dtype dtype = a->dtype, wide = dtype_for_substitution(b, a);
    pn_value *operands[2], *x;
    operands[0] = pn_convert(b, a, wide);
    operands[1] = pn_convert(b, right, wide);
    pn_value description = describe(PN_SOLVE_TRIANGLE, 2, operands);
    description.variant = (int)part;
    description.attributes = &(int64_t){has_unit_diagonal};
    description.attribute_words = 1;
    pn_record_compound(b, 1, &description, &x);
    return pn_convert(b, x, dtype);
}

void pn_expand_solve_triangle(pn_builder *b, const pn_value *compound, pn_value **results) {
    results[0] = solve_by_halves(b, compound->operands[0], (pn_triangle)compound->variant,
                                 *(const int64_t *)compound->attributes, compound->operands[1]);
}

pn_value *pn_solve_lu(pn_builder *b, pn_lu a, bool is_transposed, pn_value *right) {
    if (!(is_for_kernel(b, PN_LU, a.factors) || is_small(b, a.factors))) return right;
    pn_value *x = batched(b, right, a.factors);
    pn_value *factors = pn_convert(b, a.factors, dtype_for_substitution(b, a.factors));
    if (is_transposed)
        factors = pn_transposed(b, factors);
    else
        x = pn_exchange_rows(b, a.exchanges, false, x);
    x = pn_solve_triangle(b, factors, PN_LOWER, !is_transposed, pn_convert(b, x, factors->dtype));
    x = pn_convert(b, pn_solve_triangle(b, factors, PN_UPPER, is_transposed, x), a.factors->dtype);
    return is_transposed ? pn_exchange_rows(b, a.exchanges, true, x) : x;
}
