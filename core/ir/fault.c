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
    char message[PN_MESSAGE_BYTES];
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

pn_fault *pn_fault_from_check(const pn_check *check, int64_t argument, int64_t invalid) {
    const char *note = (const char *)argument; // NOLINT(performance-no-int-to-ptr)
    pn_set_error_message("%s%" PRId64 "%s%s", check->before, invalid, check->after,
                         note ? note : "");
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

static void forget_raised(pn_fault_ledger *ledger) {
    int kept = 0;
    for (int i = 0; i < ledger->count; i++)
        if (ledger->faults[i]->was_raised)
            pn_fault_release(ledger->faults[i]);
        else
            ledger->faults[kept++] = ledger->faults[i];
    ledger->count = kept;
}

void pn_fault_ledger_add(pn_fault_ledger *ledger, pn_fault *fault) {
    pthread_mutex_lock(&ledger->lock);
    forget_raised(ledger);
    bool is_new = ledger->count < PN_LEDGER_FAULTS && !fault->was_raised;
    for (int i = 0; i < ledger->count; i++)
        is_new &= ledger->faults[i] != fault;
    if (is_new) ledger->faults[ledger->count++] = pn_fault_retain(fault);
    pthread_mutex_unlock(&ledger->lock);
}

pn_status pn_fault_ledger_raise(pn_fault_ledger *ledger) {
    pthread_mutex_lock(&ledger->lock);
    forget_raised(ledger);
    pn_status status = ledger->count > 0 ? pn_fault_raise(ledger->faults[0]) : PN_OK;
    pthread_mutex_unlock(&ledger->lock);
    return status;
}

void pn_faults_settle(pn_fault_ledger *ledger, const pn_graph *graph, pn_fault **faults) {
    int first = 0;
    while (first < graph->node_count && !faults[first])
        first++;
    for (int i = first; i < graph->node_count; i++) {
        const pn_node *node = &graph->nodes[i];
        if (faults[i]) pn_fault_ledger_add(ledger, faults[i]);
        for (int j = 0; j < node->operand_count && !faults[i]; j++)
            faults[i] = pn_fault_retain(faults[node->operands[j]]);
    }
    for (int i = first; i < graph->node_count; i++)
        if (!graph->nodes[i].is_output) pn_fault_release(faults[i]);
}
