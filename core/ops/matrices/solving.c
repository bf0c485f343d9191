// Determinants, inverses, linear systems, and the LU and Cholesky factors behind them. A target
// with no kernels for them takes only small matrices, such as those of geometry. Results are
// column-major and pivots count from 1, as they do on the CPU.
#include "base/strides.h"
#include "ir/formulas.h"
#include "ops/indexing/indices.h"
#include "ops/matrices/matrix_forms.h"

// Without its last `count` axes, which have size 1.
static pn_value *squeezed(pn_builder *b, pn_value *x, int count) {
    return x->rank < count ? x : pn_reshape(b, x, x->rank - count, x->sizes);
}

static void return_lu(pn_call *c, pn_lu lu) {
    pn_return_by_columns(c, lu.factors);
    pn_return(c, squeezed(c->b, pn_convert(c->b, pn_plus(c->b, lu.exchanges, 1), PN_I32), 1));
}

// The error itself is the CPU's to raise.
static void refuse_failure(pn_call *c, pn_value *has_failed) {
    pn_value *failures = pn_convert(c->b, pn_flatten(c->b, has_failed), PN_I32);
    if (failures->count > 0 && pn_read_now(c, pn_reduce(c->b, PN_FOLD_MAX, failures, 1)))
        pn_refuse(c->b, "a factorization failed");
}

// Argument `i` is check_errors.
static void return_info(pn_call *c, pn_value *has_failed, int i) {
    pn_builder *b = c->b;
    if (pn_flag_at(c, i)) refuse_failure(c, has_failed);
    pn_return(c, squeezed(b, pn_convert(b, pn_first_row_where(b, has_failed), PN_I32), 2));
}

static pn_value *zero_pivots(pn_builder *b, pn_lu lu) {
    return pn_equals(b, pn_diagonal(b, lu.factors), 0);
}

// Reads (A, pivot).
static pn_lu lu_of_matrix(pn_call *c) {
    if (!pn_flag_at(c, 1)) pn_refuse(c->b, "the CPU always pivots");
    return pn_factor_lu(c->b, pn_matrix_at(c, 0));
}

// (A, pivot, check_errors)
static void lu_factor(pn_call *c) {
    pn_lu lu = lu_of_matrix(c);
    return_lu(c, lu);
    return_info(c, zero_pivots(c->b, lu), 2);
}

static pn_value *identity(pn_builder *b, const pn_value *a) {
    return pn_identity(b, a->dtype, pn_rows(a), pn_rows(a));
}

// Reads (LU, pivots).
static pn_lu lu_of_arguments(pn_call *c) {
    pn_builder *b = c->b;
    pn_value *factors = pn_matrix_at(c, 0), *pivots = pn_tensor_at(c, 1);
    pivots = pn_unsqueeze(b, pivots, pivots->rank);
    if (pivots->dtype != PN_I32 || !pn_same_shape(pivots, pn_diagonal(b, factors)))
        pn_refuse(b, "the pivots are not the factors' own");
    pivots = pn_convert(b, pivots, PN_I64);
    pn_value *is_row = pn_is_above(b, pivots, 0);
    is_row = pn_and(b, is_row, pn_le(b, pivots, pn_position(b, pn_rows(factors))));
    pn_check check = {PN_FAILED, "LU factors: pivot ", " is not a row, counting from 1"};
    return (pn_lu){factors, pn_plus(b, pn_checked(b, pivots, is_row, &check), -1)};
}

// P, L and U of A = PLU. Those that are not wanted are empty.
static void return_unpacked(pn_call *c, pn_lu lu, bool wants_triangles, bool wants_permutation) {
    pn_builder *b = c->b;
    pn_value *a = lu.factors, *nothing = pn_zeros(b, a->dtype, PN_SIZES(0));
    int64_t steps = pn_rows(lu.exchanges), sizes[PN_MAX_RANK];
    for (int axis = 0; axis < a->rank; axis++)
        sizes[axis] = axis < a->rank - 2 ? a->sizes[axis] : pn_rows(a);
    pn_value *unmoved = pn_broadcast(b, identity(b, a), a->rank, sizes);
    pn_return(c, wants_permutation ? pn_exchange_rows(b, lu.exchanges, true, unmoved) : nothing);
    pn_value *rows = pn_coordinates(b, pn_rows(a), 1), *columns = pn_iota(b, pn_columns(a));
    pn_value *is_below = pn_gt(b, rows, columns);
    pn_value *lower =
        pn_select(b, is_below, a, pn_identity(b, a->dtype, pn_rows(a), pn_columns(a)));
    pn_value *upper = pn_replace(b, a, is_below, 0);
    pn_return(c, wants_triangles ? pn_slice(b, lower, a->rank - 1, 0, steps) : nothing);
    pn_return(c, wants_triangles ? pn_slice(b, upper, a->rank - 2, 0, steps) : nothing);
}

// (LU, pivots, unpack_data, unpack_pivots)
static void lu_unpack(pn_call *c) {
    return_unpacked(c, lu_of_arguments(c), pn_flag_at(c, 2), pn_flag_at(c, 3));
}

static void unpacked_lu(pn_call *c) { return_unpacked(c, lu_of_matrix(c), true, true); }

enum { PLAIN, LOGARITHMIC };

static void determinant(pn_call *c) {
    pn_builder *b = c->b;
    pn_value *a = pn_square_at(c, 0);
    const pn_tensor *t = &c->args[0].tensor;
    // The gradient's formula expects the factors of a contiguous matrix to be its transpose's.
    if (b->status == PN_OK && pn_is_row_major(t->rank, t->sizes, t->strides))
        a = pn_transposed(b, a);
    pn_lu lu = pn_factor_lu(b, a);
    pn_value *terms = pn_diagonal(b, lu.factors);
    pn_value *has_moved = pn_ne(b, lu.exchanges, pn_coordinates(b, pn_rows(a), 1));
    terms = pn_select(b, has_moved, pn_neg(b, terms), terms);
    if (c->op->flags == LOGARITHMIC) {
        pn_value *signs = pn_convert(b, pn_is_above(b, terms, 0), a->dtype);
        signs = pn_replace(b, signs, pn_is_below(b, terms, 0), -1);
        pn_return(c, squeezed(b, pn_fold_rows(b, PN_FOLD_PRODUCT, signs), 2));
        pn_return(c, squeezed(b, pn_fold_rows(b, PN_FOLD_SUM, pn_log(b, pn_abs(b, terms))), 2));
    } else {
        pn_return(c, squeezed(b, pn_fold_rows(b, PN_FOLD_PRODUCT, terms), 2));
    }
    return_lu(c, lu);
}

// (A, check_errors)
static void inverse(pn_call *c) {
    pn_builder *b = c->b;
    pn_value *a = pn_square_at(c, 0);
    pn_lu lu = pn_factor_lu(b, a);
    pn_return_by_columns(c, pn_solve_lu(b, lu, false, identity(b, a)));
    return_info(c, zero_pivots(b, lu), 1);
}

// XA = B is A'X' = B'.
static void return_solution(pn_call *c, pn_lu a, bool is_transposed, pn_value *right, bool left) {
    pn_builder *b = c->b;
    if (left)
        pn_return_by_columns(c, pn_solve_lu(b, a, is_transposed, right));
    else
        pn_return(c, pn_transposed(b, pn_solve_lu(b, a, !is_transposed, pn_transposed(b, right))));
}

// (A, B, left, check_errors)
static void solve(pn_call *c) {
    pn_builder *b = c->b;
    pn_value *a = pn_square_at(c, 0), *right = pn_tensor_at(c, 1);
    pn_lu lu = pn_factor_lu(b, a);
    if (right->rank == 1 || pn_has_shape(right, a->rank - 1, a->sizes)) {
        if (!pn_flag_at(c, 2)) pn_refuse(b, "a vector cannot stand on the left");
        pn_value *x = pn_solve_lu(b, lu, false, pn_unsqueeze(b, right, right->rank));
        pn_return_by_columns(c, squeezed(b, x, 1));
    } else {
        return_solution(c, lu, false, pn_matrix_at(c, 1), pn_flag_at(c, 2));
    }
    return_lu(c, lu);
    return_info(c, zero_pivots(b, lu), 3);
}

// (LU, pivots, B, left, adjoint)
static void lu_solve(pn_call *c) {
    return_solution(c, lu_of_arguments(c), pn_flag_at(c, 4), pn_matrix_at(c, 2), pn_flag_at(c, 3));
}

// (A, B, upper, left, unitriangular)
static void solve_triangular(pn_call *c) {
    pn_builder *b = c->b;
    pn_value *a = pn_square_at(c, 0), *x = pn_matrix_at(c, 1);
    bool left = pn_flag_at(c, 3);
    if (!left) {
        a = pn_transposed(b, a);
        x = pn_transposed(b, x);
    }
    x = pn_solve_triangle(b, a, pn_flag_at(c, 2) == left ? PN_UPPER : PN_LOWER, pn_flag_at(c, 4),
                          x);
    pn_return_by_columns(c, left ? x : pn_transposed(b, x));
}

// (B, A, upper, transpose, unitriangular) -> X, and A with the batch axes of both
static void triangular_solve(pn_call *c) {
    pn_builder *b = c->b;
    pn_value *a = pn_square_at(c, 1);
    bool transposes = pn_flag_at(c, 3);
    pn_value *x = pn_solve_triangle(b, transposes ? pn_transposed(b, a) : a,
                                    pn_flag_at(c, 2) != transposes ? PN_UPPER : PN_LOWER,
                                    pn_flag_at(c, 4), pn_matrix_at(c, 0));
    int64_t sizes[PN_MAX_RANK];
    for (int axis = 0; axis < x->rank; axis++)
        sizes[axis] = axis < x->rank - 1 ? x->sizes[axis] : pn_rows(a);
    pn_return_by_columns(c, x);
    pn_return_by_columns(c, pn_broadcast(b, a, x->rank, sizes));
}

enum { RAISES, GIVES_INFO };

// (A, upper, check_errors?)
static void cholesky(pn_call *c) {
    pn_builder *b = c->b;
    bool is_upper = pn_flag_at(c, 1);
    pn_value *a = pn_square_at(c, 0);
    pn_value *lower = pn_factor_cholesky(b, is_upper ? pn_transposed(b, a) : a);
    pn_value *has_failed = pn_not(b, pn_is_above(b, pn_diagonal(b, lower), 0));
    bool gives_info = c->op->flags == GIVES_INFO;
    (gives_info || !c->destination ? pn_return_by_columns
                                   : pn_return)(c, is_upper ? pn_transposed(b, lower) : lower);
    if (gives_info)
        return_info(c, has_failed, 2);
    else
        refuse_failure(c, has_failed);
}

// Reads (factor, upper) from argument `i` on.
static pn_value *solve_cholesky(pn_call *c, int i, pn_value *x) {
    pn_builder *b = c->b;
    pn_value *factor = pn_square_at(c, i);
    pn_value *lower = pn_flag_at(c, i + 1) ? pn_transposed(b, factor) : factor;
    x = pn_solve_triangle(b, lower, PN_LOWER, false, x);
    return pn_solve_triangle(b, pn_transposed(b, lower), PN_UPPER, false, x);
}

// (B, factor, upper)
static void cholesky_solve(pn_call *c) {
    pn_return_by_columns(c, solve_cholesky(c, 1, pn_matrix_at(c, 0)));
}

// (factor, upper). One triangle is mirrored, so that the result is exactly symmetric.
static void cholesky_inverse(pn_call *c) {
    pn_builder *b = c->b;
    pn_value *factor = pn_square_at(c, 0);
    refuse_failure(c, pn_equals(b, pn_diagonal(b, factor), 0));
    pn_value *x = solve_cholesky(c, 0, identity(b, factor));
    pn_value *is_below = pn_gt(b, pn_coordinates(b, pn_rows(x), 1), pn_iota(b, pn_rows(x)));
    pn_return_by_columns(c, pn_select(b, is_below, x, pn_transposed(b, x)));
}

const pn_operator pn_solving_operators[] = {
    {"linalg_lu_factor_ex", lu_factor},
    {"linalg_lu", unpacked_lu},
    {"lu_unpack", lu_unpack},
    {"_linalg_det", determinant, PLAIN},
    {"_linalg_slogdet", determinant, LOGARITHMIC},
    {"linalg_inv_ex", inverse},
    {"_linalg_solve_ex", solve},
    {"linalg_lu_solve", lu_solve},
    {"linalg_solve_triangular", solve_triangular},
    {"triangular_solve", triangular_solve},
    {"linalg_cholesky_ex", cholesky, GIVES_INFO},
    {"cholesky", cholesky, RAISES},
    {"cholesky_inverse", cholesky_inverse},
    {"_cholesky_solve_helper", cholesky_solve},
    {0},
};
