// Arithmetic on sizes and strides.
#include "base/strides.h"

#include "base/integer.h"

// Wraps, since the other sizes of an empty array may be absurd.
static int64_t next_stride(int64_t stride, int64_t size) {
    return (int64_t)((uint64_t)stride * (uint64_t)pn_greatest(size, 1));
}

void pn_row_major_strides(int rank, const int64_t *sizes, int64_t *strides) {
    int64_t stride = 1;
    for (int axis = rank - 1; axis >= 0; axis--) {
        strides[axis] = stride;
        stride = next_stride(stride, sizes[axis]);
    }
}

void pn_strides_in_order(int rank, const int64_t *sizes, const int *order, int64_t *strides) {
    int64_t stride = 1;
    for (int i = rank - 1; i >= 0; i--) {
        strides[order[i]] = stride;
        stride = next_stride(stride, sizes[order[i]]);
    }
}

void pn_memory_order(int rank, const int64_t *sizes, const int64_t *strides, int *order) {
    for (int axis = 0; axis < rank; axis++) {
        order[axis] = axis;
        if (sizes[axis] == 1) continue;
        for (int place = axis, before = axis - 1; before >= 0; before--) {
            if (sizes[order[before]] == 1) continue;
            if (strides[order[before]] >= strides[axis]) break;
            order[place] = order[before];
            order[before] = axis;
            place = before;
        }
    }
}

bool pn_is_row_major(int rank, const int64_t *sizes, const int64_t *strides) {
    int64_t expected = 1;
    for (int axis = rank - 1; axis >= 0; axis--) {
        if (sizes[axis] != 1 && strides[axis] != expected) return false;
        expected = next_stride(expected, sizes[axis]);
    }
    return true;
}

bool pn_may_overlap_itself(int rank, const int64_t *sizes, const int64_t *strides) {
    int order[PN_MAX_RANK] = {0};
    pn_memory_order(rank, sizes, strides, order);
    int64_t reach = 0;
    for (int i = rank - 1; i >= 0; i--) {
        int64_t size = sizes[order[i]], stride = strides[order[i]];
        if (size <= 1) continue;
        if (stride <= reach) return true;
        reach += (size - 1) * stride;
    }
    return false;
}

bool pn_is_dense(int rank, const int64_t *sizes, const int64_t *strides) {
    return pn_is_row_major(rank, sizes, strides) ||
           (pn_extent(rank, sizes, strides) == pn_product(sizes, rank) &&
            !pn_may_overlap_itself(rank, sizes, strides));
}

int64_t pn_extent(int rank, const int64_t *sizes, const int64_t *strides) {
    int64_t extent = 1, reach;
    for (int axis = 0; axis < rank; axis++)
        if (sizes[axis] == 0) return 0;
    for (int axis = 0; axis < rank; axis++)
        if (!pn_multiply(sizes[axis] - 1, strides[axis], &reach) || reach < 0 ||
            __builtin_add_overflow(extent, reach, &extent))
            return -1;
    return extent;
}

int pn_merge_axes(int rank, int64_t *sizes, int64_t *strides) {
    int merged = 0;
    for (int axis = 0; axis < rank; axis++) {
        if (sizes[axis] == 1) continue;
        if (merged > 0 && strides[merged - 1] == sizes[axis] * strides[axis])
            sizes[merged - 1] *= sizes[axis];
        else
            sizes[merged++] = sizes[axis];
        strides[merged - 1] = strides[axis];
    }
    return merged;
}
