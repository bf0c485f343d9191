// The suspect is the first dimension that differs from the last graph of the same outline. That is
// nearly always a dimension of an input, or of the first view of one, so users can recognise it.
#include "runtime/churn.h"

#include <stdlib.h>
#include <string.h>

#include "base/dtype.h"

static void explain(const struct pn_churn_slot *slot, const pn_value *node, int axis,
                    pn_text *warning) {
    pn_put(warning, "Ponte keeps compiling the same graph, because dimension %d of a %s[", axis,
           pn_dtype_name(node->dtype));
    pn_put_integers(warning, node->rank, node->sizes);
    pn_put(warning, "] tensor keeps changing: it has been ");
    pn_put_integers(warning, PN_CHURN_RECOMPILES + 1, slot->history);
    if (node->primitive != PN_INPUT && node->origin) pn_put(warning, ", in %s", node->origin);
    pn_put(warning, ". Ponte is not padding that size, so pad it to a few fixed ones yourself.");
}

static void blame(pn_churn *churn, struct pn_churn_slot *slot, int64_t at, const pn_value *node,
                  int axis, pn_text *warning) {
    if (slot->changes >= PN_CHURN_RECOMPILES) return;
    // Sizes that change together blame the first of them; an earlier one takes over.
    if (slot->changes == 0 || at < slot->suspect) {
        slot->suspect = at;
        slot->changes = 0;
        slot->history[0] = slot->sizes[at];
    }
    if (at != slot->suspect) return;
    slot->history[++slot->changes] = node->sizes[axis];
    if (slot->changes < PN_CHURN_RECOMPILES || warning->length > 0 ||
        memcmp(churn->reported, slot->history, sizeof slot->history) == 0)
        return;
    memcpy(churn->reported, slot->history, sizeof slot->history);
    explain(slot, node, axis, warning);
}

void pn_churn_observe(pn_churn *churn, const pn_graph *graph, pn_text *warning) {
    int64_t size_count = 0, at = 0;
    for (int64_t i = 0; i < graph->node_count; i++)
        size_count += graph->nodes[i]->rank;
    uint64_t outline = pn_graph_outline(graph);
    struct pn_churn_slot *slot = &churn->slots[(outline >> 32) % PN_CHURN_SLOTS];
    bool is_known = slot->sizes && slot->outline == outline && slot->size_count == size_count;
    if (!is_known) {
        free(slot->sizes);
        *slot = (struct pn_churn_slot){outline, size_count, calloc((size_t)size_count + 1, 8)};
        if (!slot->sizes) return; // it is only advice
    }
    for (int i = 0; i < graph->node_count; i++)
        for (int axis = 0; axis < graph->nodes[i]->rank; axis++, at++) {
            const pn_value *node = graph->nodes[i];
            if (is_known && !node->is_padded && slot->sizes[at] != node->sizes[axis])
                blame(churn, slot, at, node, axis, warning);
            slot->sizes[at] = node->sizes[axis];
        }
}

void pn_churn_free(pn_churn *churn) {
    for (int i = 0; i < PN_CHURN_SLOTS; i++)
        free(churn->slots[i].sizes);
    *churn = (pn_churn){0};
}
