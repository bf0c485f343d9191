// A device's stream: the storages, the work that is pending on them, and the target that will do
// it. It owns all of these but the target. The caller keeps two threads from using one stream at
// once.
#ifndef PN_RUNTIME_STREAM_H
#define PN_RUNTIME_STREAM_H

#include "runtime/cache.h"
#include "runtime/events.h"
#include "runtime/launcher.h"
#include "runtime/mappings.h"
#include "runtime/padder.h"
#include "runtime/recorder.h"
#include "runtime/stretches.h"

typedef struct pn_stream {
    pn_target *target;
    // Waits for a mapping to end, and uploads what it staged. Other threads may use the stream
    // meanwhile. The owner sets it.
    pn_status (*await_mapping)(struct pn_stream *stream, pn_mapping *mapping);
    // Likewise, until the target has launched so much.
    pn_status (*await_launch)(struct pn_stream *stream, pn_ticket ticket);

    pn_storages storages;
    pn_recorder recorder;
    pn_builder *builder; // the recorder's
    pn_listing listing;
    pn_schedule_cache cache;
    pn_padder padder;
    pn_launcher launcher;
    pn_events events;
    pn_promises promises;
    struct pn_capture *captures; // those that are open, on any thread
    int64_t operators, host_reads;
    pn_ticket last_transfer;      // that did not wait, until a read has waited for it; or zero
    _Atomic int64_t proven_bytes; // the most that storages had in work that succeeded

    // For choosing where to cut.
    pn_stretch *stretches;
    int64_t pending_operators, pending_upload_bytes;
    int64_t launched_operators;                     // since the last flush that was asked for
    int64_t launched_checks, launched_first_checks; // the builder's counts at the last cut
    double launched_flops, seen_flops; // the builder's count at the last cut, and the last operator
    bool has_converted_int8;           // the last operator did
} pn_stream;

// The stream must not move afterwards.
void pn_stream_open(pn_stream *stream, pn_target *target);
// Every storage must have been destroyed, and it must have had no events or promises.
void pn_stream_close(pn_stream *stream);

// Hands all pending work to the target, once the promises that it uses can be kept. On failure it
// is all still pending.
pn_status pn_stream_flush(pn_stream *stream);
// Flushes, and sees that a value which the caller holds has a buffer. On a target that cuts each
// thread's work apart, what other threads recorded may stay pending.
pn_status pn_stream_compute(pn_stream *stream, pn_value *value);
// Flushes, and then waits for every promise.
pn_status pn_stream_settle(pn_stream *stream);
// Call before recording work on a tensor. If that would make all pending work wait for a promise,
// it flushes, so that what is pending runs in the meantime.
pn_status pn_stream_prepare_to_use(pn_stream *stream, const pn_tensor *tensor);
// Call after each operator. Flushes, as pn_stream_compute does, if the pending work has reached a
// bound, or a place to cut.
pn_status pn_stream_bound(pn_stream *stream, const char *operator_name);

// Stores an uploaded buffer, of the tensor's dtype and shape. It takes that over, even on failure.
pn_status pn_stream_store_upload(pn_stream *stream, const pn_tensor *to, pn_buffer *buffer);

#endif
