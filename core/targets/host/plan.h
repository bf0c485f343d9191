// A plan: a graph as a list of steps, each one kernel. Planning does no arithmetic and generates no
// code, so a new shape costs next to nothing. A plan borrows its graph, and owns everything else.
#ifndef PN_HOST_PLAN_H
#define PN_HOST_PLAN_H

#include "base/arena.h"
#include "ir/graph.h"

enum { PN_NO_NODE = -1, PN_MAX_FUSED_NODES = 48 };

// Steps are named by the index of their root, the last node that they compute, and run in that
// order.
typedef struct pn_placement {
    int step;        // that computes this node. Views, numbers and inputs have PN_NO_NODE.
    int next_member; // the next node of that step
    int last_use;    // the step after which its memory is released. An unused input has none.
    int next_release;
    bool is_stored; // it gets memory; otherwise it exists only a strip at a time
} pn_placement;

typedef struct pn_step {
    int root, first_member, first_release;
    struct pn_strip_program *strips; // NULL if the root has a kernel of its own
    struct pn_row_step *row_step;    // that begins here, or NULL
    struct pn_plan *region;          // of a loop
    // The result may start as the memory of the root's first operand, which has no other use left.
    bool may_overwrite;
} pn_step;

typedef struct pn_plan {
    const pn_graph *graph;
    pn_placement *placements; // one for each node
    pn_step *steps;
    int step_count;
    double work; // roughly, in elements touched
    pn_arena arena;
} pn_plan;

// The caller frees the plan, even on failure.
pn_status pn_plan_create(pn_plan *plan, const pn_graph *graph);
void pn_plan_free(pn_plan *plan);

// As a step's `may_overwrite`, for any operand of its root.
bool pn_step_may_overwrite(const pn_plan *plan, const pn_step *step, int operand);

// The prologue of a product: the dense int8 array that a factor's base is converted from, if the
// kernel reads that instead; or NULL. The conversion then runs only if something else needs it.
const pn_value *pn_unconverted_factor(const pn_value *node, int operand);

// The position in `steps` of the one that computes a node, or -1.
int pn_step_of(const pn_plan *plan, int node);

// The node whose memory or strips `x` stands for: its base if it is a view, or else itself.
static inline int pn_base_index(const pn_value *x) {
    return (x->primitive == PN_READ ? x->operands[0] : x)->index;
}

// Whether `x` is all of that, in order.
static inline bool pn_is_whole_base(const pn_value *x) {
    return x->primitive != PN_READ || pn_is_reshape(x);
}

#endif
