// The devices: their memory, transfers and settings. Any thread may call any of these.
//
// Devices are numbered from zero, and are all of one kind. Their memory is named by addresses,
// which support arithmetic but must never be dereferenced.
// Work is deferred: a function that reads, or that says it waits, is where it gets done.
#ifndef PONTE_DEVICE_H
#define PONTE_DEVICE_H

#include "ponte/emulation.h"

PN_BEGIN_API

enum { PN_MAX_DEVICES = 127 };

// A strided view of an allocation. It borrows everything. `offset` and `strides` count elements.
typedef struct pn_tensor {
    const void *address;
    int64_t offset;
    pn_dtype dtype;
    int rank;
    const int64_t *sizes, *strides;
} pn_tensor;

typedef enum pn_eager_mode { PN_FUSED, PN_STRICT, PN_DEBUG, PN_DEFAULT_MODE } pn_eager_mode;

typedef enum pn_fallback_policy {
    PN_FALLBACK_WARN,
    PN_FALLBACK_ALLOW,
    PN_FALLBACK_ERROR,
} pn_fallback_policy;

// Where a chip's collectives run: on its links if it can, or else through the CPUs; or only so.
typedef enum pn_collective_policy {
    PN_COLLECTIVES_AUTO,
    PN_COLLECTIVES_CHIP,
    PN_COLLECTIVES_STAGED,
} pn_collective_policy;

// The strings live as long as the process.
typedef struct pn_device_info {
    const char *target, *description;
    const char *changed_variable; // that the target has set in the environment, or NULL
    int device_count;
    unsigned missing_dtypes;  // one bit each; their tensors can only be stored, as bytes
    int calls_before_capture; // how often a compiled graph should run uncaptured, for new sizes
    bool overlaps_transfers;  // so pn_download_async does not wait
    bool pads;                // sizes that keep changing
    bool stages_mappings;     // since the CPU cannot address its memory
    bool has_joined_ranks;    // its chip is linked to those of the job's other ranks
    const char *why_alone;    // if it is a rank's chip and has not; or NULL
    int64_t memory_bytes;
    pn_eager_mode eager_mode;
    pn_fallback_policy fallback;
    const pn_chip *emulated; // PONTE_EMULATE's, or NULL
} pn_device_info;

typedef struct pn_statistics {
    int64_t ops, kernels, flushes, host_reads, compilations, cache_hits;
    int64_t programs_ahead; // compiled or loaded in the background, for a bucket still to come
    double padding_waste;   // the share of padded arrays' elements that were padding
    int64_t ruleless_nodes; // that could not be padded, and kept a changing size
} pn_statistics;

// The bytes that a target really holds, for the work that has run so far.
typedef struct pn_memory_usage {
    int64_t in_use, peak, reserved, peak_reserved;
} pn_memory_usage;

typedef struct pn_tally {
    int64_t current, peak, added, removed;
} pn_tally;

typedef struct pn_memory_report {
    pn_tally allocations, allocated_bytes; // whether or not their contents were ever computed
    pn_memory_usage target;
} pn_memory_report;

enum { PN_RESET_PEAKS = 1 << 0, PN_RESET_TOTALS = 1 << 1 };

// A key-value store that all the ranks of a job share, and that lasts as long as the process. Any
// thread may call its functions. They give NULL, or why they failed, in a string that lasts until
// the thread's next call.
typedef struct pn_key_value_store {
    const char *(*put)(void *context, const char *key, size_t key_bytes, const char *value,
                       size_t value_bytes);
    // `*value` is NULL if the key was not set within the time. The caller frees it, with free().
    const char *(*get)(void *context, const char *key, size_t key_bytes, int milliseconds,
                       char **value, size_t *value_bytes);
    void *context;
    const char *address; // this process's, as "host:port" with a port that is free
} pn_key_value_store;

// What the core needs from the program around it. All but `threads` may be NULL.
typedef struct pn_surroundings {
    int threads;                        // unless PONTE_THREADS says otherwise
    const char *const *package_folders; // where plugins are installed; ends with NULL
    pn_precision (*precision)(void);    // asked whenever a product is recorded
    void (*notify)(const char *notice); // of a long wait; it must not use the device
    // Asked now and then during a long wait, with no lock held. True ends it with PN_INTERRUPTED.
    bool (*is_interrupted)(void);
    // Called around a wait, with no lock held. The second gets what the first gave, unless NULL.
    void *(*before_wait)(void);
    void (*after_wait)(void *released);
    // Whether the calling thread computes a derivative, whose indices have been checked before.
    // It must not use the device.
    bool (*is_in_derivative)(void);
    // Whether what is being recorded must give the same bits on every run.
    bool (*is_deterministic)(void);
    // Gives a symbol of a LAPACK with 32-bit integers, such as "sgetrf_", or NULL. Without one, the
    // host factors only small matrices.
    void *(*find_lapack)(const char *symbol);
    const pn_key_value_store *store; // without it, a rank's chip does not join the others
} pn_surroundings;

// Reads the PONTE_* variables and opens the target. It must succeed before anything else is used.
// After that it only fills `info`.
pn_status pn_start(const pn_surroundings *surroundings, pn_device_info *info);
// How many devices pn_start would open; or zero, if only starting a chip's plugin can tell.
pn_status pn_predict_device_count(const char *const *package_folders, int *count);
// Whether pn_start would join this process's chip to those of other ranks, given a store.
pn_status pn_predict_joining(const char *const *package_folders, bool *joins);
// PONTE_COLLECTIVES. The devices need not have started.
pn_status pn_read_collective_policy(pn_collective_policy *policy);
// For a process that shares its cores: the host uses at most that many threads from now on, unless
// PONTE_THREADS says otherwise. The devices need not have started.
pn_status pn_limit_threads(int most);
// Call last before the process exits, since a plugin must not be at work while it is torn down.
// Work that has not started never runs, except that with `runs_checks`, whatever leads up to a
// check does. `report` gets the message of each fault that was never raised.
void pn_prepare_for_exit(bool runs_checks, void (*report)(const char *message));

// Advice for the user that has come up since the last call, or NULL. The caller frees it, with
// free().
char *pn_take_warning(void);

// The caller frees `*address`, which is NULL for zero bytes. New memory reads as zeros.
pn_status pn_allocate(int device, int64_t bytes, void **address);
void pn_free(void *address);
int pn_device_of(const void *address);
// Within one device.
pn_status pn_copy_bytes(void *to, const void *from, int64_t bytes);

// The host side of a transfer is the tensor's elements in row-major order. An upload has captured
// them when it returns. A download waits, and raises any fault that the tensor carries.
pn_status pn_upload(const pn_tensor *to, const void *from);
pn_status pn_download(const pn_tensor *from, void *to);

// Until the next call, a dimension of this size is taken to be one that changes, such as a prompt's
// length, and is padded from its first graph on. What grows from it stops at `greatest`. Zero is
// for none, or for unknown.
pn_status pn_expect_changing_size(int device, int64_t size, int64_t greatest);
// For tests: about half of the dimensions of each new graph are padded, unless `seed` is zero.
pn_status pn_pad_at_random(int device, uint64_t seed);

// Starts all pending work.
pn_status pn_flush(int device);
// Waits for all work and committed mappings, then raises the calling thread's earliest fault that
// has not been raised yet.
pn_status pn_synchronize(int device);

// For a caller that is about to raise a fault, and holds no lock. All that was recorded until now
// must run first, and so be skipped if it depends on the fault.
pn_status pn_finish_recorded_work(int device);
// Starts the pending work of each device on which it has a check.
pn_status pn_launch_checks(void);
// On every device, waits for the work that may yet fail, and then raises as pn_synchronize does.
// That is the checks, new executables, and work that needs more memory than any before it. Later
// work stays queued. With `flushes`, all pending work is started first. During a capture, it only
// sees that no later update happens if a check so far fails.
pn_status pn_await_checks(bool flushes);
// Waits for all work on every device, and tells whether a download could raise a fault.
pn_status pn_may_have_faults(bool *may_have);
// Whether a storage has no contents, because of an error that has been raised; and whether any may
// be like that. Neither waits.
bool pn_is_lost(const void *address);
bool pn_may_have_losses(void);

// Sets the calling thread's mode, and returns what it was. PN_DEFAULT_MODE follows the process's.
pn_eager_mode pn_set_eager_mode(pn_eager_mode mode);
// PN_DEFAULT_MODE follows PONTE_EAGER.
void pn_set_process_eager_mode(pn_eager_mode mode);
// The mode in which the calling thread's operators run. The devices must have started.
pn_eager_mode pn_current_eager_mode(void);

// Ends the message of any fault in what the calling thread records from now on. It is NULL, or
// lasts as long as the process.
void pn_set_source_note(const char *note);

// Of all devices together.
void pn_read_statistics(pn_statistics *statistics);
void pn_reset_statistics(void);

pn_status pn_measure_memory(int device, unsigned resets, pn_memory_report *report);
// Waits for all work, and gives back the memory that is kept for reuse.
pn_status pn_empty_cache(int device);

PN_END_API
#endif
