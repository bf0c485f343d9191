// A hash table, threaded by a list in order of use.
#include "runtime/cache.h"

#include <stdlib.h>

#include "base/address_space.h"
#include "base/integer.h"
#include "base/status.h"

enum {
    // A small graph is cheap, and one operator may well meet a hundred shapes in every step.
    MOST_VARIANT_NODES = 8 * 1024,
    FEWEST_KEPT = 16, // since the process's mappings may be taken up by something else
};

typedef struct pn_cached_schedule {
    pn_table_entry entry;
    pn_schedule schedule;
    uint64_t outline;
    struct pn_cached_schedule *newer, *older;
} cached;

static void unlink_entry(pn_schedule_cache *cache, cached *c) {
    *(c->newer ? &c->newer->older : &cache->newest) = c->older;
    *(c == cache->oldest ? &cache->oldest : &c->older->newer) = c->newer;
}

static void link_as_newest(pn_schedule_cache *cache, cached *c) {
    c->newer = NULL;
    c->older = cache->newest;
    *(cache->newest ? &cache->newest->newer : &cache->oldest) = c;
    cache->newest = c;
}

static void drop(pn_schedule_cache *cache, cached *c) {
    pn_table_remove(&cache->table, &c->entry);
    unlink_entry(cache, c);
    cache->node_count -= c->entry.graph->node_count;
    pn_schedule_free(&c->schedule, &cache->programs);
    free(c);
}

static void make_room_among_variants(pn_schedule_cache *cache, cached *added, int most) {
    const pn_graph *graph = added->entry.graph;
    int64_t room = pn_greatest(most, MOST_VARIANT_NODES / (graph->node_count + 1));
    added->outline = pn_graph_outline(graph);
    if (cache->warning) pn_churn_observe(&cache->churn, graph, cache->warning);
    for (cached *c = cache->newest; c; c = c->older) {
        if (c->outline != added->outline || --room > 0) continue;
        drop(cache, c);
        return;
    }
}

static bool is_overfull(const pn_schedule_cache *cache, const pn_cache_policy *policy) {
    int64_t count = pn_greatest(cache->table.count, cache->programs.table.count);
    return count > policy->programs || cache->node_count > policy->nodes ||
           (policy->maps_kernels && count > FEWEST_KEPT && pn_address_space_is_scarce());
}

static pn_status add(pn_schedule_cache *cache, pn_graph *graph, uint64_t hash) {
    const pn_cache_policy *policy = &cache->programs.target->cache;
    cached *c = malloc(sizeof *c);
    if (!c) return pn_out_of_memory();
    *c = (cached){{graph, hash}};
    pn_status status = pn_schedule_create(&c->schedule, &cache->programs, graph, hash);
    if (status != PN_OK) {
        pn_schedule_free(&c->schedule, &cache->programs);
        free(c);
        return status;
    }
    if (policy->variants > 0) make_room_among_variants(cache, c, policy->variants);
    pn_table_add(&cache->table, &c->entry);
    cache->node_count += graph->node_count;
    while (cache->oldest && is_overfull(cache, policy))
        drop(cache, cache->oldest);
    link_as_newest(cache, c);
    return PN_OK;
}

const pn_schedule *pn_schedule_find(pn_schedule_cache *cache, const pn_graph *graph,
                                    uint64_t hash) {
    cached *found = (cached *)pn_table_find(&cache->table, graph, hash);
    if (!found) return NULL;
    if (pn_schedule_has_failed(&found->schedule)) {
        drop(cache, found);
        return NULL;
    }
    unlink_entry(cache, found);
    link_as_newest(cache, found);
    return &found->schedule;
}

pn_status pn_schedule_for(pn_schedule_cache *cache, pn_graph *graph, uint64_t hash,
                          const pn_schedule **schedule) {
    if ((*schedule = pn_schedule_find(cache, graph, hash))) return PN_OK;
    pn_graph *owned = graph->references > 0 ? pn_graph_retain(graph) : pn_graph_copy(graph);
    pn_status status = owned ? add(cache, owned, hash) : pn_out_of_memory();
    pn_graph_release(owned);
    if (status == PN_OK) *schedule = &cache->newest->schedule;
    return status;
}

void pn_schedule_cache_clear(pn_schedule_cache *cache) {
    while (cache->oldest)
        drop(cache, cache->oldest);
    pn_churn_free(&cache->churn);
}
