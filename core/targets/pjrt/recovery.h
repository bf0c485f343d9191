// Launching what is left of a run that cannot be launched whole. Nothing here owns memory.
#ifndef PN_PJRT_RECOVERY_H
#define PN_PJRT_RECOVERY_H

#include "targets/pjrt/run.h"

// `failure` is why the whole executable did not start, or PN_OK if it was not tried because of its
// inputs' faults or the ranks' vote. Afterwards each output has a result, a fault, or both if its
// update was skipped.
void pn_run_recover(pn_run *run, pn_status failure);

#endif
