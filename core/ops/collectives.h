// A collective, as PN_COLLECTIVE and the work that a rank does alone before and after it. Results
// belong to the builder (see builder.h).
#ifndef PN_OPS_COLLECTIVES_H
#define PN_OPS_COLLECTIVES_H

#include "ir/builder.h"

// It borrows everything.
typedef struct pn_exchange {
    const pn_collective_call *call;
    pn_group *group;
    unsigned unreduced_dtypes; // that the links must only move, a bit each
} pn_exchange;

// What this rank gets from the others. `input` is NULL where the call has none.
pn_value *pn_exchange_parts(pn_builder *b, const pn_exchange *exchange, pn_value *input);
// The call's output, from what the function above gave.
pn_value *pn_exchange_output(pn_builder *b, const pn_exchange *exchange, pn_value *received);

#endif
