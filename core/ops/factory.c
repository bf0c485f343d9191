// Tensors made from numbers. PyTorch's factories allocate an empty tensor and call the out= form,
// so the destination brings the dtype. Every result is a formula of the element's position.
#include <math.h>

#include "ir/formulas.h"
#include "ops/factory.h"
#include "ops/forms/pytorch_version.h"
#include "ops/indexing/indices.h"

static bool is_real(const pn_arg *number) { return number->number.dtype == PN_F64; }

// The CPU has no arithmetic for bools and the wider unsigned types.
static pn_dtype sequence_dtype(pn_call *c) {
    pn_dtype dtype = c->destination->dtype;
    if (dtype == PN_BOOL || (pn_is_unsigned(dtype) && dtype != PN_U8))
        pn_refuse(c->b, "there is no sequence of %s", pn_dtype_name(dtype));
    return dtype;
}

// A destination with the right number of elements keeps its shape.
static void return_sequence(pn_call *c, pn_value *x) {
    const pn_tensor *out = c->destination;
    if (pn_product(out->sizes, out->rank) == x->count)
        x = pn_reshape(c->b, x, out->rank, out->sizes);
    pn_return(c, pn_convert(c->b, x, out->dtype));
}

// Negative if the arguments make no range. Counting in integers truncates them first, and is exact.
static int64_t range_length(pn_call *c, bool in_integers) {
    double start = pn_real_at(c, 0, 0), end = pn_real_at(c, 1, 0), step = pn_real_at(c, 2, 1);
    if (!isfinite(start) || !isfinite(end) || !(step > 0 ? end >= start : step < 0 && end <= start))
        return -1;
    if (!in_integers) return pn_real_to_integer(ceil((end - start) / step));
    int64_t span, stride = pn_integer_at(c, 2, 1);
    if (__builtin_sub_overflow(pn_integer_at(c, 1, 0), pn_integer_at(c, 0, 0), &span) ||
        span == INT64_MIN || stride == 0)
        return -1;
    return span / stride + (span % stride != 0);
}

// The same for torch.range, which takes in its end. For half types, the CPU counts in float32.
static int64_t closed_range_length(pn_call *c, pn_dtype dtype) {
    if (range_length(c, !pn_is_float(dtype)) < 0) return -1;
    double start = pn_real_at(c, 0, 0), end = pn_real_at(c, 1, 0), step = pn_real_at(c, 2, 1);
    if (pn_is_half(dtype)) return pn_real_to_integer(((float)end - (float)start) / (float)step + 1);
    if (pn_is_float(dtype)) return pn_real_to_integer((end - start) / step + 1);
    int64_t steps = (pn_integer_at(c, 1, 0) - pn_integer_at(c, 0, 0)) / pn_integer_at(c, 2, 1);
    return steps < INT64_MAX ? steps + 1 : -1;
}

enum { OPEN, CLOSED };

static void arange(pn_call *c) {
    pn_builder *b = c->b;
    pn_dtype dtype = sequence_dtype(c);
    if (!pn_is_given(c, 2)) c->args[2] = (pn_arg){.kind = PN_ARG_NUMBER, .number = pn_integer(1)};
    bool has_whole_steps = !is_real(&c->args[0]) && !is_real(&c->args[2]);
    bool is_whole = has_whole_steps && !is_real(&c->args[1]);
    bool in_integers = dtype == PN_I64 && (is_whole || !pn_is_torch_since(2, 14));
    int64_t count =
        c->op->flags == OPEN ? range_length(c, in_integers) : closed_range_length(c, dtype);
    if (count < 0) pn_refuse(b, "the bounds and the step make no range");
    pn_dtype wide = has_whole_steps || !pn_is_float(dtype) ? PN_I64
                    : pn_is_half(dtype)                    ? PN_F32
                                                           : PN_F64;
    pn_value *steps = pn_convert(b, pn_iota(b, count), wide);
    steps = pn_mul(b, steps, pn_filler_at(c, 2, wide));
    return_sequence(c, pn_add(b, pn_filler_at(c, 0, wide), steps));
}

// Each half counts from its own end.
pn_value *pn_evenly_spaced(pn_builder *b, pn_value *start, pn_value *end, pn_value *span,
                           int64_t count) {
    pn_value *i = pn_iota(b, count),
             *step = pn_div(b, span, pn_literal(b, span, (double)(count - 1)));
    pn_value *is_early = pn_lt(b, i, pn_position(b, count / 2));
    pn_value *steps = pn_select(b, is_early, i, pn_sub(b, i, pn_position(b, count - 1)));
    pn_value *distance = pn_mul(b, step, pn_convert(b, steps, step->dtype));
    return pn_add(b, pn_select(b, is_early, start, end), distance);
}

// (start, end, steps)
static void linspace(pn_call *c) {
    pn_builder *b = c->b;
    pn_dtype dtype = sequence_dtype(c), wide = pn_is_float(dtype) ? pn_math_dtype(dtype) : PN_F64;
    int64_t count = pn_integer_at(c, 2, 0);
    pn_value *start = pn_convert(b, pn_filler_at(c, 0, dtype), wide);
    pn_value *end = pn_convert(b, pn_filler_at(c, 1, dtype), wide);
    return_sequence(c, count <= 1 ? pn_broadcast(b, pn_filler_at(c, 0, dtype), PN_SIZES(count))
                                  : pn_evenly_spaced(b, start, end, pn_sub(b, end, start), count));
}

// (start, end, steps, base). The exponents are float64, since the power magnifies their rounding.
static void logspace(pn_call *c) {
    pn_builder *b = c->b;
    pn_dtype dtype = sequence_dtype(c);
    int64_t count = pn_integer_at(c, 2, 0);
    if (count <= 1) {
        c->args[0].number = pn_real(pow(pn_real_at(c, 3, 10), pn_real_at(c, 0, 0)));
        return_sequence(c, pn_broadcast(b, pn_filler_at(c, 0, dtype), PN_SIZES(count)));
        return;
    }
    pn_value *start = pn_convert(b, pn_filler_at(c, 0, dtype), PN_F64);
    pn_value *end = pn_convert(b, pn_filler_at(c, 1, dtype), PN_F64), *span = pn_sub(b, end, start);
    if (pn_is_float(dtype)) span = pn_convert(b, pn_convert(b, span, dtype), PN_F64);
    pn_value *exponents = pn_evenly_spaced(b, start, end, span, count);
    return_sequence(c, pn_pow(b, pn_operand_at(c, 3, PN_F64), exponents));
}

// Bessel's I0(2 sqrt(q)), by its power series. The terms are positive, and are enough up to I0(50).
static pn_value *kaiser_profile(pn_builder *b, pn_value *q) {
    pn_value *y = pn_literal(b, q, 1);
    for (int k = 60; k > 0; k--)
        y = pn_plus(b, pn_mul(b, y, pn_div(b, q, pn_literal(b, q, k * k))), 1);
    return y;
}

// (length, periodic?, beta?, dtype, ...), where the flags count the arguments before the dtype.
// PyTorch's other windows are made of operators, but this one calls a kernel of the CPU's.
static void kaiser_window(pn_call *c) {
    pn_builder *b = c->b;
    int given = (int)c->op->flags;
    int64_t length = pn_integer_at(c, 0, 0);
    double beta = given > 2 ? pn_real_at(c, 2, 0) : 12;
    pn_dtype dtype = pn_dtype_at(c, given, c->default_dtype), wide = pn_math_dtype(dtype);
    if (!pn_is_float(dtype) || !(fabs(beta) <= 50)) pn_refuse(b, "there is no such window");
    double span = (double)length - (given > 1 && !pn_flag_at(c, 1));
    pn_value *peak = pn_scalar(b, wide, pn_real(beta * beta / 4)), *q = peak;
    if (length > 1) {
        pn_value *i = pn_convert(b, pn_iota(b, length), wide);
        pn_value *rest = pn_sub(b, pn_literal(b, i, span), i);
        q = pn_mul(b, peak, pn_div(b, pn_mul(b, i, rest), pn_literal(b, i, span * span / 4)));
    }
    pn_value *window = pn_div(b, kaiser_profile(b, q), kaiser_profile(b, peak));
    pn_return(c, pn_broadcast(b, pn_convert(b, window, dtype), PN_SIZES(length)));
}

static void eye(pn_call *c) {
    int64_t rows = pn_integer_at(c, 0, 0), columns = pn_integer_at(c, 1, rows);
    pn_return(c, pn_identity(c->b, c->destination->dtype, rows, columns));
}

// Autograd's shorthand for a gradient of zeros, such as sgn's. Here they are ordinary zeros.
static void zeros(pn_call *c) {
    const pn_arg *sizes = &c->args[0];
    if (sizes->kind != PN_ARG_INTEGERS || sizes->count > PN_MAX_RANK) {
        pn_refuse(c->b, "there are too many dimensions");
        return;
    }
    pn_dtype dtype = pn_dtype_at(c, 1, c->default_dtype);
    pn_return(c, pn_zeros(c->b, dtype, (int)sizes->count, sizes->integers));
}

const pn_operator pn_factory_operators[] = {
    {"arange.start_out", arange, OPEN},
    {"range.out range.out_", arange, CLOSED},
    {"linspace.out", linspace},
    {"logspace.out", logspace},
    {"kaiser_window", kaiser_window, 1},
    {"kaiser_window.periodic", kaiser_window, 2},
    {"kaiser_window.beta", kaiser_window, 3},
    {"eye.out eye.m_out", eye},
    {"_efficientzerotensor", zeros},
    {0},
};
