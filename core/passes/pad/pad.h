// The pad pass: a graph whose changing sizes are rounded up, and so serves a whole bucket of them.
//
// Unlike the other passes it runs before a graph's schedule is looked up, and it looks at the
// offsets of views. So its result holds good only for the offsets that it saw.
#ifndef PN_PASSES_PAD_PAD_H
#define PN_PASSES_PAD_PAD_H

#include "passes/pad/dimensions.h"

// It owns its graph and its array; zeroed, it is empty.
typedef struct pn_padded_graph {
    // It has the same inputs and outputs, in their order. A node's `source` is its origin in the
    // graph that was given, and one with `keeps_argument` does not take its argument from there.
    pn_graph *graph;
    pn_padding *paddings; // that the inputs must be given, and then those of the outputs
    double true_elements, wasted_elements; // of the nodes that are computed with padding
    int ruleless_nodes; // they have no rule for some padded axis, and so keep its true size
} pn_padded_graph;

// `chosen` has a factor for each dimension, and `paddings` says how each input now lies. It refuses
// a graph whose padded arrays would have too many factors or elements. The caller frees `*padded`,
// even after a failure.
pn_status pn_pad(const pn_dimensions *d, const pn_factor *chosen, const pn_padding *const *paddings,
                 pn_padded_graph *padded);
void pn_padded_graph_free(pn_padded_graph *padded);

#endif
