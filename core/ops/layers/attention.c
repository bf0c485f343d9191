// Scaled dot-product attention, which reaches the device as the CPU's pair of fused operators.
#include "ir/compounds/attention.h"

#include <math.h>

#include "ops/forms/call.h"

// [batch, heads, length, ...] lies in memory with the heads inside the length.
static const int heads_inside[] = {0, 2, 1, 3};

// `query` is the position of the query, key and value, and `options` that of dropout_p, is_causal,
// attn_mask and scale.
static pn_attention_inputs inputs_at(pn_call *c, int query, int options) {
    pn_attention_inputs in = {0};
    in.query = pn_tensor_at(c, query);
    in.key = pn_tensor_at(c, query + 1);
    in.value = pn_tensor_at(c, query + 2);
    in.mask = pn_optional_tensor_at(c, options + 2);
    int64_t size = in.query->rank == 4 ? in.query->sizes[3] : 1;
    in.attributes = (pn_attention){.scale = pn_real_at(c, options + 3, 1 / sqrt((double)size)),
                                   .causal = pn_flag_at(c, options + 1)};
    if (pn_real_at(c, options, 0) != 0) pn_refuse(c->b, "fused attention has no dropout");
    if (in.value->rank != 4 || in.value->sizes[3] != size)
        pn_refuse(c->b, "the heads differ in size");
    if (in.mask && ((in.mask->rank != 2 && in.mask->rank != 4) ||
                    (in.mask->dtype != in.query->dtype && in.mask->dtype != PN_F32)))
        pn_refuse(c->b, "the mask has the wrong rank or dtype");
    return in;
}

// Rounds in the order that the primitive wrote, so that no transposed copy is made for it.
static pn_value *rounded(pn_builder *b, pn_value *x, pn_dtype dtype) {
    if (x->dtype == dtype) return x;
    return pn_transpose(b, pn_convert(b, pn_transpose(b, x, 1, 2), dtype), 1, 2);
}

static void attend(pn_call *c) {
    pn_attention_inputs in = inputs_at(c, 0, 3);
    pn_value *results[2];
    pn_attend(c->b, &in, results);
    pn_return_like(c, rounded(c->b, results[0], in.query->dtype), &c->args[0], PN_PRESERVE);
    pn_return_in_order(c, results[1], heads_inside);
}

static void attend_backward(pn_call *c) {
    pn_attention_inputs in = inputs_at(c, 1, 6);
    in.grad_out = pn_tensor_at(c, 0);
    in.out = pn_tensor_at(c, 4);
    in.logsumexp = pn_tensor_at(c, 5);
    pn_value *grads[3];
    pn_attend_backward(c->b, &in, grads);
    for (int i = 0; i < PN_LENGTH(grads); i++)
        pn_return_in_order(c, rounded(c->b, grads[i], in.query->dtype), heads_inside);
}

const pn_operator pn_attention_operators[] = {
    {"_scaled_dot_product_flash_attention_for_cpu", attend},
    {"_scaled_dot_product_flash_attention_for_cpu_backward", attend_backward},
    {0},
};
