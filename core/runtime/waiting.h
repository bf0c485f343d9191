// Waits that the user can interrupt. The caller holds no lock. Nothing here owns memory.
#ifndef PN_RUNTIME_WAITING_H
#define PN_RUNTIME_WAITING_H

#include "runtime/mappings.h"
#include "targets/target.h"

// Takes the functions that concern waits, before any wait begins.
void pn_waiting_configure(const pn_surroundings *surroundings);

pn_status pn_target_await(pn_target *target, pn_ticket ticket);
pn_status pn_target_await_launch(pn_target *target, pn_ticket ticket);
pn_status pn_mapping_await(pn_mapping *mapping);
// Waits for all work, then raises the calling thread's earliest fault that has not been raised.
pn_status pn_target_synchronize(pn_target *target);
// Waits until no more is queued than the target allows.
pn_status pn_target_keep_pace(pn_target *target);

#endif
