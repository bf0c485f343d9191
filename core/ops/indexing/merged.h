// Indexing several neighbouring axes, from `first` to `last`, as one. A position counts through
// them in row-major order. Values belong to the builder.
#ifndef PN_OPS_INDEXING_MERGED_H
#define PN_OPS_INDEXING_MERGED_H

#include "ops/forms/call.h"

typedef struct pn_merged_axes {
    pn_value *x;
    int first, last;
    pn_value *positions; // which are in range
} pn_merged_axes;

// x with those axes as one. That copies a view whose strides do not allow it.
pn_value *pn_merge(pn_builder *b, pn_merged_axes m);

// As pn_gather from that, but a few elements of a view are read where they lie.
pn_value *pn_gather_merged(pn_builder *b, pn_merged_axes m);

// x is the call's first argument, perhaps permuted. If that is a view which is being updated in
// place, at a few of its elements, this combines just those into its storage, and returns it as
// the call's result. Otherwise it does nothing, and gives false.
bool pn_update_merged(pn_call *c, pn_scatter how, pn_merged_axes m, pn_value *updates);

#endif
