// An optimizer records one operator for all its parameters, then the next. Cut in that order, no
// two operators would fuse. So between two products, a node waits until something needs it, which
// puts each parameter's chain together. Products keep their order, which keeps memory as it was.
#include "passes/ordering.h"

#include "base/status.h"

typedef struct visit {
    const pn_value *node;
    int next_need;
} visit;

static bool keeps_its_place(const pn_value *x) {
    return x->primitive == PN_DOT || x->primitive == PN_CONVOLUTION || x->primitive == PN_LOOP ||
           x->primitive == PN_CUSTOM || x->primitive == PN_RESULT ||
           x->primitive == PN_COLLECTIVE || pn_is_compound(x->primitive);
}

// Places a node after all that it needs. A stack stands in for recursion, as chains are long.
static void place(pn_ordering *o, const pn_value *root, visit *stack) {
    int depth = 0;
    stack[depth++] = (visit){root};
    while (depth > 0) {
        visit *top = &stack[depth - 1];
        if (top->next_need < pn_need_count(top->node)) {
            const pn_value *needed = pn_need(top->node, top->next_need++);
            if (pn_is_computed(needed) && o->positions[needed->index] < 0)
                stack[depth++] = (visit){needed};
        } else {
            o->positions[top->node->index] = o->count;
            o->nodes[o->count++] = top->node;
            depth--;
        }
    }
}

pn_status pn_order_nodes(const pn_graph *graph, pn_arena *arena, pn_ordering *o) {
    *o = (pn_ordering){0, pn_arena_new(arena, const pn_value *, graph->node_count),
                       pn_arena_new(arena, int, graph->node_count)};
    visit *stack = pn_arena_new(arena, visit, graph->node_count);
    int *first_users = pn_arena_new(arena, int, graph->node_count);
    bool *waits = pn_arena_new(arena, bool, graph->node_count);
    if (!o->nodes || !o->positions || !stack || !first_users || !waits) return PN_OUT_OF_MEMORY;
    for (int i = graph->node_count - 1, next_fixed = graph->node_count; i >= 0; i--) {
        const pn_value *node = graph->nodes[i];
        o->positions[i] = -1;
        if (!pn_is_computed(node)) continue;
        // A reduction that waited would keep its much larger operand alive.
        waits[i] = first_users[i] > 0 && first_users[i] < next_fixed && !keeps_its_place(node) &&
                   node->primitive != PN_REDUCE;
        if (keeps_its_place(node)) next_fixed = i;
        for (int j = 0; j < pn_need_count(node); j++)
            first_users[pn_need(node, j)->index] = i;
    }
    for (int i = 0; i < graph->node_count; i++)
        if (pn_is_computed(graph->nodes[i]) && !waits[i]) place(o, graph->nodes[i], stack);
    return PN_OK;
}
