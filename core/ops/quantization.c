// Fake quantization, with which a model is trained for integer hardware: floats are rounded to the
// levels that an integer could hold, and stay floats. A mask of the elements that were within range
// is all that the gradient needs. As on the CPU, a scale is float32 whatever the input is.
#include "ops/call.h"
#include "ops/folding.h"
#include "ops/formulas.h"

// Level i, from `least` to `most`, stands for (i - zero) * scale.
typedef struct levels {
    pn_value *scale, *zero; // f32 and i64; they broadcast to the input
    int64_t least, most;
    bool is_per_channel; // only then does the CPU give float64 its own precision
} levels;

// Reads (quant_min, quant_max) from argument `i` on.
static levels levels_at(pn_call *c, int i) {
    levels q = {.least = pn_integer_at(c, i, 0), .most = pn_integer_at(c, i + 1, 0)};
    if (q.least > q.most) pn_refuse(c->b, "there are no levels");
    return q;
}

// `is_enabled` may be NULL, for always.
static void return_quantized(pn_call *c, const levels *q, pn_value *is_enabled) {
    pn_builder *b = c->b;
    pn_value *self = pn_tensor_at(c, 0);
    if (!pn_is_float(self->dtype)) pn_refuse(b, "only floats can be quantized");
    pn_folding f = pn_folding_of(b, self, 0);
    pn_value *x = pn_arrange(&f, self), *scale = pn_arrange(&f, q->scale);
    pn_value *zero = pn_arrange_as(&f, q->zero, x->dtype);
    pn_value *least = pn_scalar(b, x->dtype, pn_integer(q->least));
    pn_value *most = pn_scalar(b, x->dtype, pn_integer(q->most));
    pn_value *level = pn_mul(b, x, pn_convert(b, pn_reciprocal(b, scale), x->dtype));
    level = pn_add(b, zero, pn_round(b, level));
    pn_value *reaches_least = pn_ge(b, level, least);
    pn_value *is_within = pn_and(b, reaches_least, pn_le(b, level, most));
    level = pn_select(b, reaches_least, pn_min(b, level, most), least);
    if (q->is_per_channel) scale = pn_convert(b, scale, x->dtype);
    pn_value *y = pn_mul(b, pn_convert(b, pn_sub(b, level, zero), scale->dtype), scale);
    if (is_enabled) {
        y = pn_select(b, is_enabled, pn_convert(b, y, x->dtype), x);
        is_within = pn_or(b, is_within, pn_not(b, is_enabled));
    }
    pn_return_like(c, pn_restore(&f, y, self->dtype), &c->args[0], PN_PRESERVE);
    pn_return_like(c, pn_restore(&f, is_within, PN_BOOL), &c->args[0], PN_PRESERVE);
}

// (self, scale, zero_point, quant_min, quant_max)
static void by_numbers(pn_call *c) {
    levels q = levels_at(c, 3);
    int64_t zero = pn_integer_at(c, 2, 0);
    if (zero < q.least || zero > q.most) pn_refuse(c->b, "the zero point is not a level");
    q.scale = pn_operand_at(c, 1, PN_F32);
    q.zero = pn_operand_at(c, 2, PN_I64);
    return_quantized(c, &q, NULL);
}

static pn_value *sole_element(pn_call *c, int i, pn_dtype dtype) {
    return pn_reshape(c->b, pn_operand_at(c, i, dtype), 0, NULL);
}

// (self, scale, zero_point, fake_quant_enabled, quant_min, quant_max)
static void by_tensors(pn_call *c) {
    levels q = levels_at(c, 4);
    q.scale = sole_element(c, 1, PN_F32);
    q.zero = sole_element(c, 2, PN_I64);
    return_quantized(c, &q, pn_convert(c->b, sole_element(c, 3, PN_I64), PN_BOOL));
}

// (self, scale, zero_point, axis, quant_min, quant_max)
static void by_channel(pn_call *c) {
    pn_builder *b = c->b;
    levels q = levels_at(c, 4);
    pn_value *x = pn_tensor_at(c, 0), *scale = pn_tensor_at(c, 1), *zero = pn_tensor_at(c, 2);
    int64_t axis = pn_integer_at(c, 3, 0), sizes[PN_MAX_RANK];
    if (axis < 0 || axis >= x->rank || scale->dtype != PN_F32 || zero->dtype != PN_I32 ||
        !pn_has_shape(scale, 1, &x->sizes[axis]) || !pn_same_shape(zero, scale) || zero->count == 0)
        pn_refuse(b, "each channel needs a float32 scale and an int32 zero point");
    for (int i = 0; i < x->rank; i++)
        sizes[i] = i == axis ? x->sizes[i] : 1;
    zero = pn_convert(b, zero, PN_I64);
    pn_value *is_level = pn_ge(b, zero, pn_operand_at(c, 4, PN_I64));
    is_level = pn_and(b, is_level, pn_le(b, zero, pn_operand_at(c, 5, PN_I64)));
    pn_check check = {PN_FAILED, "fake_quantize_per_channel_affine: `zero_point` ",
                      " must be between `quant_min` and `quant_max`."};
    q.is_per_channel = true;
    q.scale = pn_reshape(b, scale, x->rank, sizes);
    q.zero = pn_reshape(b, pn_checked(b, zero, is_level, &check), x->rank, sizes);
    return_quantized(c, &q, NULL);
}

const pn_operator pn_quantization_operators[] = {
    {"fake_quantize_per_tensor_affine_cachemask", by_numbers},
    {"_fake_quantize_per_tensor_affine_cachemask_tensor_qparams", by_tensors},
    {"fake_quantize_per_channel_affine_cachemask", by_channel},
    {0},
};
