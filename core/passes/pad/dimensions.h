// Finds which sizes in a graph are the same size, though the IR has only numbers and flat strides.
//
// Every axis is a product of dimensions. Axes that a primitive needs to be equal get the same ones,
// and a reshape splits them: [batch * length] becomes the product of the batch and the length. This
// is only a guide to what to pad together. Any choice of padding gives the right results.
#ifndef PN_PASSES_PAD_DIMENSIONS_H
#define PN_PASSES_PAD_DIMENSIONS_H

#include "base/arena.h"
#include "base/list.h"
#include "ir/graph.h"
#include "ir/padding.h"

enum { PN_MOST_DIMENSIONS = 64 }; // of one array, since each has a size of two or more

// An axis, or a part of one. Equal ones are a set, of which one stands for all.
typedef struct pn_extent_set {
    int64_t size;
    int parent;
    int outer, inner; // its two factors, or zero if it is not split
    int dimension;    // if it is not
} pn_extent_set;

// One extent changes when another does.
typedef struct pn_dependence {
    enum {
        PN_SLICE_OF, // or it may not, as in x[:, -5:]
        PN_COMPUTED_FROM,
        PN_GROWN_FROM, // by a concatenation that keeps a cache
    } kind;
    int from, to;
    int node; // that makes it so
} pn_dependence;

// It borrows its graph, and owns the rest.
typedef struct pn_dimensions {
    const pn_graph *graph;
    pn_status status;
    pn_arena arena;
    PN_LIST(pn_extent_set) extents;
    PN_LIST(pn_dependence) dependences;
    int *first_extents; // for each node: its axes, and then the factors of an input's padding
    int count;
    int64_t *sizes;   // of each dimension
    uint64_t outline; // graphs share it if they differ only in those sizes, and in attributes
} pn_dimensions;

// `paddings` has one for each input. The caller frees `*d`, even after a failure.
pn_status pn_dimensions_find(pn_dimensions *d, const pn_graph *graph,
                             const pn_padding *const *paddings);
void pn_dimensions_free(pn_dimensions *d);

static inline int pn_extent_at(const pn_dimensions *d, const pn_value *node, int axis) {
    return d->first_extents[node->index] + axis;
}
// Of the first operand's axis that has a label (see axes.h), or -1 if none has it.
int pn_extent_labelled(const pn_dimensions *d, const pn_value *node, int label);
// Lists the dimensions of an extent, outermost first, and returns how many there are.
int pn_dimensions_in(const pn_dimensions *d, int extent, int *dimensions);
// The one that most likely carries the changes of an extent, or -1 if it has none.
int pn_largest_dimension_in(const pn_dimensions *d, int extent);

#endif
