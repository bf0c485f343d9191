// Attention and its gradients. Results belong to the builder (see builder.h).
#ifndef PN_IR_COMPOUNDS_ATTENTION_H
#define PN_IR_COMPOUNDS_ATTENTION_H

#include "ir/builder.h"

// Shaped as primitive.h says, except that `mask` broadcasts and may be NULL.
typedef struct pn_attention_inputs {
    pn_value *query, *key, *value, *mask;
    pn_attention attributes;
    pn_value *out, *logsumexp, *grad_out; // only for the gradients
    pn_value *seeds;                      // only for dropout
    // Only for an expansion: the i32 position of the first query, if these are a block of them.
    pn_value *first_query;
} pn_attention_inputs;

// Each gives the output and the logsumexp, or the gradients of the query, the key and the value.
// They have the math dtype, and all their axes in the order [batch, heads, length, size].
typedef void pn_attention_formula(pn_builder *b, const pn_attention_inputs *inputs,
                                  pn_value **results);

// As compounds.
pn_attention_formula pn_attend, pn_attend_backward;
// As products and a softmax, of inputs that a compound has accepted. With `grad_out`, it gives
// the gradients.
pn_attention_formula pn_attend_by_products;

// The seeds for a query, from two random i32s.
pn_value *pn_dropout_seeds(pn_builder *b, const pn_value *query, pn_value *first, pn_value *second);

// Between a PN_ATTENTION or a PN_ATTENTION_BACKWARD and those functions.
pn_attention_inputs pn_attention_inputs_of(const pn_value *compound);
void pn_order_as_compound(pn_builder *b, const pn_value *compound, pn_value **results);

static inline bool pn_is_attention(const pn_value *x) {
    return x->primitive == PN_ATTENTION || x->primitive == PN_ATTENTION_BACKWARD;
}

static inline bool pn_has_dropout(const pn_value *attention) {
    return ((const pn_attention *)attention->attributes)->dropped != 0;
}

// A product would carry an infinity or NaN across the causal mask, since 0 * NaN is NaN. So causal
// attention multiplies by only the finite part of the values, which has zeros for the rest.
pn_value *pn_finite_part(pn_builder *b, pn_value *x);
// This then adds the rest to just those rows of `out` that see it.
pn_value *pn_with_visible_rest(pn_builder *b, const pn_attention_inputs *inputs, pn_value *out);

#endif
