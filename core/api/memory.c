// The public memory functions.
#include "ponte/device.h"

#include "api/lock.h"
#include "base/status.h"
#include "runtime/waiting.h"

pn_status pn_allocate(int device, int64_t bytes, void **address) {
    pn_stream *stream;
    PN_TRY(pn_lock(device, &stream));
    return pn_unlock(pn_storage_create(&stream->storages, bytes, address));
}

void pn_free(void *address) {
    if (!address) return;
    pn_devices *devices = pn_lock_devices(); // pn_lock would also prepare to record
    int device = pn_device_of(address);
    if (devices->state != PN_FORKED && device < devices->count)
        pn_stream_free_storage(&devices->streams[device], address);
    pn_unlock(PN_OK);
}

pn_status pn_copy_bytes(void *to, const void *from, int64_t bytes) {
    pn_stream *stream;
    PN_TRY(pn_lock(pn_device_of(to), &stream));
    pn_recorder *recorder = pn_recorder_on(stream);
    pn_tensor range = {from, 0, PN_U8, 1, &bytes, (int64_t[]){1}};
    pn_value *value = pn_recorder_load(recorder, &range);
    range.address = to;
    pn_recorder_store(recorder, &range, value);
    pn_status status = pn_recorder_commit(recorder);
    return status == PN_OK ? pn_unlock_after_operator() : pn_unlock(status);
}

static void reset(pn_tally *tally, unsigned resets) {
    if (resets & PN_RESET_PEAKS) tally->peak = tally->current;
    if (resets & PN_RESET_TOTALS) tally->added = tally->removed = 0;
}

pn_status pn_measure_memory(int device, unsigned resets, pn_memory_report *report) {
    pn_stream *stream;
    PN_TRY(pn_lock(device, &stream));
    reset(&stream->storages.count, resets);
    reset(&stream->storages.bytes, resets);
    report->allocations = stream->storages.count;
    report->allocated_bytes = stream->storages.bytes;
    stream->target->measure_memory(stream->target, &report->target, resets & PN_RESET_PEAKS);
    return pn_unlock(PN_OK);
}

pn_status pn_empty_cache(int device) {
    if (pn_is_another_ranks(device)) return PN_OK;
    pn_stream *stream;
    PN_TRY(pn_lock(device, &stream));
    PN_TRY(pn_unlock(pn_stream_flush(stream))); // pending work keeps its inputs alive
    PN_TRY(pn_target_await(stream->target, stream->target->last_ticket(stream->target)));
    if (stream->target->empty_cache) stream->target->empty_cache(stream->target);
    return PN_OK;
}
