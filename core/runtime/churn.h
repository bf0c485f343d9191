// Notices when one graph is compiled again and again because a dimension keeps changing. It owns
// the shapes that it remembers; zeroed, it has seen nothing.
#ifndef PN_RUNTIME_CHURN_H
#define PN_RUNTIME_CHURN_H

#include "base/text.h"
#include "ir/graph.h"

enum { PN_CHURN_SLOTS = 256, PN_CHURN_RECOMPILES = 14 }; // more than padding needs to begin

typedef struct pn_churn {
    // Graphs that differ only in their sizes share a slot.
    struct pn_churn_slot {
        uint64_t outline;
        int64_t size_count, *sizes; // of every node of the latest
        int64_t suspect;            // which of those changed last time
        int changes;
        int64_t history[PN_CHURN_RECOMPILES + 1];
    } slots[PN_CHURN_SLOTS];
    // The history that was last warned of: one changing size usually runs through several graphs.
    int64_t reported[PN_CHURN_RECOMPILES + 1];
} pn_churn;

// Call for each new graph. Appends a warning when one dimension has changed too often, only once.
void pn_churn_observe(pn_churn *churn, const pn_graph *graph, pn_text *warning);
void pn_churn_free(pn_churn *churn);

#endif
