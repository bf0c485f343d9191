#include "passes/rewrite.h"

#include "base/arena.h"

typedef struct rewriting {
    const pn_rewrite_rule *rule;
    pn_builder builder;
    pn_value **images;                    // of each node
    pn_value *(*results)[PN_MAX_RESULTS]; // of each node that was replaced
    pn_value **operands;                  // room for any node's
} rewriting;

pn_value *pn_opaque(pn_builder *b, pn_value *x) {
    return x->primitive == PN_READ || x->primitive == PN_SCALAR ? pn_copy(b, x) : x;
}

void pn_take_role(pn_builder *b, pn_value *value, const pn_value *node, pn_value *earlier,
                  bool is_output) {
    if (b->status != PN_OK) return;
    value->origin = node->origin;
    value->earlier = earlier;
    if (earlier) pn_live(earlier)->users++;
    if (is_output) pn_value_hold(value);
}

static bool applies_in(const pn_graph *graph, const pn_rewrite_rule *rule) {
    for (int i = 0; i < graph->node_count; i++) {
        const pn_value *node = graph->nodes[i];
        if (rule->applies(rule->context, node) || (node->region && applies_in(node->region, rule)))
            return true;
    }
    return false;
}

// A result is copied so that it is the newest value, and no view. Targets fuse the copy away.
static pn_value *record_image(rewriting *r, const pn_value *node) {
    pn_builder *b = &r->builder;
    pn_value description = *node, **results = r->results[node->index];
    if (node->primitive == PN_RESULT && r->results[node->operands[0]->index][0])
        return pn_copy(b, r->results[node->operands[0]->index][node->variant]);
    for (int i = 0; i < node->operand_count; i++)
        r->operands[i] = r->images[node->operands[i]->index];
    description.operands = r->operands;
    if (r->rule->applies(r->rule->context, node)) {
        r->rule->replace(r->rule->context, b, &description, results);
        return b->status == PN_OK ? pn_copy(b, results[0]) : pn_placeholder();
    }
    if (node->region) b->status = pn_rewrite(node->region, r->rule, &description.region);
    if (b->status != PN_OK) return pn_placeholder();
    pn_value *image = pn_record(b, &description);
    pn_graph_release(description.region);
    return image;
}

static void rewrite_node(rewriting *r, const pn_value *node) {
    pn_builder *b = &r->builder;
    pn_live_value *before = b->last;
    b->origin = node->origin;
    pn_value *image = r->images[node->index] = record_image(r, node);
    if (b->status != PN_OK) return;
    for (pn_live_value *made = b->last; made != before; made = made->previous) {
        made->value.source = pn_source_index(node);
        made->value.is_padded = node->is_padded;
        made->value.keeps_argument = &made->value != image || node->keeps_argument;
    }
    pn_take_role(b, image, node, node->earlier ? r->images[node->earlier->index] : NULL,
                 node->is_output);
}

static pn_status rewrite_graph(rewriting *r, const pn_graph *graph, pn_value **inputs,
                               pn_graph **rewritten) {
    pn_builder *b = &r->builder;
    for (int i = 0, count = 0; i < graph->node_count && b->status == PN_OK; i++) {
        const pn_value *node = graph->nodes[i];
        if (node->primitive != PN_INPUT) {
            rewrite_node(r, node);
            continue;
        }
        pn_value *input = inputs[count++] = r->images[i] = pn_parameter_like(b, node);
        if (b->status != PN_OK) break;
        input->source = pn_source_index(node);
        input->is_donated = node->is_donated;
        input->is_padded = node->is_padded;
    }
    pn_status status = pn_builder_make_graph(b, graph->input_count, inputs, rewritten);
    if (status == PN_OK) (*rewritten)->is_deterministic = graph->is_deterministic;
    return status;
}

pn_status pn_rewrite(pn_graph *graph, const pn_rewrite_rule *rule, pn_graph **rewritten) {
    if (!applies_in(graph, rule)) {
        *rewritten = pn_graph_retain(graph);
        return PN_OK;
    }
    int64_t most_operands = 0;
    for (int i = 0; i < graph->node_count; i++)
        most_operands = pn_greatest(most_operands, graph->nodes[i]->operand_count);
    pn_arena arena = {0};
    rewriting r = {rule, pn_builder_for_pass(), pn_arena_new(&arena, pn_value *, graph->node_count),
                   pn_arena_allocate(&arena, graph->node_count, sizeof *r.results),
                   pn_arena_new(&arena, pn_value *, most_operands)};
    pn_value **inputs = pn_arena_new(&arena, pn_value *, graph->input_count);
    pn_status status = r.images && r.results && r.operands && inputs
                           ? rewrite_graph(&r, graph, inputs, rewritten)
                           : PN_OUT_OF_MEMORY;
    pn_builder_close(&r.builder);
    pn_arena_clear(&arena);
    return status;
}

void pn_expand_opaquely(pn_builder *b, pn_expansion *expansion, const pn_value *node,
                        pn_value **results) {
    for (int i = 0; i < node->operand_count; i++)
        node->operands[i] = pn_opaque(b, node->operands[i]);
    if (b->status == PN_OK) expansion(b, node, results);
}
