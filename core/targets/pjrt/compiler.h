// Executables, and the threads that make them: from the disk cache if it can, or else by compiling.
// A compiler lasts as long as the process. An executable is shared by counting references.
#ifndef PN_PJRT_COMPILER_H
#define PN_PJRT_COMPILER_H

#include <pthread.h>

#include "ir/fault.h"
#include "stablehlo/program.h"
#include "targets/pjrt/client.h"
#include "targets/pjrt/disk_cache.h"
#include "targets/target.h"

typedef struct pn_executable {
    pn_program base;
    atomic_int references;
    bool is_ahead;         // it was submitted before any run needed it
    atomic_bool is_wanted; // by a run, and so it is compiled first
    pn_text dump_path;     // where to write its module, if anywhere
    // Once it is ready, it has either a module and `loaded`, or a status and a message that say why
    // not.
    bool is_ready;
    pn_stablehlo module;
    pjrt_loaded *loaded;
    uint64_t module_hash;
    int64_t bytes_needed; // by a run, beyond its inputs
    bool is_long;         // so the time between two runs does not matter
    pn_status status;
    pn_text message;
    struct pn_executable *next;
} pn_executable;

typedef struct pn_compiler {
    const pn_client *client;
    pn_target *target; // whose compilations it counts
    pn_dialect dialect;
    pn_disk_cache cache;
    int cohort; // those with the same number wait for each other's compiles. Negative for nobody

    pthread_mutex_t lock;
    pthread_cond_t changed;
    pn_executable *first, *last;
    int busy_threads;
    bool is_stopped;
} pn_compiler;

// The fields above `lock` must be set.
void pn_compiler_open(pn_compiler *compiler);
pn_status pn_compiler_add_thread(pn_compiler *compiler);

// As pn_target's `compile`. It returns before the module has been written.
pn_status pn_compiler_submit(pn_compiler *compiler, pn_graph *graph, const char *dump_path,
                             bool is_ahead, pn_executable **executable);
pn_status pn_compiler_wait(pn_compiler *compiler, const pn_executable *executable);
// Waits for the compiles that have begun. No other ever will.
void pn_compiler_stop(pn_compiler *compiler);
void pn_executable_release(const pn_compiler *compiler, pn_executable *executable);

#endif
