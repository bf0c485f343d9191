// A target: whatever holds buffers and runs graphs. It knows the IR, and nothing of ATen.
//
// The runtime calls these under its lock, one at a time, except for `download` and `synchronize`,
// which wait, and which any thread may call at any time.
#ifndef PN_TARGETS_TARGET_H
#define PN_TARGETS_TARGET_H

#include "ir/graph.h"

// The start of every target's own program type.
typedef struct pn_program {
    pn_graph *graph;
    int kernel_count;
} pn_program;

typedef struct pn_target pn_target;
struct pn_target {
    const char *name;
    char description[128];
    // The dtypes, one bit each, for which it takes attention whole and not as its expansion.
    unsigned attention_dtypes;
    // The pending graph is handed over once it reaches either of these.
    int operator_bound, node_bound;
    int64_t memory_bytes;

    // Copies a row-major array, before it returns, into a buffer that the caller then owns.
    pn_status (*upload)(pn_target *target, const void *data, pn_dtype dtype, int rank,
                        const int64_t *sizes, pn_buffer **buffer);
    // Waits for a buffer and copies all of it out, in row-major order; or raises its fault.
    pn_status (*download)(pn_target *target, pn_buffer *buffer, void *data);
    // Work that is under way keeps what it needs.
    void (*release_buffer)(pn_target *target, pn_buffer *buffer);

    // The program takes over `graph`, even on failure. The caller owns the program.
    pn_status (*compile)(pn_target *target, pn_graph *graph, pn_program **program);
    // Starts a program, with one argument for each node. On success it takes over the donated
    // inputs, and the caller owns the outputs; a later failure becomes a fault of those outputs.
    pn_status (*run)(pn_target *target, pn_program *program, const int64_t *arguments,
                     pn_buffer *const *inputs, pn_buffer **outputs);
    void (*release_program)(pn_target *target, pn_program *program);

    // Waits for all work, then raises the earliest fault that nothing has raised yet.
    pn_status (*synchronize)(pn_target *target);
};

typedef struct pn_target_options {
    int threads;
    int64_t memory_bytes;
} pn_target_options;

// The host target is static, so there is nothing to close. Opening it again applies new options.
pn_status pn_host_open(const pn_target_options *options, pn_target **target);

#endif
