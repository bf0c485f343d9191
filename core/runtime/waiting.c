// A long wait is many short ones. Between two, the thread is inside no target and holds nothing, so
// the check may run any code, even a signal handler that uses the device.
#include "runtime/waiting.h"

#include "base/status.h"

enum { PATIENCE_NANOSECONDS = 100 * 1000 * 1000 };

static pn_surroundings around;

void pn_waiting_configure(const pn_surroundings *surroundings) { around = *surroundings; }

typedef bool short_wait(void *object, pn_ticket ticket, int64_t deadline);

static pn_status await(short_wait *has_ended, void *object, pn_ticket ticket) {
    if (has_ended(object, ticket, 0)) return PN_OK;
    void *released = around.before_wait ? around.before_wait() : NULL;
    bool is_interrupted = false;
    while (!is_interrupted && !has_ended(object, ticket, pn_now() + PATIENCE_NANOSECONDS))
        is_interrupted = around.is_interrupted && around.is_interrupted();
    if (released) around.after_wait(released);
    return is_interrupted ? pn_fail(PN_INTERRUPTED, "the wait was interrupted") : PN_OK;
}

static bool wait_for_target(void *target, pn_ticket ticket, int64_t deadline) {
    return ((pn_target *)target)->wait(target, ticket, deadline);
}

static bool wait_for_launch(void *target, pn_ticket ticket, int64_t deadline) {
    return ((pn_target *)target)->wait_for_launch(target, ticket, deadline);
}

static bool wait_for_mapping(void *mapping, pn_ticket unused, int64_t deadline) {
    return pn_mapping_ends_by(mapping, deadline);
}

pn_status pn_target_await(pn_target *target, pn_ticket ticket) {
    return await(wait_for_target, target, ticket);
}

pn_status pn_target_await_launch(pn_target *target, pn_ticket ticket) {
    return await(wait_for_launch, target, ticket);
}

pn_status pn_mapping_await(pn_mapping *mapping) { return await(wait_for_mapping, mapping, 0); }

pn_status pn_target_synchronize(pn_target *target) {
    PN_TRY(pn_target_await(target, target->last_ticket(target)));
    pn_fault *fault = pn_fault_ledger_find(target->ledger, pn_this_thread());
    pn_status status = fault ? pn_fault_raise(fault) : PN_OK;
    pn_fault_release(fault);
    return status;
}

pn_status pn_target_keep_pace(pn_target *target) {
    pn_ticket last = target->last_ticket(target), depth = (pn_ticket)target->queue_depth;
    return last > depth ? pn_target_await(target, last - depth) : PN_OK;
}
