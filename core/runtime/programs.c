// A chained hash table, threaded by a list in order of use.
#include "runtime/programs.h"

#include <stdlib.h>
#include <string.h>

#include "base/status.h"

enum { MOST_NODES = 128 * 1024 }; // at about 300 bytes each

typedef struct pn_program_entry {
    pn_program *program;
    uint64_t hash;
    struct pn_program_entry *chained, *newer, *older;
} entry;

static void unlink_entry(pn_programs *cache, entry *e) {
    *(e->newer ? &e->newer->older : &cache->newest) = e->older;
    *(e->older ? &e->older->newer : &cache->oldest) = e->newer;
}

static void link_as_newest(pn_programs *cache, entry *e) {
    e->newer = NULL;
    e->older = cache->newest;
    *(cache->newest ? &cache->newest->newer : &cache->oldest) = e;
    cache->newest = e;
}

pn_program *pn_programs_find(pn_programs *cache, const pn_capture *capture, uint64_t hash) {
    for (entry *e = cache->buckets[hash % PN_PROGRAM_BUCKETS]; e; e = e->chained) {
        const pn_graph *graph = e->program->graph;
        if (e->hash != hash || graph->word_count != capture->words.count ||
            memcmp(graph->words, capture->words.items, (size_t)graph->word_count * 8) != 0)
            continue;
        unlink_entry(cache, e);
        link_as_newest(cache, e);
        return e->program;
    }
    return NULL;
}

static void drop_oldest(pn_programs *cache, pn_target *target) {
    entry *e = cache->oldest, **link = &cache->buckets[e->hash % PN_PROGRAM_BUCKETS];
    while (*link != e)
        link = &(*link)->chained;
    *link = e->chained;
    cache->oldest = e->newer;
    *(e->newer ? &e->newer->older : &cache->newest) = NULL;
    cache->count--;
    cache->node_count -= e->program->graph->node_count;
    target->release_program(target, e->program);
    free(e);
}

pn_status pn_programs_add(pn_programs *cache, pn_target *target, pn_program *program,
                          uint64_t hash) {
    entry *e = malloc(sizeof *e), **bucket = &cache->buckets[hash % PN_PROGRAM_BUCKETS];
    if (!e) {
        target->release_program(target, program);
        return pn_out_of_memory();
    }
    *e = (entry){.program = program, .hash = hash};
    cache->count++;
    cache->node_count += program->graph->node_count;
    while (cache->oldest &&
           (cache->count > target->cached_programs || cache->node_count > MOST_NODES))
        drop_oldest(cache, target);
    e->chained = *bucket;
    *bucket = e;
    link_as_newest(cache, e);
    return PN_OK;
}

void pn_programs_clear(pn_programs *cache, pn_target *target) {
    while (cache->oldest)
        drop_oldest(cache, target);
}
