// Each of a chip's limits is worked around with other primitives that give the same result. What no
// rewrite can mend is refused when it is recorded, while the CPU can still take the call.
#include "ir/compounds/fourier.h"
#include "ir/formulas.h"
#include "passes/attention.h"
#include "passes/digits.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

static bool is_beyond_limits(const void *context, const pn_value *node) {
    const pn_limits *limits = context;
    if (pn_is_attention(node)) return limits->attends_by_cudnn;
    // Ranks must run the same module, so it takes a whole buffer. Padding may have made that a
    // view.
    if (node->primitive == PN_COLLECTIVE)
        return !pn_is_computed(node->operands[0]) && node->operands[0]->primitive != PN_INPUT;
    if (node->primitive == PN_FOURIER)
        return limits->has_short_fourier && !pn_is_short_fourier(node->sizes[0], node->sizes[1]);
    if (node->primitive == PN_DOT)
        return limits->dtypes_without_dot >> node->dtype & 1 ||
               (limits->lacks_mixed_dot && node->operands[0]->dtype != node->dtype);
    if (node->primitive == PN_SCATTER)
        return limits->scatters_only_floats && node->variant != PN_SCATTER_REPLACE &&
               !pn_is_float(node->dtype);
    return node->primitive == PN_CONVERT && limits->converts_by_rounding &&
           pn_is_float(node->operands[0]->dtype) && pn_is_integer(node->dtype);
}

static pn_value *legal_form(pn_builder *b, const pn_value *node) {
    pn_value **x = node->operands;
    if (node->primitive == PN_SCATTER) return pn_scatter_in_floats(b, node);
    if (node->primitive == PN_DOT && !pn_is_float(node->dtype)) return pn_dot_in_floats(b, node);
    if (node->primitive == PN_DOT) {
        x[0] = pn_widen(b, x[0]);
        x[1] = pn_widen(b, x[1]);
    } else if (node->primitive == PN_COLLECTIVE) {
        x[0] = pn_copy(b, x[0]);
    } else {
        x[0] = pn_trunc(b, pn_widen(b, pn_opaque(b, x[0])));
    }
    return pn_record(b, node);
}

static void replace(const void *context, pn_builder *b, const pn_value *node, pn_value **results) {
    if (pn_is_attention(node))
        pn_attend_by_cudnn(b, node, results);
    else if (node->primitive == PN_FOURIER)
        pn_expand_opaquely(b, pn_shorten_fourier, node, results);
    else
        results[0] = legal_form(b, node);
}

pn_status pn_legalize(pn_graph *graph, const pn_limits *limits, pn_graph **legal) {
    return pn_rewrite(graph, &(pn_rewrite_rule){is_beyond_limits, replace, limits}, legal);
}
