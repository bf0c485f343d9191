// Attention and its gradients. Results belong to the builder (see builder.h).
#ifndef PN_IR_COMPOUNDS_ATTENTION_H
#define PN_IR_COMPOUNDS_ATTENTION_H

#include "ir/builder.h"

// Shaped as primitive.h says, except that `mask` broadcasts and may be NULL.
typedef struct pn_attention_inputs {
    pn_value *query, *key, *value, *mask;
    pn_attention attributes;
} pn_attention_inputs;

// Results have the math dtype, and all their axes in the order [batch, heads, length, size].
void pn_attend(pn_builder *b, const pn_attention_inputs *inputs, pn_value **out,
               pn_value **logsumexp);
// `grads` receives those of the query, the key and the value.
void pn_attend_backward(pn_builder *b, const pn_attention_inputs *inputs, pn_value *out,
                        pn_value *logsumexp, pn_value *grad_out, pn_value **grads);

// Those of a PN_ATTENTION or a PN_ATTENTION_BACKWARD.
pn_attention_inputs pn_attention_inputs_of(const pn_value *compound);

// A product would carry an infinity or NaN across the causal mask, since 0 * NaN is NaN. So causal
// attention multiplies by only the finite part of the values, which has zeros for the rest.
pn_value *pn_finite_part(pn_builder *b, pn_value *x);
// This then adds the rest to just those rows of out[batch, heads, queries, size] that see it.
pn_value *pn_with_visible_rest(pn_builder *b, const pn_attention_inputs *inputs, pn_value *out);

#endif
