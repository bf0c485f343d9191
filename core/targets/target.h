// A target: whatever holds buffers and runs graphs. It knows the IR, and nothing of ATen.
//
// The runtime calls `compile`, `run`, `stamp`, `queue_download`, `queue_ballot`, `repad`,
// `release_program`, `set_threads` and `measure_memory` under its lock, one at a time, so those
// must be quick. Any thread may call the others at any time.
#ifndef PN_TARGETS_TARGET_H
#define PN_TARGETS_TARGET_H

#include <stdatomic.h>

#include "base/clock.h"
#include "chips/chip.h"
#include "ir/fault.h"
#include "ir/padding.h"
#include "ponte/device.h"
#include "ponte/profile.h"

// Defined by each target.
typedef struct pn_buffer pn_buffer;
typedef struct pn_trace pn_trace;

// The start of every target's own program type.
typedef struct pn_program {
    pn_graph *graph; // it has a reference to it
    int kernel_count;
    atomic_bool has_failed; // to compile, in the background
    atomic_bool is_proven;  // to compile, and to fit in memory with the compiler's temporaries
} pn_program;

// Runs, stamps and transfers that do not wait get tickets, which count up from 1 in the order that
// they finish.
typedef uint64_t pn_ticket;

// Memory of a target's that the CPU can address, which lasts as long as `buffer` does.
typedef struct pn_shared_memory {
    pn_buffer *buffer;
    void *data;
    bool is_shared; // with anything but the buffer that it was mapped from
} pn_shared_memory;

enum { PN_MAX_THREADS = 1024 }; // that a target may be given

// When the pending work is handed to the target, besides at a read.
typedef struct pn_cut_policy {
    int operator_bound, node_bound;
    int shortest_repeat; // a cut falls wherever so many of a thread's operators come round again
    bool cuts_threads_apart; // so that a thread's graphs do not depend on timing
    double early_flops;      // products worth launching at once on an idle target; zero for none
    // These make cuts that depend on timing or on free memory, and so graphs that are seldom seen.
    bool cuts_before_promises, cuts_near_limit;
} pn_cut_policy;

// How much is kept compiled.
typedef struct pn_cache_policy {
    int programs, nodes;
    int variants;      // of one graph, in other sizes; zero for any number. Users hear of too many
    bool maps_kernels; // each into memory, and crashes if the process runs out of mappings
} pn_cache_policy;

// What the ranks of a collective vote on: a program or a graph that has it, by its hash.
typedef struct pn_motion {
    pn_collective_kind kind;
    pn_collective collective;
    uint64_t hash;
} pn_motion;

typedef struct pn_target pn_target;
struct pn_target {
    const char *name;
    char description[128];
    // For each compound, the dtypes for which it has a kernel, one bit each.
    unsigned kernels[PN_PRIMITIVE_COUNT];
    pn_limits limits;
    bool runs_entries; // a custom kernel's body has one; on any other target it has StableHLO
    bool splits_int64; // into two words, which a custom kernel's body cannot take
    bool has_deterministic_mode;  // so it matters whether a graph asks for that
    const char *changed_variable; // of the environment, when it was opened; or NULL
    int chip_id;                  // among all that its links reach
    bool has_joined_ranks;        // so those are in other processes too
    const char *why_alone;        // if it is a rank's chip, and has not; or NULL

    pn_cut_policy cuts;
    pn_cache_policy cache;
    int shortest_piece; // for pn_partition; zero to keep every graph whole
    // The offset of a view with so many elements is compiled in, until it changes. Zero for never.
    int64_t least_constant_view;
    int calls_before_capture; // how often a compiled graph runs as in eager mode, for new sizes
    int64_t picked_bytes;     // up to this size, a view is read by fetching all of its base
    int queue_depth; // how far recording may run ahead, which bounds what queued work keeps
    int64_t memory_bytes;
    pn_fault_ledger *ledger;      // of the work that has finished
    _Atomic int64_t compilations; // counted by the target, which may find a program on disk instead
    // The runtime sets this while it asks for programs that no run needs yet. The target counts
    // those apart, and at once.
    bool works_ahead;
    int64_t programs_ahead;

    // Copies a row-major array, before it returns, into a buffer that the caller then owns.
    pn_status (*upload)(pn_target *target, const void *data, pn_dtype dtype, int rank,
                        const int64_t *sizes, pn_buffer **buffer);
    // Waits for a buffer and copies all of it out, in row-major order; or raises its fault.
    pn_status (*download)(pn_target *target, pn_buffer *buffer, void *data);
    // The next four are NULL if the target's own threads would have to do the copying. The first
    // two do not wait, and may use `data` until the ticket `done` has finished. A failure that
    // comes later, or a fault of the buffer, goes to the ledger.
    pn_status (*start_upload)(pn_target *target, const void *data, pn_dtype dtype, int rank,
                              const int64_t *sizes, pn_buffer **buffer, pn_ticket *done);
    pn_status (*queue_download)(pn_target *target, pn_buffer *buffer, void *data, pn_ticket *done);
    // Lets every device reach whole pages of the host's memory directly. False if they cannot.
    bool (*lock_pages)(pn_target *target, void *data, int64_t bytes);
    void (*unlock_pages)(pn_target *target, void *data);
    // Of a buffer that is ready: the fault that a download would raise, which it owns; or NULL.
    pn_fault *(*fault_of)(const pn_buffer *buffer);
    // Waits for `source` and gives the caller another buffer with the same memory, or raises its
    // fault. With no source, the memory is new. NULL if the CPU cannot address the target's memory.
    pn_status (*map)(pn_target *target, pn_buffer *source, int64_t bytes, pn_shared_memory *shared);
    // Gives the caller a buffer that has nothing but a fault, which it retains. It cannot fail.
    pn_buffer *(*create_error_buffer)(pn_target *target, pn_fault *fault, const pn_value *like);
    // Work that is under way keeps what it needs.
    void (*release_buffer)(pn_target *target, pn_buffer *buffer);

    // The next five are NULL on a target whose graphs are never padded. A download leaves out a
    // buffer's padding.
    const pn_padding *(*padding_of)(const pn_buffer *buffer);
    // For an output, as soon as its run has been started.
    void (*set_padding)(pn_buffer *buffer, const pn_padding *padding);
    // Queues a copy that has other padding, in the shape of `like`, and the same fault. The caller
    // owns it.
    pn_status (*repad)(pn_target *target, pn_buffer *source, const pn_value *like,
                       const pn_padding *padding, pn_buffer **buffer);
    // Whether such a copy is known to have failed. It can be read, but no program can take it.
    bool (*needs_repadding)(pn_target *target, const pn_buffer *buffer);
    // For whoever uses a value's buffer without the lock, since it may be replaced by such a copy.
    void (*retain_buffer)(pn_buffer *buffer);

    // The caller owns the program. With a `dump_path`, a target that makes text of the graph writes
    // it there, having added an extension.
    pn_status (*compile)(pn_target *target, pn_graph *graph, const char *dump_path,
                         pn_program **program);
    // Waits for a compile that goes on in the background, and raises its error. NULL if none does.
    pn_status (*await_compile)(pn_target *target, pn_program *program);
    // Starts a program, with one argument and one thread for each node. On success it takes over
    // the donated inputs, and the caller owns the outputs. A later failure becomes a fault of the
    // outputs that depend on it, and of those, each update gets the contents that it replaces.
    // `times` is NULL, or has room for each kernel's, and lasts until the run has finished.
    pn_status (*run)(pn_target *target, pn_program *program, const int64_t *arguments,
                     const pn_thread_id *threads, pn_buffer *const *inputs, pn_buffer **outputs,
                     pn_interval *times);
    // Called after a `run` or a `stamp`, once the lock is free: does the work on this thread, if
    // that is quicker than handing it over. May be NULL.
    void (*work_here)(pn_target *target);
    void (*release_program)(pn_target *target, pn_program *program);
    // Which kernel computes a node, or -1 for none. NULL if a program is one kernel.
    int (*kernel_of)(const pn_program *program, int node);
    // Queues a reading of the clock. `time` lasts until that has finished.
    pn_status (*stamp)(pn_target *target, pn_interval *time);
    // Has the chips trace their own work, on every device. `*trace` is NULL if they cannot, and
    // otherwise the second function frees it. Both are NULL for a target with no chip.
    pn_status (*start_trace)(pn_target *target, pn_trace **trace);
    pn_status (*end_trace)(pn_trace *trace, pn_chip_event_visitor *visit, void *context);

    // The next two are NULL for a target with no links. The first queues a vote that starts no
    // program. With a fault, which it retains, that is this rank's "no" to the others' launch.
    // Without, it proposes a joined graph, and sets the group's `joins` by the time it is launched.
    pn_status (*queue_ballot)(pn_target *target, const pn_motion *motion, pn_fault *fault);
    // As `wait`, but only until the work has been handed to the chip, or has failed to be.
    bool (*wait_for_launch)(pn_target *target, pn_ticket ticket, int64_t deadline);

    pn_ticket (*last_ticket)(pn_target *target);
    // The last ticket that has finished. It does not wait.
    pn_ticket (*progress)(pn_target *target);
    // False if the deadline came first. It may be overrun by the kernel that is running.
    bool (*wait)(pn_target *target, pn_ticket ticket, int64_t deadline);
    // The work that makes a buffer.
    pn_ticket (*ticket_of)(const pn_buffer *buffer);

    // Waits for what has started, and never starts anything again. NULL if the process may exit
    // with work under way.
    void (*stop)(pn_target *target);
    // Waits for all work, and goes on with that many threads. NULL if a plugin decides.
    pn_status (*set_threads)(pn_target *target, int threads);
    void (*empty_cache)(pn_target *target); // NULL if it keeps none
    void (*measure_memory)(pn_target *target, pn_memory_usage *usage, bool resets_peak);
};

static inline void pn_target_drain(pn_target *target) {
    target->wait(target, target->last_ticket(target), PN_NO_DEADLINE);
}

// Between these two, a buffer may be used without the lock, if its value is held.
static inline void pn_target_borrow(pn_target *target, pn_buffer *buffer) {
    if (target->retain_buffer) target->retain_buffer(buffer);
}
static inline void pn_target_return(pn_target *target, pn_buffer *buffer) {
    if (target->retain_buffer) target->release_buffer(target, buffer);
}

// A process's place in a job, by torchrun's variables. Zeroed, it is in none.
typedef struct pn_membership {
    int rank, size, local_rank;
} pn_membership;

typedef struct pn_target_options {
    int threads;
    int64_t machine_bytes, limit_bytes; // the user's limit, or zero
    int device_count;                   // where that is not up to the hardware
    unsigned narrowable_dtypes;         // 64-bit ones that a chip without them may compute in 32
    const char *const *package_folders; // where plugins are installed; ends with NULL
    const char *cache_folder;           // or NULL; it must last as long as the target
    void (*notify)(const char *notice); // of a long wait, on the waiting thread; or NULL
    bool never_pads;
    void *(*find_lapack)(const char *symbol); // or NULL
    pn_membership job;
    pn_collective_policy collectives;
    const pn_key_value_store *store; // or NULL
} pn_target_options;

// The target of each device. Either they are all the same one, or all different.
typedef struct pn_targets {
    int count;
    pn_target *each[PN_MAX_DEVICES];
} pn_targets;

// `name` is a value of PONTE_TARGET. A target lasts as long as the process.
pn_status pn_targets_open(const char *name, const pn_target_options *options, pn_targets *targets);
// These two load no plugin. The count is zero if only opening the targets can tell.
int pn_targets_predict_count(const char *name, const pn_target_options *options);
bool pn_targets_predict_joining(const char *name, const pn_target_options *options);
// There is one host target. Opening it again applies new options.
pn_status pn_host_open(const pn_target_options *options, pn_target **target);

#endif
