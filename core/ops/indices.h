// Tensors of indices, and what the operators that move elements share. Indices come out as i64.
// Results belong to the builder.
#ifndef PN_OPS_INDICES_H
#define PN_OPS_INDICES_H

#include "ops/call.h"

// A constant, for a number that follows from shapes.
static inline pn_value *pn_position(pn_builder *b, int64_t number) {
    return pn_constant(b, PN_I64, pn_integer(number));
}

// 0 to size - 1, followed by `trailing` axes of size 1.
pn_value *pn_coordinates(pn_builder *b, int64_t size, int trailing);

// How an operator treats its indices.
typedef struct pn_index_rule {
    const char *name; // of the operator, for the fault's message
    pn_status status; // of the fault: PN_BAD_INDEX is IndexError, PN_FAILED is RuntimeError
    bool wraps;       // whether -size to -1 count from the end
} pn_index_rule;

// Indices (i32 or i64) into an axis of `size` elements. Whatever depends on them carries a fault if
// one is out of range.
pn_value *pn_checked_indices(pn_builder *b, pn_value *indices, int64_t size, pn_index_rule rule);

// Element [i...] of the result is the row-major position, in an array of `sizes`, of [i...] with
// its coordinate along `axis` replaced by indices[i...]. The indices have the array's rank, and
// are no larger than it along any other axis. For use on the flattened array.
pn_value *pn_flat_positions(pn_builder *b, pn_value *indices, int axis, const int64_t *sizes);

// The row-major positions of a mask's true elements. Their number is read with pn_read_now.
pn_value *pn_true_positions(pn_call *c, pn_value *mask);

// Operators that take an axis treat rank 0 as rank 1.
static inline pn_value *pn_with_an_axis(pn_builder *b, pn_value *x) {
    return x->rank == 0 ? pn_flatten(b, x) : x;
}

// pn_scatter_into with PN_SCATTER_ADD, for every dtype. Updates may already be widened.
pn_value *pn_accumulate(pn_builder *b, pn_value *base, int axis, pn_value *indices,
                        pn_value *updates);

// Where the CPU's kernel will not write over an argument that it reads.
void pn_refuse_as_destination(pn_call *c, const pn_arg *tensor);

#endif
