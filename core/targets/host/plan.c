// Fusion. The strip machine sees an array as a flat range, so an elementwise node can join any step
// that consumes its elements one for one, whatever the shapes. Going backwards through the graph,
// each such node joins the earliest step that uses it, and is stored as well if anything else needs
// it. Since no user runs earlier than that step, this can never make a cycle. Views are not nodes
// to place at all: each user reads through them.
#include "targets/host/plan.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>

#include "base/integer.h"
#include "base/status.h"
#include "base/strides.h"
#include "targets/host/row_step.h"
#include "targets/host/strip.h"

enum { NEVER = INT_MAX };

// What the later nodes, already placed, want of a node. The fields name steps.
typedef struct demand {
    int first_streamed; // the earliest to consume it one for one, in strips
    int first_loaded;   // the earliest to need it in memory
    int overwritten;    // the earliest that would like to update it in place
    int member_count;   // of the step that this node is the root of
    int first_member, first_release;
} demand;

static bool is_dense(const pn_value *x) {
    return x->primitive != PN_READ || pn_is_row_major(x->rank, x->sizes, x->attributes);
}

// A gather from a vector is elementwise in its indices.
static bool is_lookup(const pn_value *node) {
    return node->primitive == PN_GATHER && node->rank == 1 && is_dense(node->operands[0]);
}

// Alone, it only shares its operand's memory. But it need not keep a step from being fused.
static bool is_reinterpretation(const pn_value *node) {
    const pn_value *x = node->primitive == PN_BITCAST ? node->operands[0] : NULL;
    return x && x->count == node->count && x->dtype != PN_BOOL && node->dtype != PN_BOOL;
}

static bool is_elementwise(const pn_value *node) {
    return node->primitive == PN_MAP || node->primitive == PN_CONVERT ||
           node->primitive == PN_IOTA || node->primitive == PN_RANDOM_BITS || is_lookup(node);
}

// Of two pieces that alternate element by element, as the parts of complex numbers do.
static bool is_interleaving(const pn_value *node) {
    return node->primitive == PN_CONCATENATE && pn_axis_of(node) == node->rank - 1 &&
           node->sizes[node->rank - 1] == 2;
}

static bool runs_in_strips(const pn_value *node) {
    return is_elementwise(node) || is_interleaving(node) || node->primitive == PN_REDUCE ||
           node->primitive == PN_WRITE;
}

static bool updates_operand(const pn_value *node, int i) {
    const pn_custom *custom = node->attributes;
    if (node->primitive == PN_CUSTOM) return pn_has_bit(custom->written & ~custom->fresh, i);
    return i == 0 && (node->primitive == PN_WRITE || node->primitive == PN_SCATTER);
}

static const pn_value *bytes_behind(pn_value *factor) {
    const pn_value *base = pn_base_of(factor);
    if (base->primitive != PN_CONVERT || base->operands[0]->dtype != PN_I8) return NULL;
    return is_dense(base->operands[0]) ? base->operands[0] : NULL;
}

const pn_value *pn_unconverted_factor(const pn_value *node, int operand) {
    if (node->primitive != PN_DOT) return NULL;
    bool has_kernel = node->dtype == PN_I32 ? bytes_behind(node->operands[1 - operand]) != NULL
                                            : node->dtype == PN_F32 && operand == 1 &&
                                                  node->sizes[node->rank - 1] > 1;
    return has_kernel ? bytes_behind(node->operands[operand]) : NULL;
}

static bool streams_operand(const pn_value *node, int i, int step) {
    if (is_reinterpretation(node))
        return step != node->index && pn_is_whole_base(node->operands[0]);
    if (!runs_in_strips(node) || !pn_is_whole_base(node->operands[i])) return false;
    if (node->primitive == PN_WRITE || node->primitive == PN_GATHER) return i == 1;
    return !is_elementwise(node) || node->operands[i]->count == node->count;
}

// Delaying a small read past a write to the same array would force a copy of the whole array.
static bool would_block_a_write(const pn_graph *graph, const demand *demands, const pn_value *node,
                                int step) {
    for (int i = 0; i < node->operand_count; i++) {
        int source = pn_base_index(node->operands[i]);
        if (demands[source].overwritten <= step && 2 * node->count <= graph->nodes[source]->count)
            return true;
    }
    return false;
}

static int choose_step(const pn_plan *plan, const demand *demands, int index) {
    const pn_graph *graph = plan->graph;
    const pn_value *node = graph->nodes[index];
    if (node->primitive == PN_RESULT) return node->operands[0]->index;
    int step = demands[index].first_streamed;
    bool is_passed_on = is_reinterpretation(node) && plan->placements[index].last_use == step;
    bool can_join = (is_elementwise(node) || is_passed_on) && step < demands[index].first_loaded &&
                    demands[step].member_count < PN_MAX_FUSED_NODES &&
                    !would_block_a_write(graph, demands, node, step);
    return can_join ? step : index;
}

static void lower_to(int *step, int earlier) { *step = earlier < *step ? earlier : *step; }

static void use(pn_plan *plan, demand *demands, int node, int step, bool is_streamed) {
    lower_to(is_streamed ? &demands[node].first_streamed : &demands[node].first_loaded, step);
    if (plan->placements[node].last_use < step) plan->placements[node].last_use = step;
}

static void place(pn_plan *plan, demand *demands, int index) {
    const pn_graph *graph = plan->graph;
    const pn_value *node = graph->nodes[index];
    pn_placement *placement = &plan->placements[index];
    int step = choose_step(plan, demands, index);
    placement->step = step;
    placement->is_stored = step == index || placement->last_use != step;
    placement->next_member = demands[step].first_member;
    demands[step].first_member = index;
    demands[step].member_count++;
    if (placement->last_use < step) placement->last_use = step;
    plan->step_count += step == index;

    // What it replaces must last until this step is sure to succeed.
    if (node->earlier) {
        bool is_streamed = is_elementwise(node) && node->earlier->count == node->count;
        use(plan, demands, node->earlier->index, step, is_streamed);
    }
    for (int i = 0; i < node->operand_count && node->primitive != PN_RESULT; i++) {
        const pn_value *bytes = pn_unconverted_factor(node, i);
        int source = pn_base_index(bytes ? bytes : node->operands[i]);
        use(plan, demands, source, step, streams_operand(node, i, step));
        if (updates_operand(node, i)) lower_to(&demands[source].overwritten, step);
    }
}

static void schedule_release(pn_plan *plan, demand *demands, int index) {
    pn_placement *placement = &plan->placements[index];
    if (!placement->is_stored || placement->last_use == NEVER || placement->last_use == PN_NO_NODE)
        return;
    placement->next_release = demands[placement->last_use].first_release;
    demands[placement->last_use].first_release = index;
}

bool pn_step_may_overwrite(const pn_plan *plan, const pn_step *step, int operand) {
    const pn_graph *graph = plan->graph;
    const pn_value *root = graph->nodes[step->root];
    if (!updates_operand(root, operand) || !pn_is_whole_base(root->operands[operand])) return false;
    int base = pn_base_index(root->operands[operand]), uses = 0;
    for (int m = step->first_member; m != PN_NO_NODE; m = plan->placements[m].next_member)
        for (int i = 0; i < graph->nodes[m]->operand_count; i++)
            uses += pn_base_index(graph->nodes[m]->operands[i]) == base;
    return uses == 1 && plan->placements[base].last_use == step->root;
}

static double estimate_work(const pn_value *node) {
    if (node->region) return INFINITY; // it depends on the number of turns
    double work = (double)node->count;
    for (int i = 0; i < node->operand_count; i++)
        work += (double)node->operands[i]->count;
    return work;
}

static pn_status plan_region(pn_plan *plan, pn_step *step) {
    step->region = pn_arena_new(&plan->arena, pn_plan, 1);
    if (!step->region) return PN_OUT_OF_MEMORY;
    return pn_plan_create(step->region, plan->graph->nodes[step->root]->region);
}

static pn_status make_steps(pn_plan *plan, const demand *demands) {
    const pn_graph *graph = plan->graph;
    plan->steps = pn_arena_new(&plan->arena, pn_step, plan->step_count);
    if (!plan->steps) return PN_OUT_OF_MEMORY;
    pn_step *step = plan->steps;
    for (int i = 0; i < graph->node_count; i++) {
        if (plan->placements[i].step != i) continue;
        *step = (pn_step){i, demands[i].first_member, demands[i].first_release};
        step->may_overwrite = pn_step_may_overwrite(plan, step, 0);
        if (runs_in_strips(graph->nodes[i])) PN_TRY(pn_strip_compile(plan, step));
        if (graph->nodes[i]->region) PN_TRY(plan_region(plan, step));
        plan->work += estimate_work(graph->nodes[i]);
        step++;
    }
    return pn_find_row_steps(plan);
}

pn_status pn_plan_create(pn_plan *plan, const pn_graph *graph) {
    *plan = (pn_plan){.graph = graph};
    plan->placements = pn_arena_new(&plan->arena, pn_placement, graph->node_count);
    demand *demands = calloc((size_t)graph->node_count, sizeof *demands);
    if (!plan->placements || !demands) {
        free(demands);
        return pn_out_of_memory();
    }
    for (int i = 0; i < graph->node_count; i++) {
        demands[i] = (demand){NEVER, NEVER, NEVER, 0, PN_NO_NODE, PN_NO_NODE};
        plan->placements[i] =
            (pn_placement){PN_NO_NODE, PN_NO_NODE, graph->nodes[i]->is_output ? NEVER : PN_NO_NODE,
                           PN_NO_NODE, graph->nodes[i]->primitive == PN_INPUT};
    }
    for (int i = graph->node_count - 1; i >= 0; i--) {
        const pn_value *node = graph->nodes[i];
        bool is_absorbed = node->primitive == PN_CONVERT && !node->earlier &&
                           plan->placements[i].last_use == PN_NO_NODE;
        if (pn_is_computed(node) && !is_absorbed) place(plan, demands, i);
        schedule_release(plan, demands, i);
    }
    pn_status status = make_steps(plan, demands);
    free(demands);
    return status;
}

void pn_plan_free(pn_plan *plan) {
    for (int i = 0; plan->steps && i < plan->step_count; i++)
        if (plan->steps[i].region) pn_plan_free(plan->steps[i].region);
    pn_arena_clear(&plan->arena);
    plan->steps = NULL;
}

static int compare_with_root(const void *root, const void *step) {
    return *(const int *)root - ((const pn_step *)step)->root;
}

int pn_step_of(const pn_plan *plan, int node) {
    const pn_step *step = bsearch(&plan->placements[node].step, plan->steps,
                                  (size_t)plan->step_count, sizeof *step, compare_with_root);
    return step ? (int)(step - plan->steps) : -1;
}
