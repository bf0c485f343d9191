// The public functions of collectives that run on a chip's links.
#include "ponte/collective.h"

#include "api/capturing.h"
#include "api/reading.h"
#include "base/status.h"
#include "ir/group.h"
#include "ops/collectives.h"

pn_status pn_chip_id(int device, int *id) {
    pn_stream *stream;
    PN_TRY(pn_lock(device, &stream));
    *id = stream->target->queue_ballot ? stream->target->chip_id : -1;
    return pn_unlock(PN_OK);
}

pn_status pn_group_create(const pn_group_description *description, int64_t timeout_nanoseconds,
                          pn_group **group) {
    pn_stream *stream;
    PN_TRY(pn_lock(description->device, &stream));
    pn_target *target = stream->target;
    pn_unlock(PN_OK);
    if (!target->queue_ballot) return pn_fail(PN_REFUSED, "the target has no links");
    PN_TRY(pn_group_open(description, target->limits.links_span_world, group));
    (*group)->target = target;
    (*group)->timeout = timeout_nanoseconds;
    return PN_OK;
}

bool pn_group_wait(pn_group *group, uint64_t ticket, int64_t nanoseconds) {
    return group->target->wait(group->target, ticket, pn_now() + nanoseconds);
}

pn_status pn_group_raise_fault(pn_group *group) {
    return pn_raise_known_fault(group->device, group->target);
}

// The caller holds `*received`.
static pn_status record_exchange(pn_recorder *recorder, const pn_exchange *exchange,
                                 pn_value **received) {
    pn_builder *b = &recorder->builder;
    const pn_tensor *input = exchange->call->input;
    *received = pn_exchange_parts(b, exchange, input ? pn_recorder_load(recorder, input) : NULL);
    if (b->status == PN_OK) pn_value_hold(*received);
    return pn_recorder_commit(recorder);
}

static pn_status store_output(pn_recorder *recorder, const pn_exchange *exchange,
                              pn_value *received) {
    const pn_tensor *output = exchange->call->output;
    if (output)
        pn_recorder_store(recorder, output,
                          pn_exchange_output(&recorder->builder, exchange, received));
    return pn_recorder_commit(recorder);
}

// The collective starts at once, as others wait for it. What follows it stays pending, and so is
// fused with whatever uses the output.
static pn_status communicate(pn_stream *stream, const pn_exchange *exchange) {
    pn_recorder *recorder = pn_recorder_on(stream);
    bool runs_now = !pn_capture_on(stream) && exchange->group->size > 1;
    pn_value *received;
    recorder->builder.origin = "collective";
    PN_TRY(record_exchange(recorder, exchange, &received));
    pn_status status = runs_now ? pn_stream_compute(stream, received) : PN_OK;
    if (status != PN_OK) pn_value_discharge(&recorder->builder, received); // it must not run later
    recorder->builder.origin = "collective"; // the flush may have let go of the lock
    if (status == PN_OK) status = store_output(recorder, exchange, received);
    pn_value_release(&recorder->builder, received);
    return status;
}

pn_status pn_communicate(pn_group *group, const pn_collective_call *call) {
    pn_stream *stream;
    if (pn_open_captures() & (PN_CAPTURE_LOOP | PN_CAPTURE_EXPORT))
        return pn_fail(PN_FAILED, "a collective cannot be exported, or be inside a loop");
    PN_TRY(pn_lock(call->device, &stream));
    if (stream->target != group->target && group->size > 1)
        return pn_unlock(pn_fail(PN_FAILED,
                                 "a collective got a tensor on device %d, but this rank made its "
                                 "process group on device %d",
                                 call->device, group->device));
    pn_exchange exchange = {call, group, stream->target->limits.dtypes_without_all_reduce};
    pn_status status = communicate(stream, &exchange);
    if (status == PN_OK) pn_count_operator(stream);
    return status != PN_OK || pn_capture_on(stream) ? pn_unlock(status) : pn_unlock_after_launch();
}

pn_status pn_withdraw(pn_group *group, const pn_collective_call *call, const char *reason) {
    pn_stream *stream;
    PN_TRY(pn_lock(group->device, &stream));
    if (pn_open_captures() || group->size == 1) return pn_unlock(PN_OK);
    pn_fault *objection = pn_fault_create(pn_fail(PN_FAILED, "%s", reason));
    pn_motion motion = {call->kind, {0, call->source, call->destination, .group = group}};
    pn_status status = group->target->queue_ballot(group->target, &motion, objection);
    pn_fault_release(objection);
    return pn_unlock(status);
}
