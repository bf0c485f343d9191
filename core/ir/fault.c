// Faults are rare, so nothing here is on the path of a healthy program.
#include "ir/fault.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/status.h"

struct pn_fault {
    atomic_int references;
    atomic_bool was_raised;
    pn_status status;
    // These are set, under a ledger's lock, before any buffer has the fault.
    bool is_entered;
    pn_thread_id thread;    // that caused it
    struct pn_fault *first; // that thread's earlier fault, which stands for this one; or NULL
    char message[PN_MESSAGE_BYTES];
};

// For when there is no memory even for a fault. Its first reference is never released.
static pn_fault exhausted = {1, false, PN_OUT_OF_MEMORY, true, .message = "out of host memory"};
static atomic_long fault_count;

pn_fault *pn_fault_for_no_memory(void) {
    exhausted.was_raised = false;
    return &exhausted;
}

pn_fault *pn_fault_create(pn_status status) {
    pn_fault *fault = malloc(sizeof *fault);
    if (!fault) return pn_fault_retain(pn_fault_for_no_memory());
    *fault = (pn_fault){.references = 1, .status = status};
    (void)snprintf(fault->message, sizeof fault->message, "%s", pn_error_message());
    fault_count++;
    return fault;
}

pn_fault *pn_fault_from_check(const pn_value *node, const int64_t *arguments, int64_t invalid) {
    const pn_check *check = node->attributes;
    const char *note = (const char *)arguments[node->index]; // NOLINT(performance-no-int-to-ptr)
    char size[24] = "";
    if (check->has_size)
        (void)snprintf(size, sizeof size, "%" PRId64,
                       node->operand_count > 2 ? arguments[node->operands[2]->index] : check->size);
    pn_set_error_message("%s%" PRId64 "%s%s%s", check->before, invalid, check->after, size,
                         note ? note : "");
    return pn_fault_create((pn_status)check->status);
}

pn_fault *pn_fault_retain(pn_fault *fault) {
    if (fault) fault->references++;
    return fault;
}

void pn_fault_release(pn_fault *fault) {
    while (fault && --fault->references == 0 && fault != &exhausted) {
        pn_fault *first = fault->first;
        free(fault);
        fault_count--;
        fault = first;
    }
}

bool pn_faults_exist(void) { return fault_count > 0 || exhausted.references > 1; }

static pn_fault *first_of(pn_fault *fault) { return fault->first ? fault->first : fault; }

pn_status pn_fault_raise(pn_fault *fault) {
    first_of(fault)->was_raised = true;
    return pn_fail(fault->status, "%s", fault->message);
}

const char *pn_fault_message(const pn_fault *fault) { return fault->message; }

bool pn_fault_was_raised(pn_fault *fault) { return first_of(fault)->was_raised; }

pn_fault *pn_fault_in_force(pn_fault *fault, bool has_earlier_contents) {
    return fault && has_earlier_contents && pn_fault_was_raised(fault) ? NULL : fault;
}

void pn_fault_renew(pn_fault **fault) {
    pn_fault *old = *fault;
    if (!pn_fault_was_raised(old)) return;
    *fault = pn_fault_create(pn_fail(old->status, "%s", old->message));
    pn_fault_release(old);
}

static void forget_raised(pn_fault_ledger *ledger) {
    int kept = 0;
    for (int i = 0; i < ledger->count; i++)
        if (ledger->entries[i].fault->was_raised)
            pn_fault_release(ledger->entries[i].fault);
        else
            ledger->entries[kept++] = ledger->entries[i];
    ledger->count = kept;
}

static pn_fault *caused_by(const pn_fault_ledger *ledger, pn_thread_id thread) {
    for (int i = 0; i < ledger->count && thread != PN_ANY_THREAD; i++)
        if (ledger->entries[i].fault->thread == thread) return ledger->entries[i].fault;
    return NULL;
}

static void enter(pn_fault_ledger *ledger, pn_fault *fault, pn_thread_id thread) {
    pthread_mutex_lock(&ledger->lock);
    forget_raised(ledger);
    if (!fault->is_entered) {
        fault->is_entered = true;
        fault->thread = thread;
        fault->first = pn_fault_retain(caused_by(ledger, thread));
    }
    fault = first_of(fault);
    bool is_new = ledger->count < PN_LEDGER_ENTRIES && !fault->was_raised;
    for (int i = 0; i < ledger->count; i++)
        is_new &= ledger->entries[i].fault != fault || ledger->entries[i].thread != thread;
    if (is_new) {
        ledger->entries[ledger->count].fault = pn_fault_retain(fault);
        ledger->entries[ledger->count++].thread = thread;
    }
    pthread_mutex_unlock(&ledger->lock);
}

void pn_fault_ledger_add(pn_fault_ledger *ledger, pn_fault *fault) {
    enter(ledger, fault, PN_ANY_THREAD);
}

pn_fault *pn_fault_ledger_find(pn_fault_ledger *ledger, pn_thread_id thread) {
    pn_fault *found = NULL;
    pthread_mutex_lock(&ledger->lock);
    forget_raised(ledger);
    for (int i = 0; i < ledger->count && !found; i++) {
        pn_thread_id told = ledger->entries[i].thread;
        if (told == thread || told == PN_ANY_THREAD || thread == PN_ANY_THREAD)
            found = pn_fault_retain(ledger->entries[i].fault);
    }
    pthread_mutex_unlock(&ledger->lock);
    return found;
}

void pn_faults_spread(const pn_graph *graph, pn_fault **faults) {
    for (int i = 0; i < graph->node_count; i++)
        for (int j = 0; j < graph->nodes[i]->operand_count && !faults[i]; j++)
            faults[i] = pn_fault_retain(faults[graph->nodes[i]->operands[j]->index]);
}

void pn_faults_settle(pn_fault_ledger *ledger, const pn_graph *graph, const pn_thread_id *threads,
                      pn_fault **faults) {
    for (int i = 0; i < graph->node_count; i++) {
        if (!faults[i]) continue;
        if (graph->nodes[i]->primitive != PN_INPUT) enter(ledger, faults[i], threads[i]);
        if (!graph->nodes[i]->is_output) pn_fault_release(faults[i]);
    }
}
