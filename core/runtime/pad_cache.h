// What the pad pass made of recent graphs, and what it has learnt. A model's layers are equal
// graphs, so the pass runs once for all of them at each new size.
#ifndef PN_RUNTIME_PAD_CACHE_H
#define PN_RUNTIME_PAD_CACHE_H

#include "passes/pad/choice.h"
#include "passes/pad/pad.h"
#include "runtime/schedule.h"

enum { PN_PAD_CACHE_ENTRIES = 256, PN_MADE_GRAPHS = 4096 };

// A padded graph that has been made. A newer one may take its place.
typedef struct pn_made_graph {
    uint64_t hash;
    bool has_looked_ahead; // the graph for its next bucket has been made too
} pn_made_graph;

// It owns all that it points to.
typedef struct pn_pad_entry {
    uint64_t key;
    pn_graph *exact;
    pn_padding *given; // of each input
    pn_padded_graph padded;
    uint64_t hash;     // of the padded graph
    pn_patch *patches; // for each of its nodes
    pn_graph *ahead;   // the same for the next bucket, until someone takes it to compile; or NULL
} pn_pad_entry;

// It owns its entries. Zeroed, it is empty.
typedef struct pn_pad_cache {
    pn_history history;
    pn_pad_entry entries[PN_PAD_CACHE_ENTRIES]; // a ring
    int64_t oldest, next, node_count;
    pn_made_graph made[PN_MADE_GRAPHS];
} pn_pad_cache;

// The caller borrows `*entry` until the next call. It is NULL if the graph is to run as it is, on
// inputs that have no padding.
pn_status pn_pad_cache_get(pn_pad_cache *cache, const pn_graph *graph, uint64_t hash,
                           const pn_circumstances *circumstances, pn_pad_entry **entry);
void pn_pad_cache_clear(pn_pad_cache *cache);

#endif
