#include "runtime/programs.h"

#include <stdlib.h>

#include "base/status.h"
#include "base/strides.h"

// Offsets that start to change one after another would otherwise cost a compile each.
enum { MOST_RECOMPILES = 3 };

// Whether a compiler gains by knowing the offset of a node. A view of all its base can have none.
static bool wants_constant_offset(const pn_target *target, const pn_value *node) {
    if (node->primitive != PN_READ && node->primitive != PN_WRITE) return false;
    if (node->variant == PN_ACCESS_MOVES) return false;
    const pn_value *view = node->primitive == PN_READ ? node : node->operands[1];
    int64_t reach = pn_extent(view->rank, view->sizes, node->attributes);
    return target->least_constant_view > 0 && view->count >= target->least_constant_view &&
           reach < node->operands[0]->count;
}

// The caller releases what this gives: `graph`, or a copy. NULL without memory.
static pn_graph *with_constant_offsets(const pn_target *target, pn_graph *graph) {
    pn_graph *copy = NULL;
    // Ranks must run the same module, and their offsets may differ.
    for (int i = 0; i < graph->node_count && !graph->has_collectives; i++) {
        if (!wants_constant_offset(target, graph->nodes[i])) continue;
        if (!copy && !(copy = pn_graph_copy(graph))) return NULL;
        copy->nodes[i]->has_constant_offset = true;
    }
    return copy ? copy : pn_graph_retain(graph);
}

// Takes over `graph`, which the program then keeps alive. Accepts NULL, for want of memory.
static pn_status compile(pn_programs *programs, pn_graph *graph, uint64_t hash,
                         pn_program **program) {
    if (!graph) return pn_out_of_memory();
    pn_dump_name name;
    const char *path = pn_dump_next_name(&programs->dump, hash, &name);
    pn_status status = pn_dump_graphs(path, "", 1, &graph);
    if (status == PN_OK) status = programs->target->compile(programs->target, graph, path, program);
    pn_graph_release(graph);
    return status;
}

pn_status pn_programs_get(pn_programs *programs, pn_graph *graph, uint64_t hash,
                          pn_shared_program **shared) {
    pn_shared_program *found = (pn_shared_program *)pn_table_find(&programs->table, graph, hash);
    if (found && !found->program->has_failed) { // it may have failed only for want of memory
        found->users++;
        *shared = found;
        return PN_OK;
    }
    pn_shared_program *made = malloc(sizeof *made);
    if (!made) return pn_out_of_memory();
    pn_graph *compiled = with_constant_offsets(programs->target, graph);
    *made = (pn_shared_program){
        {compiled, hash}, .users = 1, .has_constant_offsets = compiled != graph};
    pn_status status = compile(programs, compiled, hash, &made->program);
    if (status != PN_OK) {
        free(made);
        return status;
    }
    pn_table_add(&programs->table, &made->entry);
    *shared = made;
    return PN_OK;
}

static bool has_moved(const pn_value *node, const int64_t *arguments) {
    return node->has_constant_offset && node->argument != arguments[node->index];
}

pn_status pn_programs_prepare(pn_programs *programs, pn_shared_program *shared,
                              const int64_t *arguments) {
    const pn_graph *graph = shared->entry.graph;
    bool is_outdated = false;
    for (int i = 0; shared->has_constant_offsets && i < graph->node_count; i++)
        is_outdated |= has_moved(graph->nodes[i], arguments);
    if (!is_outdated) return PN_OK;
    pn_graph *general = pn_graph_copy(graph);
    for (int i = 0; general && i < graph->node_count; i++)
        if (shared->recompiles + 1 == MOST_RECOMPILES || has_moved(graph->nodes[i], arguments))
            general->nodes[i]->has_constant_offset = false;
    pn_program *program;
    PN_TRY(compile(programs, general, shared->entry.hash, &program));
    programs->target->release_program(programs->target, shared->program);
    shared->program = program;
    shared->entry.graph = general;
    shared->recompiles++;
    return PN_OK;
}

void pn_programs_release(pn_programs *programs, pn_shared_program *shared) {
    if (!shared || --shared->users > 0) return;
    pn_table_remove(&programs->table, &shared->entry);
    programs->target->release_program(programs->target, shared->program);
    free(shared);
}
