// Questions about strided layouts. Strides count elements, and none is negative.
#ifndef PN_BASE_STRIDES_H
#define PN_BASE_STRIDES_H

#include "ponte/types.h"

void pn_row_major_strides(int rank, const int64_t *sizes, int64_t *strides);
// The dense strides of an array whose axes lie in memory in `order`, outermost first.
void pn_strides_in_order(int rank, const int64_t *sizes, const int *order, int64_t *strides);
// The axes from the largest stride to the smallest. Ties, and axes of size 1, keep their places.
void pn_memory_order(int rank, const int64_t *sizes, const int64_t *strides, int *order);
// Where an axis comes in an order, which must have it.
static inline int pn_place_in_order(const int *order, int axis) {
    int place = 0;
    while (order[place] != axis)
        place++;
    return place;
}

// These ignore the strides of axes of size 1.
bool pn_is_row_major(int rank, const int64_t *sizes, const int64_t *strides);
// Row-major in some order of the axes.
bool pn_is_dense(int rank, const int64_t *sizes, const int64_t *strides);
// False only if every element certainly has a position of its own.
bool pn_may_overlap_itself(int rank, const int64_t *sizes, const int64_t *strides);

// How many elements lie from the first to the last, both included. -1 if that overflows.
int64_t pn_extent(int rank, const int64_t *sizes, const int64_t *strides);

// Drops axes of size 1 and merges neighbours that step as one, in place. Returns the new rank.
int pn_merge_axes(int rank, int64_t *sizes, int64_t *strides);

#endif
