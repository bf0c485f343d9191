// Chooses how much room each padded dimension gets. Nothing here owns memory.
#ifndef PN_PASSES_PAD_CAPACITIES_H
#define PN_PASSES_PAD_CAPACITIES_H

#include "passes/pad/history.h"

typedef struct pn_demand {
    pn_variability variability;
    bool grows, has_input;
    int64_t inherited_capacity; // a tight one that an input has; or zero
} pn_demand;

// Fills in a factor for each dimension, from its demand, and notes the buckets in the family.
void pn_choose_capacities(const pn_dimensions *d, const pn_demand *demands, pn_family *family,
                          pn_factor *chosen);

// A size that is known to change, such as a prompt's length, and the most that it will grow to.
// Each is zero if it is not known.
typedef struct pn_expectation {
    int64_t size, greatest;
} pn_expectation;

// The capacity that is likely to be outgrown, or zero. `is_new` tells that its graph is.
int64_t pn_capacity_to_outgrow(const pn_factor *chosen, int count, pn_expectation expected,
                               bool is_new);
// What a factor will be once that has happened.
pn_factor pn_outgrown(pn_factor factor, int64_t capacity);

#endif
