// QR, singular values and symmetric eigenvalues, where the target has kernels for them, and the
// matrix exponential. Results are column-major, as they are on the CPU.
#include "ir/compounds/orthogonal.h"
#include "ir/formulas.h"
#include "ops/matrices/matrix_forms.h"

// PyTorch gives an empty vector for a factor that was not asked for.
static void return_factor(pn_call *c, pn_value *x, pn_dtype dtype) {
    pn_return_by_columns(c, x ? x : pn_zeros(c->b, dtype, PN_SIZES(0)));
}

static void geqrf(pn_call *c) {
    pn_qr qr = pn_factor_qr(c->b, pn_matrix_at(c, 0));
    pn_return_by_columns(c, qr.factors);
    pn_return(c, qr.scales);
}

// The first `count` columns, with zeros where there are fewer.
static pn_value *with_columns(pn_builder *b, pn_value *a, int64_t count) {
    int axis = a->rank - 1;
    if (count <= pn_columns(a)) return pn_slice(b, a, axis, 0, count);
    int64_t sizes[PN_MAX_RANK];
    pn_sizes_with(a, axis, count - pn_columns(a), sizes);
    return pn_concatenate(b, 2, (pn_value *[]){a, pn_zeros(b, a->dtype, a->rank, sizes)}, axis);
}

// (A, mode)
static void qr(pn_call *c) {
    pn_builder *b = c->b;
    const pn_arg *mode = &c->args[1];
    bool is_complete = pn_is_string(mode, "complete"), has_q = !pn_is_string(mode, "r");
    if (has_q && !is_complete && !pn_is_string(mode, "reduced"))
        pn_refuse(b, "the mode is unknown");
    pn_value *a = pn_matrix_at(c, 0);
    pn_qr f = pn_factor_qr(b, a);
    if (b->status != PN_OK) return;
    int64_t inner = is_complete ? pn_rows(a) : pn_least(pn_rows(a), pn_columns(a));
    return_factor(c,
                  has_q ? pn_form_q(b, (pn_qr){with_columns(b, f.factors, inner), f.scales}) : NULL,
                  a->dtype);
    pn_value *columns = pn_transposed(b, pn_slice(b, f.factors, a->rank - 2, 0, inner));
    pn_value *is_below = pn_lt(b, pn_coordinates(b, pn_columns(a), 1), pn_iota(b, inner));
    pn_return_by_columns(c, pn_transposed(b, pn_replace(b, columns, is_below, 0)));
}

// (factors, scales)
static void householder_product(pn_call *c) {
    pn_return_by_columns(c, pn_form_q(c->b, (pn_qr){pn_matrix_at(c, 0), pn_tensor_at(c, 1)}));
}

// (factors, scales, other, left, transpose). XQ is (Q'X')'.
static void ormqr(pn_call *c) {
    pn_builder *b = c->b;
    pn_qr f = {pn_matrix_at(c, 0), pn_tensor_at(c, 1)};
    pn_value *x = pn_matrix_at(c, 2);
    bool left = pn_flag_at(c, 3);
    if (f.scales->rank == 0 ||
        f.scales->sizes[f.scales->rank - 1] != pn_least(pn_rows(f.factors), pn_columns(f.factors)))
        pn_refuse(b, "a reflector has no scale");
    x = pn_apply_q(b, f, pn_flag_at(c, 4) == left, left ? x : pn_transposed(b, x));
    pn_return_by_columns(c, left ? x : pn_transposed(b, x));
}

// (A, full_matrices, compute_uv, driver)
static void svd(pn_call *c) {
    pn_value *a = pn_matrix_at(c, 0);
    if (pn_is_given(c, 3)) pn_refuse(c->b, "only CUDA has drivers");
    pn_spectrum s = pn_factor_svd(c->b, a,
                                  !pn_flag_at(c, 2)  ? PN_NO_VECTORS
                                  : pn_flag_at(c, 1) ? PN_ALL_VECTORS
                                                     : PN_OWN_VECTORS);
    return_factor(c, s.left, a->dtype);
    pn_return(c, s.values);
    return_factor(c, s.right, a->dtype);
}

// (A, UPLO, compute_v)
static void eigh(pn_call *c) {
    const pn_arg *part = &c->args[1];
    bool is_upper = pn_is_string(part, "U") || pn_is_string(part, "u");
    if (!is_upper && !pn_is_string(part, "L") && !pn_is_string(part, "l"))
        pn_refuse(c->b, "the triangle is unknown");
    pn_value *a = pn_square_at(c, 0);
    pn_spectrum s = pn_factor_eigh(c->b, a, is_upper ? PN_UPPER : PN_LOWER,
                                   pn_flag_at(c, 2) ? PN_OWN_VECTORS : PN_NO_VECTORS);
    pn_return(c, s.values);
    return_factor(c, s.left, a->dtype);
}

// Taylor's series, for a norm of at most 1, or 3 in float32. It is a polynomial in the fourth
// power, whose coefficients are cubics (Paterson and Stockmeyer), so it takes few products.
static pn_value *exponential_series(pn_builder *b, pn_value *a) {
    enum { STEP = 4, DEGREE = 5 * STEP - 1 };
    pn_value *powers[STEP + 1] = {pn_identity(b, a->dtype, pn_rows(a), pn_rows(a)), a}, *sum = NULL;
    for (int i = 2; i <= STEP; i++)
        powers[i] = pn_dot_at(b, PN_HIGHEST, powers[i - 1], a);
    for (int degree = DEGREE; degree >= 0; degree--) {
        pn_value *term = pn_times(b, powers[degree % STEP], 1 / tgamma(degree + 1));
        if (sum && degree % STEP == STEP - 1) sum = pn_dot_at(b, PN_HIGHEST, sum, powers[STEP]);
        sum = sum ? pn_add(b, sum, term) : term;
    }
    return sum;
}

// Each matrix is halved until it is small, and its exponential is squared as many times. Each
// squaring doubles the error, so this is done in float64 on a chip that has it.
static void matrix_exp(pn_call *c) {
    pn_builder *b = c->b;
    pn_value *a = pn_square_at(c, 0);
    if (b->status != PN_OK) return;
    if (a->count == 0 || pn_rows(a) == 1) {
        pn_return_like(c, pn_exp(b, a), &c->args[0], PN_PRESERVE);
        return;
    }
    pn_dtype dtype = a->dtype;
    if (!(b->settings.missing_dtypes >> PN_F64 & 1)) a = pn_convert(b, a, PN_F64);
    pn_value *norms =
        pn_reduce(b, PN_FOLD_MAX, pn_fold_rows(b, PN_FOLD_SUM, pn_abs(b, a)), 1U << (a->rank - 1));
    if (a->dtype == PN_F32) norms = pn_times(b, norms, 1 / 3.0);
    pn_value *is_finite = pn_is_below(b, norms, INFINITY), *one = pn_literal(b, a, 1);
    pn_value *halvings = pn_log(b, pn_select(b, is_finite, pn_max(b, norms, one), one));
    halvings = pn_ceil(b, pn_times(b, halvings, M_LOG2E));
    int64_t most = pn_read_now(
        c, pn_reduce(b, PN_FOLD_MAX, pn_flatten(b, pn_convert(b, halvings, PN_I32)), 1));
    pn_value *y =
        exponential_series(b, pn_mul(b, a, pn_pow(b, pn_literal(b, a, 2), pn_neg(b, halvings))));
    for (int64_t i = 0; i < most; i++)
        y = pn_select(b, pn_is_above(b, halvings, (double)i), pn_dot_at(b, PN_HIGHEST, y, y), y);
    pn_return(c, pn_convert(b, pn_select(b, is_finite, y, pn_literal(b, y, NAN)), dtype));
}

const pn_operator pn_factorizations_operators[] = {
    {"geqrf", geqrf},
    {"linalg_qr", qr},
    {"linalg_householder_product", householder_product},
    {"ormqr", ormqr},
    {"_linalg_svd", svd},
    {"_linalg_eigh", eigh},
    {"linalg_matrix_exp", matrix_exp},
    {0},
};
