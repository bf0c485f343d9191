// A failure that happened while a program ran. It travels with every value that depends on the
// failed node, and is raised when one of them is read. Any thread may retain or release one.
//
// An update in place that fails is skipped. Its buffer has the earlier contents, and the fault as
// well, which counts only until it has been raised.
#ifndef PN_IR_FAULT_H
#define PN_IR_FAULT_H

#include <pthread.h>

#include "base/thread.h"
#include "ir/graph.h"

typedef struct pn_fault pn_fault;

// The caller owns the result, which is never NULL. The message is the thread's current one.
pn_fault *pn_fault_create(pn_status status);
// `arguments` has one for each node of the check's graph.
pn_fault *pn_fault_from_check(const pn_value *node, const int64_t *arguments, int64_t invalid);
// Static, for when there is no memory even to say so.
pn_fault *pn_fault_for_no_memory(void);
// Both accept NULL.
pn_fault *pn_fault_retain(pn_fault *fault);
void pn_fault_release(pn_fault *fault);

// Whether the process holds any fault, raised or not.
bool pn_faults_exist(void);

// Sets the calling thread's error message, and returns the status.
pn_status pn_fault_raise(pn_fault *fault);
// The fault owns it. Looking does not raise it.
const char *pn_fault_message(const pn_fault *fault);
bool pn_fault_was_raised(pn_fault *fault);
// Of a buffer's fault, which may be NULL: the same, or NULL if it no longer counts.
pn_fault *pn_fault_in_force(pn_fault *fault, bool has_earlier_contents);

enum { PN_LEDGER_ENTRIES = 64 };

// The faults that have not been raised, oldest first, each with a thread that should hear of it.
// It owns a reference to each. On the CPU a thread would have stopped at its first, so any more
// that it causes in the meantime are raised together with that one, and get no entry.
typedef struct pn_fault_ledger {
    pthread_mutex_t lock;
    int count;
    struct {
        pn_fault *fault;
        pn_thread_id thread;
    } entries[PN_LEDGER_ENTRIES];
} pn_fault_ledger;

// For a fault that any thread should hear of.
void pn_fault_ledger_add(pn_fault_ledger *ledger, pn_fault *fault);
// The oldest for that thread, or with PN_ANY_THREAD of all; or NULL. The caller releases it.
pn_fault *pn_fault_ledger_find(pn_fault_ledger *ledger, pn_thread_id thread);

// In these, `faults` owns one reference, or NULL, for each node.

// Gives each node the fault of any that it depends on.
void pn_faults_spread(const pn_graph *graph, pn_fault **faults);
// Call for the fault of an output whose update was skipped. If that has been raised already, it is
// replaced by a new one, so that the skip is not silent.
void pn_fault_renew(pn_fault **fault);
// After a run: enters the faults in the ledger, for the threads that recorded their nodes, and
// releases all but those of the outputs.
void pn_faults_settle(pn_fault_ledger *ledger, const pn_graph *graph, const pn_thread_id *threads,
                      pn_fault **faults);

#endif
