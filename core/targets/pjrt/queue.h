// A device's runs, from when they are made until they have finished. Any thread may use it. It
// owns its runs, and lasts as long as the process.
#ifndef PN_PJRT_QUEUE_H
#define PN_PJRT_QUEUE_H

#include "targets/pjrt/run.h"

typedef struct pn_run_queue {
    // The owner sets these three.
    const pn_client *client;
    pn_compiler *compiler;
    void (*notify)(const char *notice);

    pn_fault_ledger ledger;
    _Atomic pn_ticket submitted, launched, finished;

    pthread_mutex_t lock; // guards the flags and the list of runs
    pthread_cond_t changed, one_is_done;
    bool has_launcher, is_launching, is_stopped;
    pn_run *first, *unlaunched, *last;
    pthread_mutex_t finishing; // held while the first run is finished
    // For the launcher: the last run that may yet turn out to fail, and the last that is long.
    pn_ticket open, last_long;
    pn_fault *failure; // of the last launch that failed, until it has been raised; and its thread
    pn_thread_id failed_thread;
    // Set for good if the chip is stuck in a collective. No wait waits, and nothing more finishes.
    _Atomic(pn_fault *) stall;
    atomic_bool is_compiling;     // whether that is what the launcher waits for
    _Atomic int64_t compile_wait; // nanoseconds, of the wait that is going on
} pn_run_queue;

void pn_run_queue_open(pn_run_queue *q);
// Starts the launcher's thread, if that is still to do, or raises a stall. It must succeed before a
// run is added.
pn_status pn_run_queue_start(pn_run_queue *q);
// Takes over the run, and gives its ticket.
pn_ticket pn_run_queue_add(pn_run_queue *q, pn_run *run);
// These have the contracts of pn_target's `wait_for_launch`, `wait` and `stop`.
bool pn_run_queue_wait_for_launch(pn_run_queue *q, pn_ticket ticket, int64_t deadline);
bool pn_run_queue_wait(pn_run_queue *q, pn_ticket ticket, int64_t deadline);
void pn_run_queue_stop(pn_run_queue *q);

#endif
