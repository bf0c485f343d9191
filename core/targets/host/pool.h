// The host's threads, as a kernel sees them. There is one pool in a process, and it owns the
// scratch memory that it lends.
#ifndef PN_HOST_POOL_H
#define PN_HOST_POOL_H

#include "ponte/types.h"

// `scratch` is the running thread's own, aligned to 64 bytes, and holds nothing useful on entry.
typedef void pn_task(void *context, int64_t index, void *scratch);

// Runs task(context, i, scratch) for each i in [0, count), and returns when all have finished.
// Tasks are claimed in any order by whichever threads are free, and a thread may join at any
// moment, so a task must not wait for another or start a loop of its own. Sharing a loop costs
// about a microsecond; a loop of one task stays on the caller. One thread at a time may start
// loops.
pn_status pn_parallel_for(int64_t count, int64_t scratch_bytes, pn_task *task, void *context);

// How many threads can share a loop. It may shape the tasks, but never a result's bits.
int pn_pool_threads(void);

// Starts `threads - 1` workers, in place of any that exist; the last thread is whoever waits.
// The pool must be idle. Until this is called, everything runs on the caller.
pn_status pn_pool_resize(int threads);

#endif
