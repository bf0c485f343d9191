// How each primitive computes on padded values.
#ifndef PN_PASSES_PAD_RULES_H
#define PN_PASSES_PAD_RULES_H

#include "passes/pad/padded.h"

// Records a node, whose operands and result are padded as axes.h asks, and sets the result's value.
// It may change the operands, and lessen the result's capacity. `values` has room for one more than
// the operands. Values belong to the builder.
void pn_apply_rule(pn_builder *b, const pn_value *node, pn_padded *operands, pn_value **values,
                   pn_padded *result);

// x's bytes as another dtype, in a value for `shape`.
pn_value *pn_reinterpreted(pn_builder *b, const pn_padded *x, pn_dtype dtype,
                           const pn_padded *shape);

#endif
