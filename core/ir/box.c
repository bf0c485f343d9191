// Each axis of the view gets the coarsest unit that divides both its stride and the unit outside
// it.
#include "ir/box.h"

#include "base/strides.h"

static int64_t common_divisor(int64_t a, int64_t b) {
    while (b != 0) {
        int64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

bool pn_box_find(pn_box *box, int64_t base_count, int64_t offset, int rank, const int64_t *sizes,
                 const int64_t *strides) {
    int order[PN_MAX_RANK], count = 0;
    int64_t lengths[PN_MAX_RANK + 1], distances[PN_MAX_RANK + 1];
    pn_memory_order(rank, sizes, strides, order);
    for (int i = 0; i < rank; i++) {
        if (sizes[order[i]] == 1 || strides[order[i]] == 0) continue;
        box->moving[count] = order[i];
        lengths[count] = sizes[order[i]];
        distances[count++] = strides[order[i]];
    }
    box->moving_count = count;
    box->rank = pn_merge_axes(count, lengths, distances);
    if (box->rank == 0 || distances[box->rank - 1] != 1) { // pick one element of the last unit
        lengths[box->rank] = 1;
        distances[box->rank++] = 1;
    }
    int64_t outer_unit = base_count;
    for (int i = 0; i < box->rank; i++) {
        int64_t unit = common_divisor(outer_unit, distances[i]);
        box->units[i] = unit;
        box->grid[i] = outer_unit / unit;
        box->steps[i] = distances[i] / unit;
        box->spans[i] = (lengths[i] - 1) * box->steps[i] + 1;
        if (offset / unit % box->grid[i] + box->spans[i] > box->grid[i]) return false;
        outer_unit = unit;
    }
    return true;
}
