// How a batch of matrix products is cut into tasks. A task takes a run of whole results or, if
// there are too few of those, one rectangle of a result; depth is never cut. The cuts depend on the
// number of threads, so an element must come out the same in any part. Nothing here owns memory.
#ifndef PN_HOST_KERNELS_CUTS_H
#define PN_HOST_KERNELS_CUTS_H

#include "base/integer.h"

typedef struct pn_interval {
    int64_t first, count;
} pn_interval;

// `size` is cut into `parts`, at multiples of `unit`.
typedef struct pn_cut {
    int64_t size, unit, parts;
} pn_cut;

typedef struct pn_cuts {
    pn_cut batch, rows, columns;
} pn_cuts;

typedef struct pn_part {
    pn_interval batch, rows, columns;
} pn_part;

// The size of the fewest equal blocks, each a multiple of `unit`, that stay near `limit`.
static inline int64_t pn_even_block(int64_t size, int64_t limit, int64_t unit) {
    if (size <= limit) return size;
    return pn_round_up(pn_divide_up(size, pn_divide_up(size, limit)), unit);
}

// Sets `parts` on each axis, given its size and unit, and returns the number of tasks.
int64_t pn_cuts_choose(pn_cuts *cuts, int64_t depth);

// Cuts the columns of one product again, more finely, so that threads of unequal speed end
// together.
int64_t pn_cuts_narrow(pn_cuts *cuts, int64_t depth);

// The same for a batch of copies, each of `elements`. Only the batch is cut.
int64_t pn_cuts_for_copies(pn_cuts *cuts, int64_t batch, int64_t elements);

// Never empty.
pn_part pn_cuts_part(const pn_cuts *cuts, int64_t task);

#endif
