// The schedules, by graph. The cache owns them, and drops the least recently used when they pass
// the bounds of the target's pn_cache_policy.
#ifndef PN_RUNTIME_CACHE_H
#define PN_RUNTIME_CACHE_H

#include "runtime/churn.h"
#include "runtime/schedule.h"

// With the programs' target set, and the rest zeroed, it is empty.
typedef struct pn_schedule_cache {
    pn_programs programs;
    pn_text *warning; // borrowed; may be NULL
    pn_table table;
    struct pn_cached_schedule *newest, *oldest;
    int64_t node_count;
    pn_churn churn;
} pn_schedule_cache;

// The caller borrows a schedule until the next call. The first gives NULL if there is none, and the
// second makes it.
const pn_schedule *pn_schedule_find(pn_schedule_cache *cache, const pn_graph *graph, uint64_t hash);
pn_status pn_schedule_for(pn_schedule_cache *cache, pn_graph *graph, uint64_t hash,
                          const pn_schedule **schedule);
void pn_schedule_cache_clear(pn_schedule_cache *cache);

#endif
