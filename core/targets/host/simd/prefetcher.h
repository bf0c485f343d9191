// Prefetches what a product's caller wants next, a few lines at each beat of its inner loop, so
// that memory traffic hides behind arithmetic. It owns nothing.
#ifndef PN_HOST_SIMD_PREFETCHER_H
#define PN_HOST_SIMD_PREFETCHER_H

#include "base/integer.h"
#include "targets/host/simd/matmul.h"

typedef struct pn_prefetcher {
    const char *run;
    int64_t offset, runs_left, run_bytes, stride_bytes, lines_per_beat;
} pn_prefetcher;

// `upcoming` may be NULL.
static inline pn_prefetcher pn_prefetcher_for(const pn_upcoming *upcoming, int64_t beats) {
    enum { MOST_LINES_PER_BEAT = 8 };
    if (!upcoming || upcoming->runs == 0 || beats == 0) return (pn_prefetcher){0};
    int64_t lines = upcoming->runs * pn_divide_up(upcoming->run_bytes, PN_CACHE_LINE);
    return (pn_prefetcher){
        .run = upcoming->data,
        .runs_left = upcoming->runs,
        .run_bytes = upcoming->run_bytes,
        .stride_bytes = upcoming->stride_bytes,
        .lines_per_beat = pn_least(pn_divide_up(lines, beats), MOST_LINES_PER_BEAT),
    };
}

__attribute__((always_inline)) static inline void pn_prefetch_one_beat(pn_prefetcher *ahead) {
    for (int64_t i = 0; i < ahead->lines_per_beat; i++) {
        __builtin_prefetch(ahead->run + ahead->offset, 0, 2);
        ahead->offset += PN_CACHE_LINE;
        if (ahead->offset < ahead->run_bytes) continue;
        ahead->offset = 0;
        if (--ahead->runs_left > 0)
            ahead->run += ahead->stride_bytes;
        else
            ahead->lines_per_beat = 0;
    }
}

#endif
