// The public functions that find out whether work has failed, before it is too late to tell.
#include "ponte/device.h"

#include "api/lock.h"
#include "api/reading.h"
#include "base/status.h"
#include "runtime/waiting.h"

// Storages that grow by less than this share of their peak are not worth a wait.
enum { GROWTH_SHARE = 8 };

// `act` must unlock. A capture runs nothing, so its device is left out.
static pn_status for_each_device(pn_status (*act)(pn_stream *stream)) {
    pn_stream *stream;
    for (int device = 0; pn_lock(device, &stream) == PN_OK; device++) {
        bool is_left_out = pn_capture_on(stream) || pn_is_another_ranks(device);
        PN_TRY(is_left_out ? pn_unlock(PN_OK) : act(stream));
    }
    return PN_OK;
}

static pn_status flush(pn_stream *stream) {
    return pn_unlock(stream->builder->pending_count > 0 ? pn_stream_flush(stream) : PN_OK);
}

static pn_status launch_checks(pn_stream *stream) {
    bool has_checks = stream->builder->first_check_count > stream->launched_first_checks;
    return has_checks ? flush(stream) : pn_unlock(PN_OK);
}

pn_status pn_launch_checks(void) { return for_each_device(launch_checks); }

static pn_status await_checks(pn_stream *stream) {
    pn_target *target = stream->target;
    int64_t peak = stream->storages.recent_peak;
    bool has_grown = peak - peak / GROWTH_SHARE > stream->proven_bytes;
    pn_ticket ticket = has_grown ? target->last_ticket(target) : stream->launcher.open_ticket;
    pn_ticket voted = stream->launcher.voted_ticket;
    bool proves_peak = has_grown && stream->builder->pending_count == 0;
    stream->storages.recent_peak = 0;
    stream->padder.step++;
    pn_unlock(PN_OK);
    PN_TRY(pn_target_await(target, ticket));
    // A collective that the ranks have voted for is safe, so the chip need not have ended it.
    if (voted > ticket) PN_TRY(pn_target_await_launch(target, voted));
    if (voted > ticket && pn_faults_exist()) PN_TRY(pn_target_await(target, voted));
    PN_TRY(pn_raise_known_fault(stream->storages.device, target));
    if (proves_peak) stream->proven_bytes = peak;
    return PN_OK;
}

static pn_status guard_captured_updates(void) {
    pn_stream *stream;
    pn_capture *capture = pn_thread_capture();
    if (!capture || capture->kind != PN_CAPTURE_GRAPH) return PN_OK;
    PN_TRY(pn_lock(capture->stream->storages.device, &stream));
    return pn_unlock(pn_capture_guard_updates(capture));
}

pn_status pn_await_checks(bool flushes) {
    PN_TRY(guard_captured_updates());
    PN_TRY(for_each_device(flushes ? flush : launch_checks));
    return for_each_device(await_checks);
}

static pn_status finish(pn_stream *stream) {
    PN_TRY(flush(stream));
    return pn_target_await(stream->target, stream->target->last_ticket(stream->target));
}

pn_status pn_may_have_faults(bool *may_have) {
    PN_TRY(for_each_device(finish));
    *may_have = pn_faults_exist();
    return PN_OK;
}

bool pn_may_have_losses(void) { return pn_faults_exist(); }

bool pn_is_lost(const void *address) {
    pn_stream *stream;
    if (!address || !pn_faults_exist() || pn_lock(pn_device_of(address), &stream) != PN_OK)
        return false;
    pn_target *target = stream->target;
    pn_value *value = pn_storage_value(&stream->storages, address);
    pn_buffer *buffer = value ? pn_live(value)->buffer : NULL;
    if (buffer) {
        pn_value_hold(value);
        pn_target_borrow(target, buffer);
    }
    pn_unlock(PN_OK);
    if (!buffer) return false;
    pn_fault *fault =
        target->wait(target, target->ticket_of(buffer), 0) ? target->fault_of(buffer) : NULL;
    bool is_lost = fault && pn_fault_was_raised(fault);
    pn_target_return(target, buffer);
    pn_lock_devices();
    pn_value_release(stream->builder, value);
    pn_unlock(PN_OK);
    return is_lost;
}

static pn_status run_checks(pn_stream *stream) {
    bool has_checks = stream->builder->check_count > stream->launched_checks;
    (void)(has_checks ? pn_stream_flush(stream) : PN_OK); // the earlier ones can still be run
    pn_ticket ticket = stream->launcher.checked_ticket;
    pn_unlock(PN_OK);
    return pn_target_await(stream->target, ticket);
}

void pn_prepare_for_exit(bool runs_checks, void (*report)(const char *message)) {
    if (runs_checks) (void)for_each_device(run_checks);
    pn_stream *stream;
    for (int device = 0; pn_lock(device, &stream) == PN_OK; device++) {
        pn_target *target = stream->target;
        pn_unlock(PN_OK);
        if (target->stop) target->stop(target);
        for (pn_fault *fault; (fault = pn_fault_ledger_find(target->ledger, PN_ANY_THREAD));) {
            (void)pn_fault_raise(fault);
            report(pn_error_message());
            pn_fault_release(fault);
        }
    }
}
