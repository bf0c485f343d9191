// Events: places in a device's work, which it does in the order that it was recorded.
#ifndef PONTE_EVENT_H
#define PONTE_EVENT_H

#include "ponte/types.h"

PN_BEGIN_API

typedef struct pn_event pn_event;

// The place after all work so far. A timed event ends the pending graph; any other costs almost
// nothing. The caller destroys `*event`, and may do so at any time.
pn_status pn_event_record(int device, bool is_timed, pn_event **event);
// Accepts NULL.
void pn_event_destroy(pn_event *event);

// Starts the work before the event, if that is still pending.
pn_status pn_event_query(pn_event *event, bool *is_reached);
// Waits, then raises the earliest fault so far that has not been raised yet.
pn_status pn_event_wait(pn_event *event);
// When a timed event was reached, in nanoseconds of CLOCK_MONOTONIC. It must have been.
int64_t pn_event_time(const pn_event *event);

PN_END_API
#endif
