// How an array lies in a larger one, when some of its sizes have been padded. Nothing here owns
// memory.
//
// The elements are in row-major order of a list of factors, whose sizes multiply to their number.
// Each factor has room for `capacity` entries, and only the first `size` are the array's. So
// [3 * 5, 8], whose 5 is padded to 8, has the factors 3, 5 in 8, and 8. No result may depend on
// what the padding holds.
#ifndef PN_IR_PADDING_H
#define PN_IR_PADDING_H

#include "base/dtype.h"

// Which ladder of buckets a capacity comes from (see passes/pad/buckets.h).
typedef enum pn_fit { PN_EXACT, PN_LOOSE, PN_TIGHT, PN_GROWING } pn_fit;

typedef struct pn_factor {
    int64_t size, capacity;
    pn_fit fit;
    bool is_guess; // it has not been seen to change, so it makes no other array's size padded
} pn_factor;

// No two exact factors are neighbours. An array that is not padded has no factors at all.
typedef struct pn_padding {
    int count;
    pn_factor factors[PN_MAX_RANK];
} pn_padding;

static inline pn_factor pn_exact_factor(int64_t size) { return (pn_factor){size, size}; }

bool pn_paddings_are_equal(const pn_padding *x, const pn_padding *y);

// These copy between a padded array and a dense one. The first fills the padding with NaN or with
// extreme integers, so that a result which wrongly depends on it cannot go unnoticed.
void pn_add_padding(const pn_padding *padding, pn_dtype dtype, const void *dense, void *padded);
void pn_strip_padding(const pn_padding *padding, pn_dtype dtype, const void *padded, void *dense);

#endif
