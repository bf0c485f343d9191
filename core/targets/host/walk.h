// Moving a range of a strided array's elements, counted in row-major order, to or from a dense run.
// Nothing here owns the memory that it touches.
#ifndef PN_HOST_WALK_H
#define PN_HOST_WALK_H

#include "targets/host/array.h"
#include "targets/host/simd/loops.h"

// A layout with its axes merged, so that the last is as long as it can be. Its rank is at least 1.
typedef struct pn_walk {
    int rank;
    int64_t element_bytes;
    pn_move_loop *move;
    int64_t sizes[PN_MAX_RANK], strides[PN_MAX_RANK];
} pn_walk;

void pn_walk_prepare(pn_walk *walk, pn_dtype dtype, int rank, const int64_t *sizes,
                     const int64_t *strides);

// Points into `base` if the range is dense or uniform there; otherwise gathers it into `spare`.
pn_span pn_walk_load(const pn_walk *walk, const void *base, int64_t first, int64_t count,
                     void *spare);
// Where the range lies, if it is dense there; otherwise NULL.
void *pn_walk_find_dense(const pn_walk *walk, void *base, int64_t first, int64_t count);
void pn_walk_store(const pn_walk *walk, void *base, int64_t first, int64_t count, pn_span from);

// The arrays have one dtype and one number of elements, and do not overlap. Uses the pool.
pn_status pn_array_copy(const pn_array *to, const pn_array *from);
// Copies `count` dense elements, but may leave out those that `hole` covers from `offset` on.
pn_status pn_copy_around(void *to, const void *from, pn_dtype dtype, int64_t count,
                         const pn_walk *hole, int64_t offset);

#endif
