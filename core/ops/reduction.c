// Reductions and scans. Overloads of one operator differ only in which of `dim`, `keepdim` and
// `dtype` they take, so one function serves them all. Results are contiguous, as on the CPU.
#include <math.h>
#include <string.h>

#include "ir/formulas.h"
#include "ops/forms/call.h"
#include "ops/forms/folding.h"
#include "ops/forms/promotion.h"
#include "ops/indexing/indices.h"

// The low bits of an operator's flags are its pn_fold, if it has one.
enum { FOLD_BITS = 3, TAKES_ROOT = 1 << 2, GIVES_MEAN = 1 << 3 };

static pn_fold fold_of(const pn_call *c) { return (pn_fold)(c->op->flags & FOLD_BITS); }

typedef struct reduction {
    pn_value *input;
    pn_folding folding;
    bool keeps_axes;
} reduction;

// In overloads without `dim` or `keepdim`, the dtype may stand at their position.
static bool has_option(const pn_call *c, int i) {
    return pn_is_given(c, i) && c->args[i].kind != PN_ARG_DTYPE;
}

static pn_dtype requested_dtype(const pn_call *c, pn_dtype absent) {
    for (int i = 0; i < PN_MAX_ARGS; i++)
        if (c->args[i].kind == PN_ARG_DTYPE) return c->args[i].dtype;
    return absent;
}

static pn_dtype floating(pn_builder *b, pn_dtype dtype) {
    if (!pn_is_float(dtype)) pn_refuse(b, "the reduction needs floats");
    return dtype;
}

// `dim` and `keepdim` are the positions of those arguments.
static reduction reduction_at(pn_call *c, int dim, int keepdim) {
    pn_value *x = pn_tensor_at(c, 0);
    unsigned axes = has_option(c, dim) ? pn_axes_at(c, dim, x->rank) : ~0U;
    return (reduction){x, pn_folding_of(c->b, x, axes),
                       has_option(c, keepdim) && pn_flag_at(c, keepdim)};
}

static void return_reduced(pn_call *c, const reduction *r, pn_value *folded, pn_dtype dtype) {
    int rank = 0;
    int64_t sizes[PN_MAX_RANK];
    pn_value *y = pn_restore(&r->folding, folded, dtype);
    for (int axis = 0; axis < y->rank; axis++)
        if (r->keeps_axes || !(r->folding.axes >> axis & 1)) sizes[rank++] = y->sizes[axis];
    pn_return(c, pn_reshape(c->b, y, rank, sizes));
}

// Sums and products.

static pn_dtype accumulated_dtype(pn_call *c, const pn_value *x) {
    pn_dtype natural = pn_is_float(x->dtype) ? x->dtype : PN_I64;
    return pn_without_wide_unsigned(
        c->b, requested_dtype(c, c->destination ? c->destination->dtype : natural));
}

static void accumulate(pn_call *c) {
    reduction r = reduction_at(c, 1, 2);
    pn_dtype dtype = accumulated_dtype(c, r.input);
    pn_fold fold = fold_of(c);
    if (dtype == PN_BOOL) fold = fold == PN_FOLD_SUM ? PN_FOLD_MAX : PN_FOLD_MIN;
    pn_value *x = pn_arrange_as(&r.folding, r.input, dtype);
    return_reduced(c, &r, pn_fold_over(&r.folding, fold, x), dtype);
}

static void nansum(pn_call *c) {
    pn_builder *b = c->b;
    reduction r = reduction_at(c, 1, 2);
    if (!pn_is_float(r.input->dtype)) {
        accumulate(c);
        return;
    }
    pn_dtype dtype = floating(b, accumulated_dtype(c, r.input));
    pn_value *x = pn_arrange_as(&r.folding, r.input, dtype);
    x = pn_replace(b, x, pn_is_nan(b, x), 0);
    return_reduced(c, &r, pn_sum_over(&r.folding, x), dtype);
}

static void scan(pn_call *c) {
    pn_builder *b = c->b;
    pn_value *x = pn_tensor_at(c, 0);
    int axis = pn_axis_at(c, 1, x->rank);
    pn_dtype dtype = accumulated_dtype(c, x);
    x = pn_rounded(b, x, dtype);
    pn_return(c, pn_convert(b, x->rank ? pn_scan(b, fold_of(c), x, axis) : x, dtype));
}

// Truth.

static pn_value *is_nonzero(const reduction *r) {
    return pn_arrange_as(&r->folding, r->input, PN_BOOL);
}

static void quantify(pn_call *c) {
    reduction r = reduction_at(c, 1, 2);
    // Here alone, an empty list of dimensions does not stand for all of them.
    if (c->args[1].kind == PN_ARG_INTEGERS && c->args[1].count == 0) r.folding.axes = 0;
    pn_dtype dtype = c->destination ? c->destination->dtype : r.input->dtype;
    return_reduced(c, &r, pn_fold_over(&r.folding, fold_of(c), is_nonzero(&r)),
                   dtype == PN_U8 ? PN_U8 : PN_BOOL);
}

static void count_nonzero(pn_call *c) {
    reduction r = reduction_at(c, 1, 2);
    pn_without_wide_unsigned(c->b, r.input->dtype);
    pn_value *ones = pn_convert(c->b, is_nonzero(&r), PN_I64);
    return_reduced(c, &r, pn_sum_over(&r.folding, ones), PN_I64);
}

// (self, dim, keepdim, mode). No fold is an exclusive or, so each axis is cut into
// parts, which one loop combines.
static void hash(pn_call *c) {
    enum { MOST_PARTS = 8 };
    pn_builder *b = c->b;
    reduction r = reduction_at(c, 1, 2);
    const pn_folding *f = &r.folding;
    if (f->length == 0 || pn_flag_at(c, 3)) pn_refuse(b, "there is no such hash");
    pn_dtype dtype = pn_is_float(pn_without_wide_unsigned(b, r.input->dtype)) ? PN_F64 : PN_I64;
    pn_value *x = pn_reinterpret(b, pn_arrange_as(f, r.input, dtype), PN_I64);
    for (int axis = 0; axis < x->rank; axis++)
        while (f->axes >> f->order[axis] & 1 && x->sizes[axis] > 1) {
            int64_t parts = pn_least(x->sizes[axis], MOST_PARTS), each = x->sizes[axis] / parts;
            pn_value *pieces[] = {pn_slice(b, x, axis, 0, each),
                                  pn_slice(b, x, axis, parts * each, x->sizes[axis] % parts)};
            for (int64_t i = 1; i < parts; i++)
                pieces[0] = pn_xor(b, pieces[0], pn_slice(b, x, axis, i * each, each));
            x = pn_concatenate(b, 2, pieces, axis);
        }
    return_reduced(c, &r, x, PN_U64);
}

// Extremes.

static pn_value *extreme_of(const reduction *r, pn_fold fold) {
    const pn_folding *f = &r->folding;
    if (f->length == 0) return pn_refuse(f->b, "no elements have no extreme");
    return pn_fold_over(
        f, fold, pn_arrange_as(f, r->input, pn_without_wide_unsigned(f->b, r->input->dtype)));
}

// The first position that holds `extreme`. Any NaN does, since it has made the extreme NaN too.
static pn_value *position_of(const reduction *r, pn_value *extreme) {
    const pn_folding *f = &r->folding;
    pn_builder *b = f->b;
    int64_t sizes[PN_MAX_RANK];
    for (int axis = 0; axis < f->rank; axis++)
        sizes[axis] = f->axes >> axis & 1 ? r->input->sizes[axis] : 1;
    pn_value *positions = pn_arrange(f, pn_reshape(b, pn_iota(b, f->length), f->rank, sizes));
    pn_value *x = pn_arrange(f, r->input), *holds = pn_eq(b, x, extreme);
    if (pn_is_float(x->dtype)) holds = pn_or(b, holds, pn_is_nan(b, x));
    pn_value *nowhere = pn_constant(b, PN_I64, pn_integer(f->length));
    return pn_fold_over(f, PN_FOLD_MIN, pn_select(b, holds, positions, nowhere));
}

static void extreme(pn_call *c) {
    reduction r = reduction_at(c, 1, 2);
    return_reduced(c, &r, extreme_of(&r, fold_of(c)), r.input->dtype);
}

static void both_extremes(pn_call *c) {
    reduction r = reduction_at(c, 1, 2);
    return_reduced(c, &r, extreme_of(&r, PN_FOLD_MIN), r.input->dtype);
    return_reduced(c, &r, extreme_of(&r, PN_FOLD_MAX), r.input->dtype);
}

static void position(pn_call *c) {
    reduction r = reduction_at(c, 1, 2);
    if (r.input->dtype == PN_BOOL) pn_refuse(c->b, "bools have no argmax or argmin");
    return_reduced(c, &r, position_of(&r, extreme_of(&r, fold_of(c))), PN_I64);
}

static void extreme_and_position(pn_call *c) {
    reduction r = reduction_at(c, 1, 2);
    pn_value *found = extreme_of(&r, fold_of(c));
    return_reduced(c, &r, found, r.input->dtype);
    return_reduced(c, &r, position_of(&r, found), PN_I64);
}

// Statistics.

static void mean(pn_call *c) {
    reduction r = reduction_at(c, 1, 2);
    pn_dtype dtype = floating(c->b, requested_dtype(c, r.input->dtype));
    pn_value *x = pn_arrange_as(&r.folding, r.input, pn_math_dtype(dtype));
    return_reduced(c, &r, pn_mean_over(&r.folding, x), dtype);
}

// Zero where the correction leaves none, which the CPU warns of.
static double degrees_of_freedom(pn_call *c, const reduction *r) {
    const char *name = c->op->overloads;
    int64_t length = r->input->count > 0 ? r->folding.length : 0;
    double freedom = (double)length - pn_real_at(c, 2, 1);
    pn_text *warning = c->b->settings.warning;
    if (freedom <= 0 && c->b->status == PN_OK && warning && warning->length == 0)
        pn_put(warning,
               "%.*s(): degrees of freedom is <= 0. Correction should be strictly less than the "
               "reduction factor (input numel divided by output numel).",
               (int)strcspn(name, "."), name);
    return length > 0 ? fmax(freedom, 0) : 0;
}

static void variance(pn_call *c) {
    pn_builder *b = c->b;
    reduction r = reduction_at(c, 1, 3);
    const pn_folding *f = &r.folding;
    pn_dtype dtype = floating(b, r.input->dtype);
    double freedom = degrees_of_freedom(c, &r);
    pn_value *x = pn_arrange(f, r.input), *center = pn_mean_over(f, x);
    pn_value *y = pn_div(b, pn_spread_over(f, x, center), pn_scalar(b, x->dtype, pn_real(freedom)));
    return_reduced(c, &r, c->op->flags & TAKES_ROOT ? pn_sqrt(b, y) : y, dtype);
    if (c->op->flags & GIVES_MEAN) return_reduced(c, &r, center, dtype);
}

static void logsumexp(pn_call *c) {
    pn_builder *b = c->b;
    reduction r = reduction_at(c, 1, 2);
    const pn_folding *f = &r.folding;
    if (c->args[1].count == 0 && f->rank > 0 && !r.keeps_axes)
        pn_refuse(b, "logsumexp needs dimensions");
    pn_dtype dtype = pn_is_float(r.input->dtype) ? r.input->dtype : c->default_dtype;
    pn_value *x = pn_arrange_as(f, r.input, dtype), *peak = pn_fold_over(f, PN_FOLD_MAX, x);
    peak = pn_replace(b, peak, pn_is_infinite(b, peak), 0);
    pn_value *total = pn_sum_over(f, pn_exp(b, pn_sub(b, x, peak)));
    return_reduced(c, &r, pn_add(b, pn_log(b, total), peak), dtype);
}

static void norm(pn_call *c) {
    pn_builder *b = c->b;
    reduction r = reduction_at(c, 2, 3);
    double order = pn_real_at(c, 1, 2);
    pn_dtype dtype = requested_dtype(c, floating(b, r.input->dtype));
    if (pn_promote(b, r.input->dtype, dtype) != dtype) pn_refuse(b, "a norm cannot narrow");
    if (r.folding.length == 0 && (order < 0 || isinf(order)))
        pn_refuse(b, "no elements have no norm of this order");
    pn_value *x = pn_arrange_as(&r.folding, r.input, dtype);
    return_reduced(c, &r, pn_norm_over(&r.folding, x, order), dtype);
}

const pn_operator pn_reduction_operators[] = {
    {"sum sum.dim_IntList", accumulate, PN_FOLD_SUM},
    {"prod prod.dim_int", accumulate, PN_FOLD_PRODUCT},
    {"nansum", nansum, PN_FOLD_SUM},
    {"cumsum", scan, PN_FOLD_SUM},
    {"cumprod", scan, PN_FOLD_PRODUCT},
    {"any any.dim any.dims", quantify, PN_FOLD_MAX},
    {"all all.dim all.dims", quantify, PN_FOLD_MIN},
    {"count_nonzero.dim_IntList", count_nonzero},
    {"hash_tensor", hash},
    {"amax max _foreach_max", extreme, PN_FOLD_MAX},
    {"amin min", extreme, PN_FOLD_MIN},
    {"aminmax", both_extremes},
    {"argmax", position, PN_FOLD_MAX},
    {"argmin", position, PN_FOLD_MIN},
    {"max.dim", extreme_and_position, PN_FOLD_MAX},
    {"min.dim", extreme_and_position, PN_FOLD_MIN},
    {"mean mean.dim", mean},
    {"var.correction", variance},
    {"std.correction", variance, TAKES_ROOT},
    {"var_mean.correction", variance, GIVES_MEAN},
    {"std_mean.correction", variance, TAKES_ROOT | GIVES_MEAN},
    {"logsumexp", logsumexp},
    {"linalg_vector_norm _foreach_norm.Scalar norm.ScalarOpt_dim norm.ScalarOpt_dim_dtype", norm},
    {0},
};
