// Finds the instructions of a strip program that can run as chains (see simd/chain.h).
#ifndef PN_HOST_STRIP_CHAIN_H
#define PN_HOST_STRIP_CHAIN_H

#include "targets/host/strip.h"

// Makes those instructions PN_CHAINED. The chains live in the plan's arena. `result` is the
// instruction whose strip is read after the last; if it `is_written`, that strip may be the
// destination itself.
pn_status pn_chain_instructions(pn_plan *plan, pn_instruction *code, int count, int result,
                                bool is_written);

#endif
