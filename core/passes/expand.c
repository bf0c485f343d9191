// A compound is recorded whole, so that each target can choose: its own kernel, or the expansion.
#include "ir/compounds/compound.h"
#include "passes/attention.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

static bool lacks_kernel(const void *context, const pn_value *node) {
    const unsigned *kernels = context;
    return pn_is_compound(node->primitive) &&
           !(kernels[node->primitive] >> node->operands[0]->dtype & 1);
}

static void replace(const void *context, pn_builder *b, const pn_value *node, pn_value **results) {
    if (pn_is_attention(node))
        pn_attend_in_blocks(b, node, results);
    else
        pn_expand_opaquely(b, pn_expand_compound, node, results);
}

pn_status pn_expand(pn_graph *graph, const unsigned *kernels, pn_graph **expanded) {
    return pn_rewrite(graph, &(pn_rewrite_rule){lacks_kernel, replace, kernels}, expanded);
}
