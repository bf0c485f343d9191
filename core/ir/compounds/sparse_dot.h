// Weighted sums of chosen slices along an axis, as in resampling, adaptive pooling and bags of
// embeddings. A target with a kernel for them stores no slice. For any other they are gathered, and
// then reduced or scattered. Results have x's math dtype, and belong to the builder.
#ifndef PN_IR_COMPOUNDS_SPARSE_DOT_H
#define PN_IR_COMPOUNDS_SPARSE_DOT_H

#include "ir/build.h"

// Each of `count` results has the same number of taps. The positions are [taps, count], and the
// others broadcast to that.
typedef struct pn_taps {
    pn_value *positions; // which may lie past an edge, and are then clamped
    pn_value *weights;   // NULL for ones
    pn_value *is_used;   // NULL if all are. An unused tap gives zero even where x is not finite
} pn_taps;

pn_value *pn_blend(pn_builder *b, pn_value *x, int axis, pn_taps taps);
// The gradient of that, for an x whose axis had this size.
pn_value *pn_blend_gradient(pn_builder *b, pn_value *grad, int axis, int64_t size, pn_taps taps);

// Adds row sources[j] of a matrix, times weights[j] unless those are NULL, to row targets[j] of
// `count` rows of zeros. The targets are in range.
pn_value *pn_add_chosen_rows(pn_builder *b, pn_value *x, pn_value *sources, pn_value *targets,
                             pn_value *weights, int64_t count);

#endif
