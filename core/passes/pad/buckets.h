// The ladders of capacities. They are fixed, so that ranks and restarts compile the same programs.
#ifndef PN_PASSES_PAD_BUCKETS_H
#define PN_PASSES_PAD_BUCKETS_H

#include "ir/padding.h"

// The least capacity that holds a size.
//
//   PN_TIGHT    4, 8, 16, 24, 32, 48, 64, 96, ...  wastes a sixth of the work, on average
//   PN_GROWING  128, 256, 384, 512, 768, ...       for a cache, which passes through every bucket
//   PN_LOOSE    128, 512, 2048, ...                for arrays so small that the waste costs nothing
static inline int64_t pn_bucket_of(pn_fit fit, int64_t size) {
    int64_t capacity = fit == PN_TIGHT ? 4 : 128;
    while (capacity < size)
        capacity *= fit == PN_LOOSE ? 4 : 2;
    bool has_half_step = fit != PN_LOOSE && capacity > (fit == PN_TIGHT ? 16 : 256);
    return has_half_step && size <= capacity / 4 * 3 ? capacity / 4 * 3 : capacity;
}

// For a set of tight buckets, in one word.
static inline uint64_t pn_bucket_bit(int64_t capacity) {
    int octave = 63 - __builtin_clzll((uint64_t)capacity | 2);
    return (uint64_t)1 << (2 * octave + (capacity >> (octave - 1) & 1)) % 64;
}

#endif
