// A value with padding, and what the rules do with one. Values belong to the builder, and nothing
// here owns memory.
//
// What is recorded may depend on capacities, but not on the true sizes, or the graph would not
// serve a whole bucket. Those reach it as scalars.
#ifndef PN_PASSES_PAD_PADDED_H
#define PN_PASSES_PAD_PADDED_H

#include "ir/formulas.h"
#include "ir/padding.h"

// `value` has the rank of the array that it holds, and each axis has room for its factors.
typedef struct pn_padded {
    pn_value *value; // NULL if this only describes a shape
    int rank, count;
    pn_factor factors[PN_MAX_RANK];
    int axes[PN_MAX_RANK];           // of each factor
    pn_value **scalars[PN_MAX_RANK]; // where a factor's size is kept once it is recorded; or NULL
} pn_padded;

enum { PN_ALL_AXES = (1 << PN_MAX_RANK) - 1 };

// Appends a factor to the last axis, or a later one. It refuses if there are too many.
void pn_append_factor(pn_builder *b, pn_padded *x, int axis, pn_factor factor, pn_value **scalar);
bool pn_has_padding(const pn_padded *x, unsigned axes);
void pn_true_sizes(const pn_padded *x, int64_t *sizes);
void pn_capacities(const pn_padded *x, int64_t *sizes);
pn_padding pn_padding_of(const pn_padded *x);
// The factors of some adjacent axes, as a shape of rank 1.
pn_padded pn_flat_shape(pn_builder *b, const pn_padded *x, int first, int count);

// The narrowest integer for the positions in x, with room to spare.
pn_dtype pn_position_dtype(const pn_padded *x);
// False in the padding of some axes. It broadcasts to x, and is NULL if those have none.
pn_value *pn_is_own(pn_builder *b, const pn_padded *x, unsigned axes);
// x, with a number in the padding of some axes.
pn_value *pn_filled(pn_builder *b, const pn_padded *x, unsigned axes, pn_number number);

// Between the row-major position of an element among x's own, and in its value.
pn_value *pn_to_padded_position(pn_builder *b, const pn_padded *x, pn_value *position);
pn_value *pn_to_true_position(pn_builder *b, const pn_padded *x, pn_value *position);

// A scatter that ignores the updates where `is_own`, of rank 1, is false. That may be NULL.
pn_value *pn_scatter_own(pn_builder *b, pn_scatter combine, pn_value *base, int axis,
                         pn_value *indices, pn_value *updates, pn_value *is_own);

#endif
