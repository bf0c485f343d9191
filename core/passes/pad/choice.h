// Chooses which dimensions of a graph to pad, and to what capacities.
#ifndef PN_PASSES_PAD_CHOICE_H
#define PN_PASSES_PAD_CHOICE_H

#include "passes/pad/history.h"

// A size that is known to change, such as a prompt's length, and the most that it will grow to.
// Each is zero if it is not known.
typedef struct pn_expectation {
    int64_t size, greatest;
} pn_expectation;

// What the runtime knows beside the graph. It borrows all of it.
typedef struct pn_circumstances {
    const pn_padding *const *paddings; // of each input's buffer
    const uint64_t *serials;           // of each input
    pn_moment moment;
    pn_expectation expected;
    uint64_t fuzzing_seed; // unless it is zero, it picks more dimensions to pad
} pn_circumstances;

// Fills in a factor for each dimension, and adds the graph to the history.
pn_status pn_choose_padding(pn_history *history, const pn_dimensions *d,
                            const pn_circumstances *circumstances, pn_factor *chosen);

// The capacity that is likely to be outgrown, or zero. `is_new` tells that its graph is.
int64_t pn_capacity_to_outgrow(const pn_factor *chosen, int count, pn_expectation expected,
                               bool is_new);
// What a factor will be once that has happened.
pn_factor pn_outgrown(pn_factor factor, int64_t capacity);

#endif
