// A failure that happened while a program ran. It travels with every value that depends on the
// failed node, and is raised when one of them is read. Any thread may retain or release one.
#ifndef PN_IR_FAULT_H
#define PN_IR_FAULT_H

#include "ir/graph.h"

typedef struct pn_fault pn_fault;

// The caller owns the result, which is never NULL. The message is the thread's current one.
pn_fault *pn_fault_create(pn_status status);
pn_fault *pn_fault_from_check(const pn_check *check, int64_t invalid);
// Both accept NULL.
pn_fault *pn_fault_retain(pn_fault *fault);
void pn_fault_release(pn_fault *fault);

// Sets the calling thread's error message, and returns the status.
pn_status pn_fault_raise(pn_fault *fault);
bool pn_fault_was_raised(const pn_fault *fault);

// `faults` owns one reference, or NULL, for each node. Gives each node without one its operands'.
void pn_faults_spread(const pn_graph *graph, pn_fault **faults);

#endif
