// The host's queue of jobs, which run one after another behind the submitting thread.
#ifndef PN_HOST_QUEUE_H
#define PN_HOST_QUEUE_H

#include "targets/target.h"

// Embed one in the job's own state. The queue borrows it until it calls `run`, which may free it.
typedef struct pn_job {
    void (*run)(struct pn_job *job);
    struct pn_job *next;
} pn_job;

// A brief job, one that costs less than handing it over, runs at once if the queue is idle.
pn_ticket pn_queue_submit(pn_job *job, bool is_brief);
pn_ticket pn_queue_last_ticket(void);
pn_ticket pn_queue_last_finished(void);
// Returns once the ticket's job has finished, working as one of the pool's threads until then.
void pn_queue_wait(pn_ticket ticket);

#endif
