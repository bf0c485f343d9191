// No thread waits while it holds the lock, so one thread's read does not stop another from
// recording.
#include "api/reading.h"

#include "api/capturing.h"
#include "base/status.h"
#include "runtime/waiting.h"

pn_status pn_flush(int device) {
    pn_stream *stream;
    PN_TRY(pn_lock(device, &stream));
    return pn_unlock(pn_stream_flush(stream));
}

pn_status pn_synchronize(int device) {
    pn_stream *stream;
    PN_TRY(pn_lock_to_run(device, "waiting for the device", &stream));
    stream->padder.step++;
    PN_TRY(pn_unlock(pn_stream_settle(stream)));
    return pn_target_synchronize(stream->target);
}

pn_status pn_finish_recorded_work(int device) {
    pn_stream *stream;
    PN_TRY(pn_lock(device, &stream));
    PN_TRY(pn_unlock(pn_stream_flush(stream)));
    return pn_target_await(stream->target, stream->target->last_ticket(stream->target));
}

pn_status pn_raise_known_fault(int device, pn_target *target) {
    pn_fault *fault = pn_fault_ledger_find(target->ledger, pn_this_thread());
    if (!fault) return PN_OK;
    pn_status status = pn_finish_recorded_work(device);
    if (status == PN_OK) status = pn_fault_raise(fault);
    pn_fault_release(fault);
    return status;
}

// On CUDA a read ends every earlier transfer, and programs rely on that.
static pn_status await_transfer(pn_stream *stream, pn_ticket transfer) {
    int device = stream->storages.device;
    PN_TRY(pn_target_await(stream->target, transfer));
    PN_TRY(pn_raise_known_fault(device, stream->target));
    PN_TRY(pn_lock(device, &stream));
    if (stream->last_transfer == transfer) stream->last_transfer = 0;
    return pn_unlock(PN_OK);
}

pn_status pn_unlock_and_read(pn_stream *stream, pn_value *value, void *to) {
    stream->host_reads++;
    pn_ticket transfer = stream->last_transfer;
    PN_TRY(pn_unlock_and_peek(stream, value, to));
    return transfer ? await_transfer(stream, transfer) : PN_OK;
}

pn_status pn_unlock_and_peek(pn_stream *stream, pn_value *value, void *to) {
    pn_target *target = stream->target;
    int device = stream->storages.device;
    stream->padder.step++;
    pn_status status = pn_live(value)->buffer ? PN_OK : pn_stream_compute(stream, value);
    if (status == PN_OK) {
        pn_buffer *buffer = pn_live(value)->buffer;
        pn_target_borrow(target, buffer);
        pn_unlock(PN_OK);
        status = pn_target_await(target, target->ticket_of(buffer));
        if (status == PN_OK && target->fault_of(buffer)) status = pn_finish_recorded_work(device);
        if (status == PN_OK) status = target->download(target, buffer, to);
        pn_target_return(target, buffer);
        PN_TRY(pn_lock(device, &stream));
    }
    pn_value_release(stream->builder, value);
    return pn_unlock(status);
}
