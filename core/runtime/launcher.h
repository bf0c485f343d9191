// Runs schedules on a target, and remembers which of the runs may yet fail.
#ifndef PN_RUNTIME_LAUNCHER_H
#define PN_RUNTIME_LAUNCHER_H

#include "base/list.h"
#include "runtime/profile.h"
#include "runtime/schedule.h"

// All that differs between two runs of one graph. It owns its lists; zeroed, it is empty.
typedef struct pn_run_data {
    PN_LIST(int64_t) arguments;    // one for each node
    PN_LIST(pn_thread_id) threads; // likewise
    PN_LIST(pn_origin) origins;    // likewise, but only while a profile is on
    PN_LIST(pn_buffer *) buffers;  // the inputs, and then the outputs
} pn_run_data;

// It borrows its programs and its profile, and owns the rest.
typedef struct pn_launcher {
    pn_programs *programs;
    pn_profile *profile; // may be NULL
    int device;
    int64_t runs, kernels;
    // The last run that may yet fail: by a check that is not a repeated one, or by being a new
    // executable's first. And the last that has any check.
    pn_ticket open_ticket, checked_ticket;
    pn_ticket voted_ticket; // the last that has a collective, which the ranks may vote down
    bool has_launched;      // since the owner last cleared it
    pn_run_data graph, step;
} pn_launcher;

// Makes room in `graph` for a run of the schedule. The caller then fills in all but the outputs.
pn_status pn_launcher_prepare(pn_launcher *launcher, const pn_schedule *schedule);
static inline bool pn_launcher_is_profiling(const pn_launcher *launcher) {
    return launcher->profile && launcher->profile->is_on;
}
// Has the contract of pn_target's `run`.
pn_status pn_launcher_run(pn_launcher *launcher, const pn_schedule *schedule);
void pn_launcher_close(pn_launcher *launcher);

#endif
