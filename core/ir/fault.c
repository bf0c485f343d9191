// Faults are rare, so nothing here is on the path of a healthy program.
#include "ir/fault.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/status.h"

struct pn_fault {
    atomic_int references;
    atomic_bool was_raised;
    pn_status status;
    char message[256];
};

// For when there is no memory even for a fault. Its first reference is never released.
static pn_fault exhausted = {1, false, PN_OUT_OF_MEMORY, "out of host memory"};

pn_fault *pn_fault_create(pn_status status) {
    pn_fault *fault = malloc(sizeof *fault);
    if (!fault) {
        exhausted.was_raised = false;
        return pn_fault_retain(&exhausted);
    }
    atomic_init(&fault->references, 1);
    atomic_init(&fault->was_raised, false);
    fault->status = status;
    (void)snprintf(fault->message, sizeof fault->message, "%s", pn_error_message());
    return fault;
}

pn_fault *pn_fault_from_check(const pn_check *check, int64_t invalid) {
    pn_set_error_message("%s%" PRId64 "%s", check->before, invalid, check->after);
    return pn_fault_create((pn_status)check->status);
}

pn_fault *pn_fault_retain(pn_fault *fault) {
    if (fault) fault->references++;
    return fault;
}

void pn_fault_release(pn_fault *fault) {
    if (fault && --fault->references == 0 && fault != &exhausted) free(fault);
}

pn_status pn_fault_raise(pn_fault *fault) {
    fault->was_raised = true;
    return pn_fail(fault->status, "%s", fault->message);
}

bool pn_fault_was_raised(const pn_fault *fault) { return fault->was_raised; }

void pn_faults_spread(const pn_graph *graph, pn_fault **faults) {
    for (int i = 0; i < graph->node_count; i++) {
        const pn_node *node = &graph->nodes[i];
        for (int j = 0; j < node->operand_count && !faults[i]; j++)
            faults[i] = pn_fault_retain(faults[node->operands[j]]);
    }
}
