// Chooses which dimensions of a graph to pad, and to what capacities.
#ifndef PN_PASSES_PAD_CHOICE_H
#define PN_PASSES_PAD_CHOICE_H

#include "passes/pad/history.h"

// What the runtime knows beside the graph. It borrows all of it.
typedef struct pn_circumstances {
    const pn_padding *const *paddings; // of each input's buffer
    const uint64_t *serials;           // of each input
    pn_moment moment;
    int64_t expected_size; // of a dimension that is known to change, such as a prompt's; or zero
    uint64_t fuzzing_seed; // unless it is zero, it picks more dimensions to pad
} pn_circumstances;

// Fills in a factor for each dimension, and adds the graph to the history.
pn_status pn_choose_padding(pn_history *history, const pn_dimensions *d,
                            const pn_circumstances *circumstances, pn_factor *chosen);

// The capacity that the program is likely to outgrow soon, or zero.
int64_t pn_nearly_full_capacity(const pn_factor *chosen, int count);
// What a factor will be once that has happened.
pn_factor pn_outgrown(pn_factor factor, int64_t capacity);

#endif
