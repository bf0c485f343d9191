// The builder, which records values and keeps them alive.
//
// A value lives while something holds it or another value uses it, so work that nobody can read any
// more is dropped before it runs. The builder holds each new value until pn_builder_finish, which
// is why a lowering never releases anything. Neither is safe to share between threads.
//
// Failure is sticky. Once the builder has a status, every function that makes a value returns
// pn_placeholder() instead, so a formula needs no checks between its steps.
#ifndef PN_IR_BUILDER_H
#define PN_IR_BUILDER_H

#include "base/list.h"
#include "base/text.h"
#include "base/thread.h"
#include "ir/graph.h"

// A value that a builder made, with what it takes to keep it alive. A graph's nodes have none of
// it.
typedef struct pn_live_value {
    pn_value value;
    struct pn_buffer *buffer; // of a PN_INPUT, which owns it; NULL for a promise or a parameter
    uint64_t correlation;     // the builder's, when it was recorded
    uint64_t serial;          // a newer value has a greater one
    pn_thread_id thread;      // that recorded it, and is told if it fails
    int holders, users;
    bool is_recyclable;    // it is one of the usual size
    bool must_run;         // so it counts as its own user until it has
    bool is_deterministic; // it was recorded while the user asked for that
    bool is_parameter;
    bool is_chosen, stays;                 // only while pn_list_thread works
    struct pn_live_value *previous, *next; // among the pending values, or the parameters
} pn_live_value;

static inline pn_live_value *pn_live(const pn_value *value) { return (pn_live_value *)value; }

typedef struct pn_builder pn_builder;

// Records something else in place of a value. What it records goes to the next rewriter.
typedef struct pn_rewriter {
    pn_value *(*rewrite)(struct pn_rewriter *rewriter, pn_builder *b, const pn_value *description);
    // Whether it must see the expansion of a compound. NULL for never.
    bool (*expands)(const struct pn_rewriter *rewriter, const pn_value *description);
    struct pn_rewriter *next;
} pn_rewriter;

// What the owner of a builder sets. It borrows everything. Any pointer may be NULL.
typedef struct pn_builder_settings {
    void (*release_buffer)(void *context, struct pn_buffer *buffer);
    void *context;
    unsigned missing_dtypes;         // a value of one of these is refused
    bool cannot_sort;                // so a PN_SORT is refused
    const unsigned *kernels;         // as pn_expand will get them. Those take matrices of any size
    pn_precision (*precision)(void); // asked at each product
    pn_precision default_precision;
    bool (*is_deterministic)(void); // asked at each value
    bool (*is_in_derivative)(void); // asked at each check
    pn_rewriter *rewriter;          // the first of a chain
    pn_text *warning;               // for the user, and never added to until it is taken
    int64_t largest_bytes;          // a larger value is out of memory at once
} pn_builder_settings;

struct pn_builder {
    pn_builder_settings settings;
    // These describe the operator that is being recorded.
    const char *origin;
    pn_thread_id thread;
    uint64_t correlation;    // tells that call from others, for a profile
    const char *source_note; // for the checks to carry

    pn_status status;
    pn_live_value *first, *last; // the pending values, oldest first: all but the inputs
    pn_live_value *parameters;
    int pending_count;
    int fresh_count;                        // how many of the newest the builder still holds
    int64_t check_count, first_check_count; // ever recorded: all, and those not repeated
    uint64_t last_serial, finished_serial;  // of the newest value, now and at the last finish
    int64_t largest_fresh_bytes;            // of a value since the last finish, views aside
    double matmul_flops;                    // of all that was ever recorded
    pn_live_value *spares;                  // dead values, kept to be used again
    int spare_count;
};

// Frees every pending value and every parameter, whoever holds it. No other input may be left.
void pn_builder_close(pn_builder *b);

// Rank 0, but with PN_MAX_RANK sizes of 1 for code that expects more.
pn_value *pn_placeholder(void);

// Fails the builder, unless it has failed already. Returns the placeholder.
__attribute__((format(printf, 3, 4))) pn_value *pn_builder_fail(pn_builder *b, pn_status status,
                                                                const char *format, ...);
#define pn_refuse(b, ...) pn_builder_fail(b, PN_REFUSED, __VA_ARGS__)

// Lets go of the fresh values, and returns and clears the status. If the recording succeeded,
// what must run stays pending even if nothing uses it.
pn_status pn_builder_finish(pn_builder *b);

// Copies `description`, up to and including `argument`, into a new pending value. The count is
// derived, and `earlier` is left out. An empty result is recorded as a view of a constant, so no
// target ever meets one.
pn_value *pn_record(pn_builder *b, const pn_value *description);
// Zeros of the description's dtype and shape, which no rewriter sees.
pn_value *pn_record_zeros(pn_builder *b, const pn_value *description);

// The caller holds `*input`. It takes over `buffer`, even on failure.
pn_status pn_input_create(pn_builder *b, struct pn_buffer *buffer, pn_dtype dtype, int rank,
                          const int64_t *sizes, pn_value **input);
// An input with the dtype and shape of `like`, for a graph that is built to run later. It has no
// buffer, and lasts as long as the builder.
pn_value *pn_parameter_like(pn_builder *b, const pn_value *like);

// Gives the value to store in place of `earlier`, which may be NULL: `value`, or a copy of it.
pn_value *pn_value_replacing(pn_builder *b, pn_value *value, pn_value *earlier);

// Turns a pending value into the PN_INPUT that owns `buffer`.
void pn_value_settle(pn_builder *b, pn_value *value, struct pn_buffer *buffer);
// For a value that had to run, and has or now must not. It then lives only as long as its users.
void pn_value_discharge(pn_builder *b, pn_value *value);
// Once nothing pending is held: drops what had to run, which is all that can remain.
void pn_builder_discharge_all(pn_builder *b);

static inline pn_value *pn_value_hold(pn_value *value) {
    pn_live(value)->holders++;
    return value;
}
// Accepts NULL.
void pn_value_release(pn_builder *b, pn_value *value);

// The pending values as a graph, without a copy of them. It holds good until the builder's next
// change. Zeroed, it is empty; it is made to be reused, and its owner frees `nodes.items`.
typedef struct pn_listing {
    pn_graph graph;
    PN_LIST(pn_value *) nodes;
} pn_listing;

// The values that something holds are the outputs, and an input that nothing holds is donated. The
// given inputs come first, used or not, and any other comes before its first user.
pn_status pn_list_pending(pn_listing *listing, const pn_builder *b, int input_count,
                          pn_value *const *inputs);
// Likewise, of only what one thread recorded, `wanted`, which may be NULL, and all that those use.
// What the rest will use is an output too, or is not donated.
pn_status pn_list_thread(pn_listing *listing, const pn_builder *b, pn_thread_id thread,
                         const pn_value *wanted);
// Finishes the builder, and gives the caller a copy of that graph.
pn_status pn_builder_make_graph(pn_builder *b, int input_count, pn_value *const *inputs,
                                pn_graph **graph);

#endif
