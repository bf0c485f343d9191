#include "runtime/pad_cache.h"

#include <stdlib.h>

#include "base/hash.h"
#include "base/status.h"

enum { MOST_NODES = 1 << 18 };

static bool has_offset(const pn_value *node) {
    return node->primitive == PN_READ || node->primitive == PN_WRITE;
}

static uint64_t key_of(const pn_graph *graph, uint64_t hash, const pn_padding *const *paddings) {
    for (int i = 0; i < graph->node_count; i++) {
        const pn_value *node = graph->nodes[i];
        if (has_offset(node)) hash = pn_hash_add(hash, (uint64_t)node->argument);
        if (node->primitive != PN_INPUT) continue;
        const pn_padding *padding = *paddings++;
        for (int j = 0; j < padding->count; j++)
            hash = pn_hash_add(hash, (uint64_t)padding->factors[j].capacity);
    }
    return hash;
}

static bool serves(const pn_pad_entry *e, const pn_graph *graph,
                   const pn_padding *const *paddings) {
    if (!pn_graphs_are_equal(e->exact, graph)) return false;
    for (int i = 0; i < graph->node_count; i++)
        if (has_offset(graph->nodes[i]) &&
            graph->nodes[i]->argument != e->exact->nodes[i]->argument)
            return false;
    for (int i = 0; i < e->exact->input_count; i++)
        if (!pn_paddings_are_equal(&e->given[i], paddings[i])) return false;
    return true;
}

static void free_entry(pn_pad_entry *e) {
    pn_graph_release(e->exact);
    pn_graph_release(e->ahead);
    pn_padded_graph_free(&e->padded);
    free(e->given);
    free(e->patches);
    *e = (pn_pad_entry){0};
}

static void drop_oldest(pn_pad_cache *cache) {
    pn_pad_entry *e = &cache->entries[cache->oldest++ % PN_PAD_CACHE_ENTRIES];
    cache->node_count -= e->exact->node_count;
    free_entry(e);
}

// To the schedule cache, a padded graph is one that no pass has seen.
static void forget_sources(pn_graph *graph) {
    for (int i = 0; i < graph->node_count; i++) {
        graph->nodes[i]->source = -1;
        graph->nodes[i]->keeps_argument = false;
    }
}

static pn_status take_patches(pn_pad_entry *e) {
    pn_graph *graph = e->padded.graph;
    e->patches = calloc((size_t)graph->node_count + 1, sizeof *e->patches);
    if (!e->patches) return pn_out_of_memory();
    for (int i = 0; i < graph->node_count; i++) {
        const pn_value *node = graph->nodes[i];
        e->patches[i] = (pn_patch){node->source, node->keeps_argument, node->argument};
    }
    forget_sources(graph);
    e->hash = pn_graph_hash(graph);
    return PN_OK;
}

static pn_made_graph *slot_for(pn_pad_cache *cache, uint64_t hash) {
    return &cache->made[hash % PN_MADE_GRAPHS];
}

// A graph for the next bucket is the same whatever its true sizes, so today's will do.
static pn_status look_ahead(pn_pad_cache *cache, pn_pad_entry *e, pn_dimensions *d,
                            pn_factor *chosen, pn_expectation expected) {
    pn_made_graph *seen = slot_for(cache, e->hash);
    int64_t capacity = pn_capacity_to_outgrow(chosen, d->count, expected, seen->hash != e->hash);
    if (seen->hash != e->hash) *seen = (pn_made_graph){e->hash};
    if (capacity == 0 || e->padded.ruleless_nodes > 0 || seen->has_looked_ahead) return PN_OK;
    seen->has_looked_ahead = true;
    int count = e->exact->input_count;
    pn_padding *paddings = pn_arena_new(&d->arena, pn_padding, count);
    const pn_padding **each = pn_arena_new(&d->arena, const pn_padding *, count);
    if (!paddings || !each) return PN_OUT_OF_MEMORY;
    for (int i = 0; i < count; i++) {
        each[i] = &paddings[i];
        paddings[i] = e->padded.paddings[i];
        for (int j = 0; j < paddings[i].count; j++)
            paddings[i].factors[j] = pn_outgrown(paddings[i].factors[j], capacity);
    }
    for (int i = 0; i < d->count; i++)
        chosen[i] = pn_outgrown(chosen[i], capacity);
    pn_padded_graph ahead;
    pn_status status = pn_pad(d, chosen, each, &ahead);
    if (status == PN_OK) {
        forget_sources(e->ahead = pn_graph_retain(ahead.graph));
        uint64_t hash = pn_graph_hash(e->ahead);
        if (slot_for(cache, hash)->hash != hash) *slot_for(cache, hash) = (pn_made_graph){hash};
    }
    pn_padded_graph_free(&ahead);
    return status == PN_REFUSED ? PN_OK : status;
}

// Refuses a graph that is to run as it is.
static pn_status fill_entry(pn_pad_cache *cache, pn_pad_entry *e, pn_dimensions *d,
                            const pn_circumstances *circumstances) {
    PN_TRY(pn_dimensions_find(d, e->exact, circumstances->paddings));
    pn_factor *chosen = pn_arena_new(&d->arena, pn_factor, d->count);
    if (!chosen) return PN_OUT_OF_MEMORY;
    PN_TRY(pn_choose_padding(&cache->history, d, circumstances, chosen));
    bool has_padding = false;
    for (int i = 0; i < d->count; i++)
        has_padding |= chosen[i].fit != PN_EXACT;
    for (int i = 0; i < e->exact->input_count; i++)
        has_padding |= circumstances->paddings[i]->count > 0;
    if (!has_padding) return PN_REFUSED;
    e->given = calloc((size_t)e->exact->input_count + 1, sizeof *e->given);
    if (!e->given) return pn_out_of_memory();
    for (int i = 0; i < e->exact->input_count; i++)
        e->given[i] = *circumstances->paddings[i];
    PN_TRY(pn_pad(d, chosen, circumstances->paddings, &e->padded));
    PN_TRY(take_patches(e));
    return look_ahead(cache, e, d, chosen, circumstances->expected);
}

pn_status pn_pad_cache_get(pn_pad_cache *cache, const pn_graph *graph, uint64_t hash,
                           const pn_circumstances *circumstances, pn_pad_entry **entry) {
    uint64_t key = key_of(graph, hash, circumstances->paddings);
    for (int64_t i = cache->next - 1; i >= cache->oldest; i--) {
        *entry = &cache->entries[i % PN_PAD_CACHE_ENTRIES];
        if ((*entry)->key == key && serves(*entry, graph, circumstances->paddings)) return PN_OK;
    }
    *entry = NULL;
    pn_pad_entry made = {key, pn_graph_copy(graph)};
    pn_dimensions d = {0};
    pn_status status =
        made.exact ? fill_entry(cache, &made, &d, circumstances) : pn_out_of_memory();
    pn_dimensions_free(&d);
    if (status != PN_OK) {
        free_entry(&made);
        return status == PN_REFUSED ? PN_OK : status;
    }
    while (cache->next - cache->oldest == PN_PAD_CACHE_ENTRIES || cache->node_count > MOST_NODES)
        drop_oldest(cache);
    cache->node_count += graph->node_count;
    *entry = &cache->entries[cache->next++ % PN_PAD_CACHE_ENTRIES];
    **entry = made;
    return PN_OK;
}

void pn_pad_cache_clear(pn_pad_cache *cache) {
    while (cache->oldest < cache->next)
        drop_oldest(cache);
    pn_history_free(&cache->history);
}
