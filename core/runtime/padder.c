#include "runtime/padder.h"

#include <stdlib.h>

#include "base/status.h"

// The value keeps the new buffer, so that the next graph finds it ready.
static pn_status repad(pn_target *target, pn_value *input, const pn_value *like,
                       const pn_padding *padding) {
    pn_buffer **buffer = &pn_live(input)->buffer, *moved;
    if (pn_paddings_are_equal(target->padding_of(*buffer), padding) &&
        !target->needs_repadding(target, *buffer))
        return PN_OK;
    PN_TRY(target->repad(target, *buffer, like, padding, &moved));
    target->release_buffer(target, *buffer);
    *buffer = moved;
    return PN_OK;
}

pn_status pn_strip_input(pn_target *target, pn_value *input) {
    return target->repad ? repad(target, input, input, &(pn_padding){0}) : PN_OK;
}

bool pn_has_padded_input(pn_target *target, const pn_graph *graph) {
    for (int i = 0; i < graph->node_count; i++) {
        const pn_value *node = graph->nodes[i];
        if (node->primitive != PN_INPUT) continue;
        const pn_buffer *buffer = pn_live(node)->buffer;
        if (target->padding_of(buffer)->count > 0 || target->needs_repadding(target, buffer))
            return true;
    }
    return false;
}

static pn_status describe(pn_padder *p, const pn_graph *graph, pn_circumstances *circumstances) {
    PN_TRY(pn_list_reserve(&p->paddings, graph->node_count));
    PN_TRY(pn_list_reserve(&p->serials, graph->node_count));
    for (int i = 0, input = 0; i < graph->node_count; i++) {
        const pn_live_value *live = pn_live(graph->nodes[i]);
        if (live->value.primitive != PN_INPUT) {
            if (circumstances->moment.start == 0) circumstances->moment.start = live->serial;
            continue;
        }
        p->paddings.items[input] = p->target->padding_of(live->buffer);
        p->serials.items[input++] = live->serial;
    }
    circumstances->paddings = p->paddings.items;
    circumstances->serials = p->serials.items;
    circumstances->expected = p->expected;
    circumstances->fuzzing_seed = p->fuzzing_seed;
    return PN_OK;
}

static pn_status repad_inputs(pn_target *target, const pn_graph *graph, const pn_pad_entry *entry) {
    const pn_graph *padded = entry->padded.graph;
    for (int i = 0; i < padded->input_count; i++) // they are its first nodes
        PN_TRY(repad(target, graph->nodes[entry->patches[i].source], padded->nodes[i],
                     &entry->padded.paddings[i]));
    return PN_OK;
}

pn_status pn_padder_prepare(pn_padder *p, const pn_graph *graph, uint64_t hash,
                            pn_pad_entry **entry) {
    pn_circumstances circumstances = {.moment.step = p->step};
    PN_TRY(describe(p, graph, &circumstances));
    PN_TRY(pn_pad_cache_get(&p->cache, graph, hash, &circumstances, entry));
    if (*entry && repad_inputs(p->target, graph, *entry) == PN_OK) return PN_OK;
    *entry = NULL; // there may be no room for the padding
    for (int i = 0; i < graph->node_count; i++)
        if (graph->nodes[i]->primitive == PN_INPUT)
            PN_TRY(pn_strip_input(p->target, graph->nodes[i]));
    return PN_OK;
}

void pn_padder_note_run(pn_padder *p, const pn_pad_entry *entry, pn_buffer *const *outputs) {
    const pn_padded_graph *padded = &entry->padded;
    for (int i = 0; i < padded->graph->output_count; i++)
        p->target->set_padding(outputs[i], &padded->paddings[padded->graph->input_count + i]);
    p->true_elements += padded->true_elements;
    p->wasted_elements += padded->wasted_elements;
    p->ruleless_nodes += padded->ruleless_nodes;
}

void pn_padder_close(pn_padder *p) {
    pn_pad_cache_clear(&p->cache);
    free((void *)p->paddings.items);
    free(p->serials.items);
}
