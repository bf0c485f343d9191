// Scaled dot-product attention. It reaches the device as the CPU's pair of fused operators, or with
// dropout as the pair that PyTorch leaves to other devices.
#include "ir/compounds/attention.h"

#include <math.h>

#include "ops/forms/call.h"
#include "ops/random/draws.h"

// [batch, heads, length, ...] lies in memory with the heads inside the length.
static const int heads_inside[] = {0, 2, 1, 3};

// Where an operator has each argument. The key and the value follow the query, is_causal follows
// dropout_p, and the logsumexp follows the output.
typedef struct positions {
    int query, dropout, mask, scale, out;
} positions;

static pn_attention_inputs inputs_at(pn_call *c, positions at) {
    pn_attention_inputs in = {0};
    in.query = pn_tensor_at(c, at.query);
    in.key = pn_tensor_at(c, at.query + 1);
    in.value = pn_tensor_at(c, at.query + 2);
    in.mask = pn_optional_tensor_at(c, at.mask);
    if (at.out) {
        in.grad_out = pn_tensor_at(c, 0);
        in.out = pn_tensor_at(c, at.out);
        in.logsumexp = pn_tensor_at(c, at.out + 1);
    }
    int64_t size = in.query->rank == 4 ? in.query->sizes[3] : 1;
    in.attributes = (pn_attention){.scale = pn_real_at(c, at.scale, 1 / sqrt((double)size)),
                                   .causal = pn_flag_at(c, at.dropout + 1)};
    if (in.value->rank != 4 || in.value->sizes[3] != size)
        pn_refuse(c->b, "the heads differ in size");
    if (in.mask && ((in.mask->rank != 2 && in.mask->rank != 4) ||
                    (in.mask->dtype != in.query->dtype && in.mask->dtype != PN_F32)))
        pn_refuse(c->b, "the mask has the wrong rank or dtype");
    return in;
}

static pn_attention_inputs inputs_without_dropout(pn_call *c, positions at) {
    if (pn_real_at(c, at.dropout, 0) != 0) pn_refuse(c->b, "fused attention has no dropout");
    return inputs_at(c, at);
}

// `random` is two i64s of rank 0.
static pn_attention_inputs inputs_with_dropout(pn_call *c, positions at, pn_value *const *random) {
    pn_builder *b = c->b;
    pn_attention_inputs in = inputs_at(c, at);
    double share = pn_real_at(c, at.dropout, 0);
    if (!(share >= 0 && share < 1) || random[0]->rank != 0 || random[1]->rank != 0)
        pn_refuse(b, "the dropout or its seed is out of range");
    in.attributes.dropped = b->status == PN_OK ? (int64_t)(share * 0x1p32) : 0;
    if (in.attributes.dropped)
        in.seeds = pn_dropout_seeds(b, in.query, pn_convert(b, random[0], PN_I32),
                                    pn_convert(b, random[1], PN_I32));
    return in;
}

// Rounds in the order that the primitive wrote, so that no transposed copy is made for it.
static pn_value *rounded(pn_builder *b, pn_value *x, pn_dtype dtype) {
    if (x->dtype == dtype) return x;
    return pn_transpose(b, pn_convert(b, pn_transpose(b, x, 1, 2), dtype), 1, 2);
}

// Gives the logsumexp.
static pn_value *return_output(pn_call *c, pn_attention_inputs in) {
    pn_value *results[2];
    pn_attend(c->b, &in, results);
    pn_return_like(c, rounded(c->b, results[0], in.query->dtype), &c->args[0], PN_PRESERVE);
    return results[1];
}

static void attend(pn_call *c) {
    pn_attention_inputs in = inputs_without_dropout(c, (positions){0, 3, 5, 6});
    pn_return_in_order(c, return_output(c, in), heads_inside);
}

static void attend_backward(pn_call *c) {
    pn_attention_inputs in = inputs_without_dropout(c, (positions){1, 6, 8, 9, 4});
    pn_value *grads[3];
    pn_attend_backward(c->b, &in, grads);
    for (int i = 0; i < PN_LENGTH(grads); i++)
        pn_return_in_order(c, rounded(c->b, grads[i], in.query->dtype), heads_inside);
}

// The results that are undefined are for sequences of several lengths, and for debugging.
static void attend_with_dropout(pn_call *c) {
    pn_sample sample = pn_sample_of(c, PN_F32, 0, NULL);
    pn_value *random[2];
    for (int i = 0; i < 2; i++)
        random[i] = pn_draw_bits(&sample);
    pn_attention_inputs in = inputs_with_dropout(c, (positions){0, 4, 3, 7}, random);
    pn_return(c, return_output(c, in));
    if (c->b->status != PN_OK) return;
    pn_return_undefined(c);
    pn_return_undefined(c);
    pn_return_number(c, pn_integer(in.query->sizes[2]));
    pn_return_number(c, pn_integer(in.key->sizes[2]));
    pn_return(c, random[0]);
    pn_return(c, random[1]);
    pn_return_undefined(c);
}

static void attend_with_dropout_backward(pn_call *c) {
    pn_value *random[2], *grads[3];
    for (int i = 0; i < 2; i++)
        random[i] = pn_tensor_at(c, 14 + i);
    int64_t is_wanted[4];
    pn_integers_at(c, 5, 4, is_wanted);
    if (is_wanted[3]) pn_refuse(c->b, "the mask has no gradient");
    pn_attention_inputs in = inputs_with_dropout(c, (positions){1, 12, 4, 16, 6}, random);
    pn_attend_backward(c->b, &in, grads);
    for (int i = 0; i < PN_LENGTH(grads); i++)
        pn_return_like(c, rounded(c->b, grads[i], in.query->dtype), &c->args[1 + i], PN_PRESERVE);
    pn_return_undefined(c);
}

const pn_operator pn_attention_operators[] = {
    {"_scaled_dot_product_flash_attention_for_cpu", attend},
    {"_scaled_dot_product_flash_attention_for_cpu_backward", attend_backward},
    {"_scaled_dot_product_fused_attention_overrideable", attend_with_dropout},
    {"_scaled_dot_product_fused_attention_overrideable_backward", attend_with_dropout_backward},
    {0},
};
