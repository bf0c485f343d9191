// Tensors of indices. Results are i64, and belong to the builder.
#ifndef PN_OPS_INDICES_H
#define PN_OPS_INDICES_H

#include "ir/build.h"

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

#endif
