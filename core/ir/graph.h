// Values and graphs. A value is a node: a primitive, its operands, and the type of its result. The
// builder, the passes, the caches and the targets all use this one form.
#ifndef PN_IR_GRAPH_H
#define PN_IR_GRAPH_H

#include <stdatomic.h>

#include "base/dtype.h"
#include "ir/primitive.h"

typedef struct pn_graph pn_graph;

typedef struct pn_value {
    pn_primitive primitive;
    int variant;
    pn_dtype dtype;
    int rank;
    int64_t count; // of elements
    const int64_t *sizes;
    const void *attributes;
    int attribute_words, operand_count;
    struct pn_value **operands;
    pn_graph *region; // of a PN_LOOP; the value has a reference to it
    // What a storage held until this value was written to it, and keeps if this value fails. It is
    // used as an operand is, and has the same number of bytes. NULL unless this is such an update.
    struct pn_value *earlier;
    int64_t argument;   // as it was recorded. A run may be given another
    const char *origin; // the name of the operator that recorded it

    // These have a meaning only in a graph.
    int index;
    int source;               // the node that it comes from, in the graph before any pass; or -1
    bool keeps_argument;      // a pass made it, so a run does not take the argument from `source`
    bool is_output;           // never a PN_INPUT, PN_CONSTANT, PN_SCALAR or PN_READ
    bool is_donated;          // a PN_INPUT that nothing needs afterwards
    bool is_padded;           // it computes on padded arrays, so its sizes change with the bucket
    bool has_constant_offset; // a PN_READ or a PN_WRITE whose program will get no other argument
} pn_value;

// A node comes after all that it uses. Inputs and outputs are numbered in the order of their nodes.
// Every node but an input is needed by an output or by one that must run, and none is empty.
struct pn_graph {
    atomic_int references; // zero if it only lists a builder's values, and so owns nothing
    int node_count, input_count, output_count;
    bool has_checks, has_first_checks, has_updated_outputs, has_compounds, has_collectives;
    bool is_deterministic; // some node must give the same bits on every run
    pn_value **nodes;
};

// The copy has its own nodes, which the caller may change until it shares it. NULL without memory.
pn_graph *pn_graph_copy(const pn_graph *graph);
// Any thread may call these two. Both accept NULL.
pn_graph *pn_graph_retain(pn_graph *graph);
void pn_graph_release(pn_graph *graph);
// Sets the counts and flags that follow from the nodes.
void pn_graph_summarize(pn_graph *graph);

// Whether one program serves both graphs. Arguments and origins do not count, except that the
// arguments in a region are fixed.
bool pn_graphs_are_equal(const pn_graph *x, const pn_graph *y);
uint64_t pn_graph_hash(const pn_graph *graph);
// A hash that graphs share if they differ only in their sizes.
uint64_t pn_graph_outline(const pn_graph *graph);
// Of what a node computes, whatever its operands are.
uint64_t pn_node_hash(const pn_value *node);

// A PN_READ that only gives its base another shape.
bool pn_is_reshape(const pn_value *x);

static inline int pn_source_index(const pn_value *x) {
    return x->source < 0 ? x->index : x->source;
}

static inline int64_t pn_bytes_of(const pn_value *x) { return x->count * pn_dtype_size(x->dtype); }

// Whether it has elements of its own to compute, as a view, a number or an input has not.
static inline bool pn_is_computed(const pn_value *x) {
    return x->primitive != PN_INPUT && x->primitive != PN_READ && x->primitive != PN_CONSTANT &&
           x->primitive != PN_SCALAR;
}

// Even if nothing uses it: the user must hear of a check's fault, and other ranks of a collective.
static inline bool pn_must_run(const pn_value *x) {
    return x->primitive == PN_CHECK || x->primitive == PN_COLLECTIVE;
}

// NULL for any other node.
static inline const pn_collective *pn_collective_of(const pn_value *x) {
    return x->primitive == PN_COLLECTIVE ? x->attributes : NULL;
}
// NULL if it has none.
const pn_value *pn_first_collective(const pn_graph *graph);

// The axis of a PN_CONCATENATE, a PN_SCAN, a PN_GATHER or a PN_SCATTER.
static inline int pn_axis_of(const pn_value *node) {
    return (int)*(const int64_t *)node->attributes;
}

static inline pn_value *pn_base_of(pn_value *x) {
    return x->primitive == PN_READ ? x->operands[0] : x;
}

// A value's sizes, attributes and operands lie together. This is their size, and the next function
// copies them to `room`, for a value that is otherwise a copy already.
static inline size_t pn_array_bytes(const pn_value *x) {
    return ((size_t)x->rank + (size_t)x->attribute_words + (size_t)x->operand_count) * 8;
}
void pn_move_arrays(pn_value *x, void *room);

#endif
