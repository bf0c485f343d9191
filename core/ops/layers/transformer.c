// What nn.MultiheadAttention and nn.TransformerEncoderLayer call in inference. Their masks are true
// where a position is hidden, and a row with every position hidden gives NaN.
#include "ir/compounds/attention.h"
#include "ir/formulas.h"
#include "ops/forms/call.h"
#include "ops/layers/softmax.h"

// The values of a mask_type argument: how a mask relates to scores[batch, heads, length, length].
enum { BY_QUERY_AND_KEY, BY_BATCH_AND_KEY, BY_ELEMENT };

// The mask, such that it broadcasts to the scores. `type` is the position of that argument.
static pn_value *hidden_among(pn_call *c, pn_value *mask, int type, int rank,
                              const int64_t *sizes) {
    int64_t kind = mask->rank == 2 && rank == 4 ? pn_integer_at(c, type, -1) : BY_ELEMENT;
    bool fits =
        kind == BY_ELEMENT
            ? pn_has_shape(mask, rank, sizes)
            : (kind == BY_QUERY_AND_KEY || kind == BY_BATCH_AND_KEY) && sizes[2] == sizes[3] &&
                  pn_has_shape(mask, PN_SIZES(sizes[kind == BY_BATCH_AND_KEY ? 0 : 2], sizes[3]));
    if (!fits || mask->dtype != PN_BOOL) return pn_refuse(c->b, "the mask does not fit the scores");
    if (kind != BY_BATCH_AND_KEY) return mask;
    return pn_reshape(c->b, mask, PN_SIZES(sizes[0], 1, 1, sizes[3]));
}

// In the math dtype. `hidden` may be NULL.
static pn_value *weights_of(pn_builder *b, pn_value *scores, pn_value *hidden, int axis) {
    pn_folding f = pn_folding_of(b, scores, 1U << axis);
    pn_value *x = pn_arrange(&f, scores);
    if (hidden) x = pn_replace(b, x, pn_arrange(&f, hidden), -INFINITY);
    return pn_restore(&f, pn_softmax_over(&f, x), x->dtype);
}

static int axis_or_last(pn_call *c, int i, int rank) {
    return pn_wrap_axis(c->b, pn_integer_at(c, i, -1), rank);
}

// (self, mask, dim, mask_type)
static void masked_softmax(pn_call *c) {
    pn_builder *b = c->b;
    pn_value *x = pn_tensor_at(c, 0);
    if (!pn_is_float(x->dtype)) pn_refuse(b, "only floats have a softmax");
    pn_value *hidden = hidden_among(c, pn_tensor_at(c, 1), 3, x->rank, x->sizes);
    pn_value *weights = weights_of(b, x, hidden, axis_or_last(c, 2, x->rank));
    pn_return_like(c, pn_convert(b, weights, x->dtype), &c->args[0], PN_PRESERVE);
}

// (grad_output, output, mask, dim)
static void masked_softmax_backward(pn_call *c) {
    pn_builder *b = c->b;
    pn_value *grad_output = pn_tensor_at(c, 0), *output = pn_tensor_at(c, 1);
    pn_value *mask = pn_tensor_at(c, 2);
    if (!pn_is_float(output->dtype) || grad_output->dtype != output->dtype ||
        !pn_same_shape(grad_output, output) || !pn_same_shape(mask, output))
        pn_refuse(b, "the gradient and the mask do not match the output");
    pn_folding f = pn_folding_of(b, output, 1U << axis_or_last(c, 3, output->rank));
    pn_value *grad = pn_arrange(&f, grad_output), *y = pn_arrange(&f, output);
    pn_value *hidden = pn_arrange(&f, mask);
    pn_value *mean = pn_sum_over(&f, pn_replace(b, pn_mul(b, grad, y), hidden, 0));
    grad = pn_replace(b, pn_mul(b, y, pn_sub(b, grad, mean)), hidden, 0);
    pn_return(c, pn_restore(&f, grad, output->dtype));
}

// x[batch, length, heads * size] as [batch, heads, length, size].
static pn_value *split_heads(pn_builder *b, pn_value *x, int64_t heads) {
    if (x->rank != 3 || heads < 1 || x->sizes[2] % heads != 0 || !pn_is_float(x->dtype))
        return pn_refuse(b, "the embedding does not divide among the heads");
    x = pn_reshape(b, x, PN_SIZES(x->sizes[0], x->sizes[1], heads, x->sizes[2] / heads));
    return pn_transpose(b, x, 1, 2);
}

// The query's, the key's or the value's share of packed projections.
static pn_value *third_of(pn_builder *b, pn_value *x, int axis, int part) {
    if (axis >= x->rank || x->sizes[axis] % 3 != 0)
        return pn_refuse(b, "the projections are not three");
    return pn_slice(b, x, axis, part * (x->sizes[axis] / 3), x->sizes[axis] / 3);
}

// (qkv, qkv_bias, num_heads)
static void bias_and_split(pn_call *c) {
    pn_builder *b = c->b;
    pn_value *packed = pn_tensor_at(c, 0), *bias = pn_tensor_at(c, 1);
    int64_t heads = pn_integer_at(c, 2, 0);
    if (packed->rank != 3 || bias->dtype != packed->dtype ||
        !pn_has_shape(bias, 1, packed->sizes + 2))
        pn_refuse(b, "the bias does not match the projections");
    for (int part = 0; part < 3; part++) {
        pn_value *x = pn_widen(b, third_of(b, packed, 2, part));
        x = split_heads(b, pn_add(b, x, pn_widen(b, third_of(b, bias, 0, part))), heads);
        if (part == 0 && b->status == PN_OK) x = pn_times(b, x, 1 / sqrt((double)x->sizes[3]));
        if (!pn_is_float(packed->dtype)) pn_refuse(b, "only floats can be attended to");
        pn_return(c, pn_convert(b, x, packed->dtype));
    }
}

// Of x[batch, length, width], by a square weight.
static pn_value *projection(pn_builder *b, pn_value *x, pn_value *weight, pn_value *bias) {
    int64_t width = x->rank == 3 ? x->sizes[2] : 0;
    if (x->rank != 3 || !pn_has_shape(weight, PN_SIZES(width, width)) ||
        !pn_has_shape(bias, 1, &width) || bias->dtype != x->dtype)
        return pn_refuse(b, "a projection does not match the embedding");
    pn_value *rows = pn_reshape(b, x, PN_SIZES(x->sizes[0] * x->sizes[1], width));
    pn_value *y = pn_dot(b, rows, pn_transpose(b, weight, 0, 1));
    y = pn_convert(b, pn_add(b, y, pn_widen(b, bias)), x->dtype);
    return pn_reshape(b, y, 3, x->sizes);
}

// Attention that never holds the weights.
static pn_value *attend(pn_builder *b, pn_attention_inputs in, pn_value *hidden) {
    pn_value *results[2];
    if (hidden) in.mask = pn_replace(b, pn_literal(b, in.query, 0), hidden, -INFINITY);
    pn_attend(b, &in, results);
    pn_value *out = pn_transpose(b, results[0], 1, 2);
    if (!hidden) return out;
    pn_value *sees_nothing = pn_reduce(b, PN_FOLD_MIN, hidden, 1U << (hidden->rank - 1));
    if (hidden->rank == 2) sees_nothing = pn_unsqueeze(b, pn_unsqueeze(b, sees_nothing, 0), 0);
    return pn_replace(b, out, pn_transpose(b, sees_nothing, 1, 2), NAN);
}

static void multi_head_attention(pn_call *c) {
    enum { WIDTH = 3, HEADS, WEIGHT, BIAS, OUT_WEIGHT, OUT_BIAS, MASK, WEIGHS, AVERAGES, TYPE };
    pn_builder *b = c->b;
    pn_value *query = pn_tensor_at(c, 0), *inputs[3];
    int64_t heads = pn_integer_at(c, HEADS, 0);
    for (int i = 0; i < 3; i++) {
        pn_value *x = pn_tensor_at(c, i), *weight = third_of(b, pn_tensor_at(c, WEIGHT), 0, i);
        if (x->rank != 3 || !pn_same_shape(x, query) || x->sizes[2] != pn_integer_at(c, WIDTH, 0))
            pn_refuse(b, "the query, key and value do not match");
        x = projection(b, x, weight, third_of(b, pn_tensor_at(c, BIAS), 0, i));
        inputs[i] = split_heads(b, x, heads);
    }
    if (b->status != PN_OK || query->count == 0) {
        pn_return(c, query);
        pn_return_undefined(c);
        return;
    }
    int64_t batch = query->sizes[0], length = query->sizes[1];
    pn_attention_inputs in = {inputs[0], inputs[1], inputs[2], NULL,
                              (pn_attention){.scale = 1 / sqrt((double)inputs[0]->sizes[3])}};
    pn_value *hidden = pn_optional_tensor_at(c, MASK), *weights = NULL, *out;
    if (hidden)
        hidden = hidden_among(c, pn_convert(b, hidden, PN_BOOL), TYPE,
                              PN_SIZES(batch, heads, length, length));
    if (pn_flag_at(c, WEIGHS)) {
        pn_value *scores = pn_dot(b, in.query, pn_transpose(b, in.key, 2, 3));
        weights = weights_of(b, pn_times(b, scores, in.attributes.scale), hidden, 3);
        out = pn_transpose(b, pn_dot(b, pn_convert(b, weights, query->dtype), in.value), 1, 2);
        if (pn_flag_at(c, AVERAGES)) {
            weights = pn_times(b, pn_reduce(b, PN_FOLD_SUM, weights, 1 << 1), 1 / (double)heads);
            weights = pn_reshape(b, weights, PN_SIZES(batch, length, length));
        }
        weights = pn_convert(b, weights, query->dtype);
    } else {
        out = attend(b, in, hidden);
    }
    out = pn_reshape(b, pn_convert(b, out, query->dtype), 3, query->sizes);
    pn_return(c, projection(b, out, pn_tensor_at(c, OUT_WEIGHT), pn_tensor_at(c, OUT_BIAS)));
    pn_return(c, weights);
}

const pn_operator pn_transformer_operators[] = {
    {"_masked_softmax", masked_softmax},
    {"_masked_softmax_backward", masked_softmax_backward},
    {"_transform_bias_rescale_qkv", bias_and_split},
    {"_native_multi_head_attention", multi_head_attention},
    {0},
};
