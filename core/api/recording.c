// The public recording functions.
#include "ponte/recording.h"

#include <stdlib.h>

#include "api/lock.h"
#include "base/status.h"
#include "runtime/recording.h"
#include "runtime/waiting.h"

static _Thread_local int64_t transfer_count;

void pn_note_transfer(pn_stream *stream) {
    pn_recording *recorder = stream->storages.recorder;
    if (recorder && pthread_equal(recorder->thread, pthread_self())) recorder->is_spoiled = true;
    transfer_count++;
}

int64_t pn_transfer_count(void) { return transfer_count; }

static pn_status begin(pn_stream *stream, const pn_anchor *inputs, int count, bool pins_offsets,
                       pn_recording *recording) {
    if (stream->is_exporting) return pn_fail(PN_REFUSED, "an export is under way");
    PN_TRY(pn_stream_flush(stream)); // first, since it may let another thread in
    if (stream->storages.recorder) return pn_fail(PN_REFUSED, "another recording is under way");
    return pn_recorder_start(recording, &stream->storages, inputs, count, pins_offsets);
}

pn_status pn_recording_begin(int device, const pn_anchor *inputs, int input_count,
                             bool pins_offsets, pn_generator generator, pn_recording **recording) {
    pn_stream *stream;
    PN_TRY(pn_lock(device, &stream));
    pn_recording *made = malloc(sizeof *made);
    if (!made) return pn_unlock(pn_out_of_memory());
    *made = (pn_recording){.device = device, .generator = generator};
    pn_status status = pn_unlock(begin(stream, inputs, input_count, pins_offsets, made));
    if (status == PN_OK)
        *recording = made;
    else
        pn_recording_destroy(made);
    return status;
}

pn_status pn_recording_end(pn_recording *recording, const void *const *outputs, int output_count,
                           pn_generator generator) {
    pn_stream *stream;
    PN_TRY(pn_lock(recording->device, &stream));
    return pn_unlock(
        pn_recorder_stop(recording, &stream->storages, outputs, output_count, generator));
}

pn_status pn_replay_bind(const pn_recording *recording, const pn_anchor *inputs,
                         pn_replay **replay) {
    pn_stream *stream;
    PN_TRY(pn_lock(recording->device, &stream));
    return pn_unlock(pn_replay_create(recording, &stream->storages, inputs, replay));
}

static pn_status replay_operator(pn_replay *replay, int index, pn_generator generator) {
    pn_stream *stream;
    PN_TRY(pn_lock(pn_replay_recording(replay)->device, &stream));
    pn_status status =
        pn_replay_operator(replay, index, generator, &stream->storages, &stream->builder);
    if (status != PN_OK) return pn_unlock(status);
    stream->statistics.ops++;
    return pn_unlock_after_operator();
}

pn_status pn_replay_run(pn_replay *replay, pn_generator generator, void **outputs) {
    const pn_recording *recording = pn_replay_recording(replay);
    pn_status status = PN_OK;
    for (int i = 0; i < recording->operators.count && status == PN_OK; i++)
        status = replay_operator(replay, i, generator);
    pn_stream *stream;
    PN_TRY(pn_lock(recording->device, &stream));
    if (status == PN_OK)
        status = pn_replay_outputs(replay, &stream->storages, &stream->builder, outputs);
    pn_replay_release(replay, &stream->builder);
    return pn_unlock(status);
}

pn_status pn_section_begin(int device, int operator_count) {
    pn_stream *stream;
    PN_TRY(pn_lock(device, &stream));
    return pn_unlock(pn_stream_begin_section(stream, operator_count));
}

pn_status pn_section_end(int device, int operator_count) {
    pn_stream *stream;
    PN_TRY(pn_lock(device, &stream));
    PN_TRY(pn_unlock(pn_stream_end_section(stream, operator_count)));
    return pn_target_keep_pace(stream->target);
}
