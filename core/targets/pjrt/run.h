// One run of an executable. It is launched, which hands it to the device without waiting, and later
// finished, which waits and finds its outputs' faults. Runs take each step in the order they were
// made.
#ifndef PN_PJRT_RUN_H
#define PN_PJRT_RUN_H

#include "base/arena.h"
#include "targets/pjrt/buffer.h"
#include "targets/pjrt/compiler.h"

// Owns a reference to its executable and to each buffer.
typedef struct pn_run {
    pn_arena arena; // which the run itself is in
    pn_compiler *compiler;
    pn_device_memory *device;
    pn_executable *executable; // NULL for a run that only reads the clock
    pn_interval *time;         // to fill in, or NULL
    int64_t *arguments;
    pn_buffer **inputs, **outputs;
    pjrt_event *done;
    pjrt_buffer *verdicts;
    pn_fault *failure; // of the run as a whole
    struct pn_run *next;
} pn_run;

// Has the contract of pn_target's `run`.
pn_status pn_run_create(pn_compiler *compiler, pn_device_memory *device, pn_executable *executable,
                        const int64_t *arguments, pn_buffer *const *inputs, pn_buffer **outputs,
                        pn_run **run);
pn_status pn_run_create_empty(pn_run **run);
// Waits for the executable.
void pn_run_launch(pn_run *run);
// Frees the run.
void pn_run_finish(pn_run *run, pn_fault_ledger *ledger);

#endif
