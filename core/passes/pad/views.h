// PN_READ and PN_WRITE, where the base and the view may each be padded in any way. Offsets and
// strides count only true elements. Results belong to the builder.
#ifndef PN_PASSES_PAD_VIEWS_H
#define PN_PASSES_PAD_VIEWS_H

#include "passes/pad/padded.h"

// Gives a value for the shape `view`.
pn_value *pn_read_padded(pn_builder *b, const pn_padded *base, int64_t offset,
                         const int64_t *strides, const pn_padded *view);
pn_value *pn_write_padded(pn_builder *b, const pn_padded *base, int64_t offset,
                          const int64_t *strides, const pn_padded *update);

// Whether two shapes put the same bytes in the same places, given the size of each one's elements.
bool pn_lie_alike(const pn_padded *x, int64_t x_bytes, const pn_padded *y, int64_t y_bytes);
// x's elements in order, as a value for another shape that has as many.
pn_value *pn_repadded(pn_builder *b, const pn_padded *x, const pn_padded *shape);
// A value for a shape, with each element's row-major position, as i64.
pn_value *pn_padded_iota(pn_builder *b, const pn_padded *shape);

#endif
