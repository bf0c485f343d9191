// A graph that owns its nodes is one allocation: the list of them, and then each node, followed by
// its arrays.
#include "ir/graph.h"

#include <stdlib.h>

#include "base/hash.h"
#include "base/strides.h"

_Static_assert(sizeof(pn_value *) <= sizeof(int64_t), "an operand fits in a word");

void pn_move_arrays(pn_value *x, void *room) {
    int64_t *sizes = room, *attributes = sizes + x->rank;
    pn_value **operands = (pn_value **)(attributes + x->attribute_words);
    for (int i = 0; i < x->rank; i++)
        sizes[i] = x->sizes[i];
    for (int i = 0; i < x->attribute_words; i++)
        attributes[i] = ((const int64_t *)x->attributes)[i];
    for (int i = 0; i < x->operand_count; i++)
        operands[i] = x->operands[i];
    x->sizes = sizes;
    x->attributes = attributes;
    x->operands = operands;
}

pn_graph *pn_graph_copy(const pn_graph *graph) {
    size_t bytes = sizeof *graph;
    for (int i = 0; i < graph->node_count; i++)
        bytes += sizeof(int64_t) + sizeof(pn_value) + pn_array_bytes(graph->nodes[i]);
    pn_graph *copy = malloc(bytes);
    if (!copy) return NULL;
    *copy = (pn_graph){.references = 1,
                       .node_count = graph->node_count,
                       .is_deterministic = graph->is_deterministic,
                       .nodes = (pn_value **)(copy + 1)};
    char *room = (char *)((int64_t *)copy->nodes + graph->node_count);
    for (int i = 0; i < graph->node_count; i++) {
        pn_value *node = copy->nodes[i] = (pn_value *)room;
        *node = *graph->nodes[i];
        pn_move_arrays(node, node + 1);
        room += sizeof *node + pn_array_bytes(node);
        for (int j = 0; j < node->operand_count; j++)
            node->operands[j] = copy->nodes[node->operands[j]->index];
        if (node->earlier) node->earlier = copy->nodes[node->earlier->index];
        pn_graph_retain(node->region);
    }
    pn_graph_summarize(copy);
    return copy;
}

pn_graph *pn_graph_retain(pn_graph *graph) {
    if (graph) graph->references++;
    return graph;
}

void pn_graph_release(pn_graph *graph) {
    if (!graph || --graph->references > 0) return;
    for (int i = 0; i < graph->node_count; i++)
        if (graph->nodes[i]->region) pn_graph_release(graph->nodes[i]->region);
    free(graph);
}

void pn_graph_summarize(pn_graph *graph) {
    graph->input_count = graph->output_count = 0;
    graph->has_checks = graph->has_first_checks = false;
    graph->has_updated_outputs = graph->has_compounds = graph->has_collectives = false;
    for (int i = 0; i < graph->node_count; i++) {
        const pn_value *node = graph->nodes[i];
        graph->input_count += node->primitive == PN_INPUT;
        graph->output_count += node->is_output;
        graph->has_checks |= node->primitive == PN_CHECK;
        graph->has_first_checks |= node->primitive == PN_CHECK && node->variant == PN_CHECK_FIRST;
        graph->has_collectives |= node->primitive == PN_COLLECTIVE;
        graph->has_updated_outputs |= node->is_output && node->earlier;
        graph->has_compounds |=
            pn_is_compound(node->primitive) || (node->region && node->region->has_compounds);
    }
}

const pn_value *pn_first_collective(const pn_graph *graph) {
    for (int i = 0; graph->has_collectives && i < graph->node_count; i++)
        if (graph->nodes[i]->primitive == PN_COLLECTIVE) return graph->nodes[i];
    return NULL;
}

// All the small fields that tell one node from another.
static uint64_t traits_of(const pn_value *x) {
    return (uint64_t)x->primitive | (uint64_t)x->variant << 6 | (uint64_t)x->dtype << 14 |
           (uint64_t)x->rank << 19 | (uint64_t)x->attribute_words << 24 |
           (uint64_t)x->operand_count << 32;
}

// Its flags, and the node that it replaces.
static uint64_t role_of(const pn_value *x) {
    uint64_t replaced = x->earlier ? (uint64_t)x->earlier->index + 1 : 0;
    return replaced << 2 | (uint64_t)x->is_donated << 1 | x->is_output;
}

static bool are_equal_words(const int64_t *x, const int64_t *y, int count) {
    for (int i = 0; i < count; i++)
        if (x[i] != y[i]) return false;
    return true;
}

static bool are_equal_regions(const pn_graph *x, const pn_graph *y) {
    if (!pn_graphs_are_equal(x, y)) return false;
    for (int i = 0; i < x->node_count; i++)
        if (x->nodes[i]->argument != y->nodes[i]->argument) return false;
    return true;
}

static bool are_equal_nodes(const pn_value *x, const pn_value *y) {
    if (traits_of(x) != traits_of(y) || role_of(x) != role_of(y) ||
        !are_equal_words(x->sizes, y->sizes, x->rank) ||
        !are_equal_words(x->attributes, y->attributes, x->attribute_words))
        return false;
    for (int i = 0; i < x->operand_count; i++)
        if (x->operands[i]->index != y->operands[i]->index) return false;
    return x->region == y->region || are_equal_regions(x->region, y->region);
}

bool pn_graphs_are_equal(const pn_graph *x, const pn_graph *y) {
    if (x->node_count != y->node_count || x->is_deterministic != y->is_deterministic) return false;
    for (int i = 0; i < x->node_count; i++)
        if (!are_equal_nodes(x->nodes[i], y->nodes[i])) return false;
    return true;
}

uint64_t pn_node_hash(const pn_value *node) {
    uint64_t hash = traits_of(node);
    for (int i = 0; i < node->rank; i++)
        hash = pn_hash_add(hash, (uint64_t)node->sizes[i]);
    for (int i = 0; i < node->attribute_words - (node->primitive == PN_COLLECTIVE); i++)
        hash = pn_hash_add(hash, ((const uint64_t *)node->attributes)[i]);
    return node->region ? pn_hash_add(hash, pn_graph_hash(node->region)) : hash;
}

static uint64_t add_operands(uint64_t hash, const pn_value *node) {
    for (int i = 0; i < node->operand_count; i++)
        hash = pn_hash_add(hash, (uint64_t)node->operands[i]->index);
    return hash;
}

uint64_t pn_graph_hash(const pn_graph *graph) {
    uint64_t hash = graph->is_deterministic;
    for (int i = 0; i < graph->node_count; i++) {
        const pn_value *node = graph->nodes[i];
        hash =
            pn_hash_add(hash, add_operands(pn_hash_add(pn_node_hash(node), role_of(node)), node));
    }
    return hash ^ hash >> 32;
}

uint64_t pn_graph_outline(const pn_graph *graph) {
    uint64_t hash = 0;
    for (int i = 0; i < graph->node_count; i++)
        hash = add_operands(pn_hash_add(hash, traits_of(graph->nodes[i])), graph->nodes[i]);
    return hash;
}

bool pn_is_reshape(const pn_value *x) {
    return x->primitive == PN_READ && x->count == x->operands[0]->count &&
           pn_is_row_major(x->rank, x->sizes, x->attributes);
}
