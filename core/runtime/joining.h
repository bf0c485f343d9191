// Whether a recording's collectives join the programs around them. They may only if every rank of
// the group is about to replay the same graph, so the ranks are asked before each replay.
#ifndef PN_RUNTIME_JOINING_H
#define PN_RUNTIME_JOINING_H

#include "runtime/stream.h"

// A graph in which the collectives of one group are joined. It has a reference to both graphs.
// Zeroed, it is empty.
typedef struct pn_joined_graph {
    pn_graph *original;
    pn_graph *graph; // NULL if none can be joined
    uint64_t hash;
} pn_joined_graph;

// Does nothing if it is of that graph already.
pn_status pn_joined_graph_update(pn_joined_graph *joined, pn_graph *original);
void pn_joined_graph_free(pn_joined_graph *joined);

// Waits for the other ranks' answer. Other threads may use the stream meanwhile.
pn_status pn_propose_joining(pn_stream *stream, const pn_joined_graph *joined, bool *is_agreed);

#endif
