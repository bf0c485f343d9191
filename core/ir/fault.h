// A failure that happened while a program ran. It travels with every value that depends on the
// failed node, and is raised when one of them is read. Any thread may retain or release one.
#ifndef PN_IR_FAULT_H
#define PN_IR_FAULT_H

#include <pthread.h>

#include "ir/graph.h"

typedef struct pn_fault pn_fault;

// The caller owns the result, which is never NULL. The message is the thread's current one.
pn_fault *pn_fault_create(pn_status status);
pn_fault *pn_fault_from_check(const pn_check *check, int64_t argument, int64_t invalid);
// Both accept NULL.
pn_fault *pn_fault_retain(pn_fault *fault);
void pn_fault_release(pn_fault *fault);

// Sets the calling thread's error message, and returns the status.
pn_status pn_fault_raise(pn_fault *fault);

enum { PN_LEDGER_FAULTS = 16 };

// The faults that nothing may have raised yet, oldest first. It owns a reference to each.
typedef struct pn_fault_ledger {
    pthread_mutex_t lock;
    int count;
    pn_fault *faults[PN_LEDGER_FAULTS];
} pn_fault_ledger;

void pn_fault_ledger_add(pn_fault_ledger *ledger, pn_fault *fault);
// Raises the oldest that has not been raised, if there is one.
pn_status pn_fault_ledger_raise(pn_fault_ledger *ledger);

// After a run, `faults` owns one reference, or NULL, for each node. This enters them in the ledger,
// spreads them to the nodes that depend on them, and releases all but those of the outputs.
void pn_faults_settle(pn_fault_ledger *ledger, const pn_graph *graph, pn_fault **faults);

#endif
