// A row step: consecutive steps that each need only a row of the ones before, as in a softmax or a
// normalization. They run together on a block of rows while it is in the cache, and give the bits
// that they would one by one. It lives in its plan's arena.
#ifndef PN_HOST_ROW_STEP_H
#define PN_HOST_ROW_STEP_H

#include "targets/host/frame.h"

// Sets `row_step` in the first step of each.
pn_status pn_find_row_steps(pn_plan *plan);

// Gives the number of steps that it ran, from `first` on; the caller makes their releases. Zero if
// there was no memory for them all at once, and then nothing has changed.
int pn_row_step_run(pn_frame *frame, const pn_step *first);

#endif
