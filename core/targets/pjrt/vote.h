// The ranks' vote before a collective. A chip that has started one cannot be called back, so no
// rank starts until it knows that all can. Only a device's launcher calls these, and they block.
// Nothing here owns memory.
#ifndef PN_PJRT_VOTE_H
#define PN_PJRT_VOTE_H

#include "targets/target.h"

// `objection` is why this rank cannot launch, or NULL. It fails, with the reason, unless every rank
// is ready to launch the same program.
pn_status pn_vote_to_launch(const pn_motion *motion, const char *objection);
// Whether every rank proposes the same joined graph.
bool pn_vote_to_join(const pn_motion *motion);
// Gives the group up, because the chip has not ended a collective in time. Returns the failure.
pn_status pn_fail_for_lateness(const pn_motion *motion);

#endif
