// A rank that is not replaying answers only when it reaches the graph's first collective. It might
// need this rank to get any further, so only that collective's group can be asked.
#include "runtime/joining.h"

#include "base/status.h"
#include "ir/group.h"

// A loop's numbers are part of its module, but not of the hash that the ranks compare.
static bool can_join(const pn_graph *graph) {
    const pn_value *first = pn_first_collective(graph);
    for (int i = 0; first && i < graph->node_count; i++)
        if (graph->nodes[i]->region) return false;
    return first && first->variant != PN_SEND;
}

pn_status pn_joined_graph_update(pn_joined_graph *joined, pn_graph *original) {
    if (joined->original == original) return PN_OK;
    pn_graph *graph = NULL;
    if (can_join(original) && !(graph = pn_graph_copy(original))) return pn_out_of_memory();
    const pn_group *group = graph ? pn_collective_of(pn_first_collective(graph))->group : NULL;
    for (int i = 0; graph && i < graph->node_count; i++) {
        pn_collective *collective = (pn_collective *)pn_collective_of(graph->nodes[i]);
        if (collective)
            collective->is_joined =
                collective->group == group && graph->nodes[i]->variant != PN_SEND;
    }
    pn_joined_graph_free(joined);
    *joined = (pn_joined_graph){pn_graph_retain(original), graph, graph ? pn_graph_hash(graph) : 0};
    return PN_OK;
}

void pn_joined_graph_free(pn_joined_graph *joined) {
    pn_graph_release(joined->original);
    pn_graph_release(joined->graph);
}

pn_status pn_propose_joining(pn_stream *stream, const pn_joined_graph *joined, bool *is_agreed) {
    *is_agreed = false;
    if (!joined->graph) return PN_OK;
    const pn_value *first = pn_first_collective(joined->graph);
    pn_motion motion = {(pn_collective_kind)first->variant, *pn_collective_of(first), joined->hash};
    pn_group *group = motion.collective.group;
    PN_TRY(stream->target->queue_ballot(stream->target, &motion, NULL));
    PN_TRY(stream->await_launch(stream, group->ticket));
    *is_agreed = group->joins;
    return PN_OK;
}
