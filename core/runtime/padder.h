// A stream's padding: it puts a padded graph in the place of pending work, and moves buffers into
// the padding that a graph needs.
#ifndef PN_RUNTIME_PADDER_H
#define PN_RUNTIME_PADDER_H

#include "ir/builder.h"
#include "runtime/pad_cache.h"

// It borrows its target, and owns the rest. With that set, and the rest zeroed, it is empty.
typedef struct pn_padder {
    pn_target *target;
    pn_pad_cache cache;
    PN_LIST(const pn_padding *) paddings; // of the inputs of the graph that is being launched
    PN_LIST(uint64_t) serials;
    // As in pn_circumstances. The owner counts a step at each wait that the program asks for.
    int64_t step;
    pn_expectation expected;
    uint64_t fuzzing_seed;
    // Of the graphs that have run.
    double true_elements, wasted_elements;
    int64_t ruleless_nodes;
} pn_padder;

// These take a listing's graph, whose inputs have their buffers.

bool pn_has_padded_input(pn_target *target, const pn_graph *graph);
// Finds the padded graph to run, or NULL for the graph itself, and gives the inputs the padding
// that it needs. The caller borrows `*entry` until the next call.
pn_status pn_padder_prepare(pn_padder *padder, const pn_graph *graph, uint64_t hash,
                            pn_pad_entry **entry);
// Call once it has been launched, with its outputs.
void pn_padder_note_run(pn_padder *padder, const pn_pad_entry *entry, pn_buffer *const *outputs);

// Gives an input a buffer that has no padding, if its own has.
pn_status pn_strip_input(pn_target *target, pn_value *input);
void pn_padder_close(pn_padder *padder);

#endif
