// Views of values, and strided writes. A view of a view is one PN_READ of the same base, so views
// cost nothing until something computes with them. Results belong to the builder (see builder.h).
// Axes count from 0; one that is out of range is refused, as are shapes that do not fit.
#ifndef PN_IR_VIEW_H
#define PN_IR_VIEW_H

#include "base/integer.h"
#include "ir/builder.h"

// Stands for the two arguments `rank, sizes`: pn_reshape(b, x, PN_SIZES(rows, columns)).
#define PN_SIZES(...)                                                                              \
    PN_LENGTH(((int64_t[]){__VA_ARGS__})), (int64_t[]) { __VA_ARGS__ }

bool pn_has_shape(const pn_value *x, int rank, const int64_t *sizes);
static inline bool pn_same_shape(const pn_value *x, const pn_value *y) {
    return pn_has_shape(x, y->rank, y->sizes);
}
// Widens `sizes`, of `*rank` axes, to broadcast with another shape. False if they cannot.
bool pn_broadcast_shapes(int *rank, int64_t *sizes, int other_rank, const int64_t *other);

// x's shape, with another size along one axis.
static inline void pn_sizes_with(const pn_value *x, int axis, int64_t size, int64_t *sizes) {
    for (int i = 0; i < x->rank; i++)
        sizes[i] = i == axis ? size : x->sizes[i];
}

// x's axes as they lie in memory, outermost first.
void pn_order_of(const pn_value *x, int *order);
// Where x's elements lie in its base, or in x itself if it is not a view.
void pn_strides_of(const pn_value *x, int64_t *strides);

// PN_READ and PN_WRITE, on the row-major order of `base`.
pn_value *pn_read(pn_builder *b, pn_value *base, int64_t offset, int rank, const int64_t *sizes,
                  const int64_t *strides);
pn_value *pn_write(pn_builder *b, pn_value *base, int64_t offset, const int64_t *strides,
                   pn_value *update);

// A value that is neither a view nor a number, with x's elements in order but perhaps another
// shape: what a storage may hold. A copy is a node of its own, so that the kernels which read it
// see the same strides whether or not the graph is cut there.
pn_value *pn_dense(pn_builder *b, pn_value *x);
// The same, in exactly this shape.
pn_value *pn_dense_as(pn_builder *b, pn_value *x, int rank, const int64_t *sizes);

pn_value *pn_reshape(pn_builder *b, pn_value *x, int rank, const int64_t *sizes);
pn_value *pn_flatten(pn_builder *b, pn_value *x);
pn_value *pn_broadcast(pn_builder *b, pn_value *x, int rank, const int64_t *sizes);
// Axis i of the result is axis order[i] of x. Unpermuting undoes that.
pn_value *pn_permute(pn_builder *b, pn_value *x, const int *order);
pn_value *pn_unpermute(pn_builder *b, pn_value *x, const int *order);
pn_value *pn_transpose(pn_builder *b, pn_value *x, int axis, int other_axis);
pn_value *pn_unsqueeze(pn_builder *b, pn_value *x, int axis);
pn_value *pn_slice(pn_builder *b, pn_value *x, int axis, int64_t start, int64_t size);

#endif
