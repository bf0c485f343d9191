// Tensors of indices, and what the operators that move elements share. Indices come out as i64.
// Results belong to the builder.
#ifndef PN_OPS_INDEXING_INDICES_H
#define PN_OPS_INDEXING_INDICES_H

#include "ir/formulas.h"
#include "ops/forms/call.h"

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

// Indices for each element that are expanded along their last axes really name rows. This
// drops those axes.
pn_value *pn_row_indices(pn_builder *b, pn_value *indices, int axis, const int64_t *sizes);

// pn_gather along each axis that has a vector of `indices`, and not NULL. `order` is that of the
// result's memory.
pn_value *pn_gather_axes(pn_builder *b, pn_value *x, pn_value *const *indices, const int *order);

// As torch.gather, for i64 indices that are in range.
pn_value *pn_take_along(pn_builder *b, pn_value *x, int axis, pn_value *indices);

// The row-major positions of a mask's true elements. Their number is read with pn_read_now.
pn_value *pn_true_positions(pn_call *c, pn_value *mask);
// The first `count` of them, or -1 where there are fewer.
pn_value *pn_first_true_positions(pn_builder *b, pn_value *mask, int64_t count);

// Whether each element is the first along the axis, or differs from the one before.
pn_value *pn_begins_run(pn_builder *b, pn_value *x, int axis);
// Each element but the first along the last axis, less the one before.
pn_value *pn_differences(pn_builder *b, pn_value *x);
// For each of 0 to count - 1, how many `bounds` (i64, 0 to count) it has reached. The results take
// the place of the last axis.
pn_value *pn_count_passed(pn_builder *b, pn_value *bounds, int64_t count);

// Where each x would go in `sorted`, along its last axis. That is a vector, or else it has x's
// shape but for that axis. Both have one math dtype.
typedef enum pn_side { PN_BEFORE_EQUALS, PN_AFTER_EQUALS } pn_side;
pn_value *pn_search(pn_builder *b, pn_value *sorted, pn_value *x, pn_side side);

// Operators that take an axis treat rank 0 as rank 1.
static inline pn_value *pn_with_an_axis(pn_builder *b, pn_value *x) {
    return x->rank == 0 ? pn_flatten(b, x) : x;
}

// Few of the CPU's kernels take uint16, uint32 and uint64. Refuses those, and returns `dtype`.
static inline pn_dtype pn_without_wide_unsigned(pn_builder *b, pn_dtype dtype) {
    if (pn_is_unsigned(dtype) && dtype != PN_U8)
        pn_refuse(b, "the operator does not take %s", pn_dtype_name(dtype));
    return dtype;
}

// pn_scatter_into for every dtype. Updates that are folded in may already be widened.
pn_value *pn_combine(pn_builder *b, pn_scatter how, pn_value *base, int axis, pn_value *indices,
                     pn_value *updates);
// Whether that, with so many indices, converts every element of the base and back.
bool pn_combining_widens_all(const pn_builder *b, pn_scatter how, const pn_value *base, int axis,
                             int64_t count);
static inline pn_value *pn_accumulate(pn_builder *b, pn_value *base, int axis, pn_value *indices,
                                      pn_value *updates) {
    return pn_combine(b, PN_SCATTER_ADD, base, axis, indices, updates);
}
// Whether the target should take indices for each element as they are, with pn_combine_elements.
// It can then share them among threads. Otherwise they are made pn_flat_positions.
bool pn_suits_combining_elements(const pn_builder *b, const pn_value *base, int axis,
                                 const pn_value *indices);
pn_value *pn_combine_elements(pn_builder *b, pn_scatter how, pn_value *base, int axis,
                              pn_value *indices, pn_value *updates);
// For PyTorch's `reduce` strings. A mean adds.
pn_scatter pn_reduction_named(pn_builder *b, const pn_arg *name);

// Where the CPU's kernel will not write over an argument that it reads, nor take an out= tensor
// that overlaps itself, even to resize it.
void pn_refuse_as_destination(pn_call *c, const pn_arg *tensor);

#endif
