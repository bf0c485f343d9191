// What the passes share: recording a graph again, node by node, with the builder that lowerings
// use. Values belong to that builder.
#ifndef PN_PASSES_REWRITE_H
#define PN_PASSES_REWRITE_H

#include "ir/compounds/compound.h"

typedef struct pn_rewrite_rule {
    bool (*applies)(const void *context, const pn_value *node);
    // Records each result of a node, whose operands are the builder's. After a failure it
    // need not set them.
    void (*replace)(const void *context, pn_builder *b, const pn_value *node, pn_value **results);
    const void *context;
} pn_rewrite_rule;

// Applies the rule throughout a graph and its regions. The caller releases `*rewritten`.
pn_status pn_rewrite(pn_graph *graph, const pn_rewrite_rule *rule, pn_graph **rewritten);

// For an operand that a rule takes views or conversions of. The builder would fold its argument
// into those, so if it has one, this gives a copy.
pn_value *pn_opaque(pn_builder *b, pn_value *x);
// Records an expansion of a node, all of whose operands it makes opaque.
void pn_expand_opaquely(pn_builder *b, pn_expansion *expansion, const pn_value *node,
                        pn_value **results);

static inline pn_builder pn_builder_for_pass(void) {
    return (pn_builder){.settings.largest_bytes = INT64_MAX};
}

// Gives `value` the role that `node` had: it is an update of `earlier`, unless that is NULL, and
// perhaps an output.
void pn_take_role(pn_builder *b, pn_value *value, const pn_value *node, pn_value *earlier,
                  bool is_output);

#endif
