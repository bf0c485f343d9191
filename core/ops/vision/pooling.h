// What the sliding and the adaptive poolings share. An operator's flags are its number of spatial
// axes, and all the axes before those count as one axis of planes. Values belong to the builder.
#ifndef PN_OPS_VISION_POOLING_H
#define PN_OPS_VISION_POOLING_H

#include "ops/indexing/indices.h"

// [taps, windows]: where each tap of each sliding window lies along one axis, padding included.
pn_value *pn_tap_positions(pn_builder *b, int64_t taps, int64_t dilation, int64_t windows,
                           int64_t stride);

typedef struct pn_pooler {
    int spatial_rank, first; // the first spatial axis
    pn_window window;
    int64_t sizes[PN_MAX_RANK]; // of the pooled tensor
    pn_memory_format format;    // of the results
} pn_pooler;

// For x, which is argument `i`: with no window yet, and x's own sizes. Only the batch may be empty.
pn_pooler pn_pooler_of(pn_call *c, int i, const pn_value *x);
// The same for floats only. The CPU puts such a volume in a contiguous tensor, whatever its format.
pn_pooler pn_float_pooler_of(pn_call *c, int i, const pn_value *x);

// Each returns the windows' maxima, and then their positions within a plane. The first slides the
// pooler's window. The second takes each spatial axis's positions, as [planes or 1, taps, windows].
void pn_return_sliding_maxima(pn_call *c, pn_value *x, const pn_pooler *p);
void pn_return_maxima(pn_call *c, pn_value *x, pn_value *const *positions, const pn_pooler *p);

// For the backward of either, whose arguments are the gradient, the input, and at `i` the
// positions.
void pn_return_gradient_of_maxima(pn_call *c, int i, const pn_pooler *p);

#endif
