// One run of an executable, or one transfer. It is launched, which hands it to the device without
// waiting, and later finished, which waits and finds its outputs' faults. Runs take each step in
// the order they were made.
#ifndef PN_PJRT_RUN_H
#define PN_PJRT_RUN_H

#include "base/arena.h"
#include "targets/pjrt/buffer.h"
#include "targets/pjrt/compiler.h"

// Owns a reference to its executables, to each buffer and to each fault.
typedef struct pn_run {
    pn_arena arena; // which the run itself is in
    pn_compiler *compiler;
    pn_device_memory *device;
    pn_executable *executable; // NULL for a transfer, or a run that only reads the clock
    pn_interval *time;         // to fill in, or NULL
    int64_t *arguments;
    pn_thread_id *threads;
    pn_buffer **inputs, **outputs;
    pn_fault **faults; // one for each node
    bool knows_input_faults;
    pn_fault *failure; // borrowed from `faults`: why it could not be launched whole, or NULL
    pn_thread_id failed_thread;

    // What the device was given: `executable`, what could be salvaged of it, or NULL.
    pn_executable *launched;
    pjrt_event *done;
    pjrt_buffer **results; // for each node that is an output; they pass to `outputs`
    pjrt_buffer *verdicts;
    int64_t *verdict_words; // room to download them

    // For a download, or for a copy into other padding.
    pn_buffer *source, *copy;
    void *destination, *staging; // a padded source is downloaded to the second
    int copy_rank;
    int64_t copy_sizes[PN_MAX_RANK];
    // Why the plugin did not start such a transfer, or the ranks a collective; or NULL.
    pn_fault *refusal;

    // For a program that has collectives, or a ballot with no program. Otherwise it has no group.
    pn_motion motion;
    pn_fault *objection;      // a ballot's, or NULL
    _Atomic int64_t deadline; // by which the chip must end it, once the ranks have voted for it

    // For the queue.
    void *queue;
    bool is_done;
    struct pn_run *next;
} pn_run;

// Has the contract of pn_target's `run`.
pn_status pn_run_create(pn_compiler *compiler, pn_device_memory *device, pn_executable *executable,
                        const int64_t *arguments, const pn_thread_id *threads,
                        pn_buffer *const *inputs, pn_buffer **outputs, pn_run **run);
// It waits for `done`, if the caller sets that.
pn_status pn_run_create_empty(pn_device_memory *device, pn_run **run);
// Of an empty run. `destination` must last until it has finished.
pn_status pn_run_make_download(pn_run *run, pn_buffer *source, void *destination);
// Of an empty run, as pn_target's `repad`. It may be launched only once the source is ready.
pn_status pn_run_make_repadding(pn_run *run, pn_buffer *source, const pn_value *like,
                                const pn_padding *padding, pn_buffer **copy);

// Whether the plugin could not take an input. Only the runs up to `finished` have told.
bool pn_run_lacks_an_input(const pn_run *run, pn_ticket finished);
// Call before the launch, once every earlier run has finished.
void pn_run_learn_input_faults(pn_run *run);
// After that, this makes it skip the thread's updates of tensors that existed before it.
void pn_run_skip_updates(pn_run *run, pn_thread_id thread, pn_fault *fault);
// Call before the launch of a run that has a group, with its inputs' faults known. It blocks.
void pn_run_vote(pn_run *run);
// The executable must be ready.
void pn_run_launch(pn_run *run);
void pn_run_finish(pn_run *run, pn_fault_ledger *ledger);
// Only once it has finished, or if it is empty.
void pn_run_free(pn_run *run);

// Starts the run's executable, or one for a salvaged copy of its graph, and fills in `results`. On
// failure nothing has been donated, unless the plugin says so of a buffer.
pn_status pn_run_execute(pn_run *run, pn_executable *executable);

#endif
