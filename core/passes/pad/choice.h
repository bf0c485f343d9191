// Chooses which dimensions of a graph to pad, and to what capacities.
#ifndef PN_PASSES_PAD_CHOICE_H
#define PN_PASSES_PAD_CHOICE_H

#include "passes/pad/capacities.h"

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

#endif
