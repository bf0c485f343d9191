// The passes: pure functions from a graph to a graph, which run only when no schedule is cached.
//
// The caller releases what a pass gives, which is the graph itself if there was nothing to do. A
// pass never refuses a graph, and fails only for want of memory. It may not look at an argument,
// since later runs have others.
#ifndef PN_PASSES_PASSES_H
#define PN_PASSES_PASSES_H

#include "base/list.h"
#include "chips/chip.h"
#include "ir/graph.h"

// These two keep the inputs and the outputs, in their order.

// Replaces each compound with its expansion, unless the target has a kernel for it. `kernels` has a
// set of dtypes for each primitive, in which a compound's first operand is looked up.
pn_status pn_expand(pn_graph *graph, const unsigned *kernels, pn_graph **expanded);
// Rewrites what a chip would compute wrongly, or not at all.
pn_status pn_legalize(pn_graph *graph, const pn_limits *limits, pn_graph **legal);

// The caller releases each graph and frees `items`, even after a failure.
typedef PN_LIST(pn_graph *) pn_pieces;

// Cuts a graph into pieces that run in order, so that what it repeats becomes equal pieces, of at
// least `shortest` computed nodes. A node's `source` in a piece is its index in `graph`. It gives
// no pieces if the graph had better stay whole. A collective that is not joined is a piece of its
// own, which is the same on every rank.
pn_status pn_partition(const pn_graph *graph, int shortest, pn_pieces *pieces);

#endif
