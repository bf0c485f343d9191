// The public functions of capture and replay.
#include "api/capturing.h"

#include "base/status.h"
#include "ir/text.h"
#include "runtime/loop.h"
#include "runtime/replay.h"

static _Thread_local int64_t transfer_count;

void pn_count_transfer(void) { transfer_count++; }
int64_t pn_transfer_count(void) { return transfer_count; }

unsigned pn_open_captures(void) {
    unsigned kinds = 0;
    for (const pn_capture *capture = pn_thread_capture(); capture; capture = capture->outer)
        kinds |= capture->kind;
    return kinds;
}

pn_status pn_enter_capture(pn_stream *stream, pn_capture_kind kind, pn_capture **capture) {
    pn_capture *outer = pn_thread_capture();
    if (outer && (kind != PN_CAPTURE_LOOP || outer->stream != stream))
        return pn_fail(PN_FAILED,
                       "this thread is already capturing a graph or exporting a function");
    PN_TRY(pn_capture_open(stream, outer, kind, capture));
    pn_set_thread_capture(*capture);
    return PN_OK;
}

void pn_leave_capture(void) {
    pn_capture *capture = pn_thread_capture();
    pn_set_thread_capture(capture->outer);
    (capture->kind == PN_CAPTURE_LOOP ? pn_loop_close : pn_capture_close)(capture);
}

// The capture is closed before the run, so that the inputs which it kept alive can be donated.
static pn_status run_and_leave(pn_recording *recording) {
    pn_replay *replay;
    pn_status status = pn_replay_in_place(recording, &replay);
    pn_leave_capture();
    return status == PN_OK ? pn_replay_launch(replay, NULL) : status;
}

pn_status pn_run_and_leave_capture(void) {
    pn_recording *recording;
    pn_status status = pn_recording_create(pn_thread_capture(), &recording);
    if (status != PN_OK) {
        pn_leave_capture();
        return status;
    }
    status = run_and_leave(recording);
    pn_recording_free(recording);
    return status;
}

pn_status pn_lock_to_run(int device, const char *action, pn_stream **stream) {
    PN_TRY(pn_lock(device, stream));
    pn_capture *capture = pn_capture_on(*stream);
    if (!capture) return PN_OK;
    if (capture->kind == PN_CAPTURE_CALL) {
        pn_status status = pn_run_and_leave_capture();
        return status == PN_OK ? PN_OK : pn_unlock(status);
    }
    if (capture->kind == PN_CAPTURE_EXPORT)
        return pn_unlock(pn_fail(
            PN_FAILED, "a function that is being exported cannot read a value from the device, "
                       "wait for it, or use an operator that falls back to the CPU"));
    capture->is_invalid = true;
    return pn_unlock(pn_fail(PN_FAILED,
                             "operation not permitted when stream is capturing: %s. Captured work "
                             "does not run until it is replayed",
                             action));
}

pn_status pn_lock_to_end_capture(pn_capture_kind kind, pn_capture **capture) {
    pn_stream *stream;
    *capture = pn_thread_capture();
    if (!*capture || (*capture)->kind != kind)
        return pn_fail(PN_FAILED, "a capture must end on the thread that began it, and only once");
    PN_TRY(pn_lock((*capture)->stream->storages.device, &stream));
    if (!(*capture)->is_invalid) return PN_OK;
    pn_leave_capture();
    return pn_unlock(pn_fail(PN_FAILED, "operation failed due to a previous error during capture"));
}

void pn_capture_cancel(pn_capture_kind kind) {
    pn_capture *capture = pn_thread_capture();
    if (!capture || capture->kind != kind || pn_lock_to_end_capture(kind, &capture) != PN_OK)
        return;
    if (kind == PN_CAPTURE_EXPORT)
        (void)pn_run_and_leave_capture(); // the function may have kept what it computed
    else
        pn_leave_capture();
    pn_unlock(PN_OK);
}

void pn_recording_destroy(pn_recording *recording) {
    pn_stream *stream;
    if (!recording) return;
    if (recording->kind == PN_CAPTURE_GRAPH &&
        pn_lock(recording->stream->storages.device, &stream) == PN_OK) {
        for (int i = 0; i < recording->place_count; i++)
            pn_storage_release(&stream->storages, recording->places[i].slot);
        pn_unlock(PN_OK);
    }
    pn_recording_free(recording);
}

static pn_status unlock_after(pn_status replayed) {
    return replayed == PN_OK ? pn_unlock_after_launch() : pn_unlock(replayed);
}

// Graphs

pn_status pn_graph_begin(int device) {
    pn_stream *stream;
    PN_TRY(pn_lock(device, &stream));
    return pn_unlock(pn_enter_capture(stream, PN_CAPTURE_GRAPH, &(pn_capture *){NULL}));
}

pn_status pn_graph_end(pn_recording **recording) {
    pn_capture *capture;
    PN_TRY(pn_lock_to_end_capture(PN_CAPTURE_GRAPH, &capture));
    pn_status status = pn_recording_create(capture, recording);
    for (int i = 0; status == PN_OK && i < (*recording)->place_count; i++)
        pn_storage_retain(&capture->stream->storages, (*recording)->places[i].slot);
    pn_leave_capture();
    return pn_unlock(status);
}

pn_status pn_graph_replay(pn_recording *recording) {
    pn_stream *stream;
    pn_replay *replay;
    PN_TRY(pn_lock_to_run(recording->stream->storages.device, "replaying a graph", &stream));
    pn_status status = pn_replay_in_place(recording, &replay);
    return unlock_after(status == PN_OK ? pn_replay_launch(replay, NULL) : status);
}

pn_status pn_graph_describe(const pn_recording *recording, char **text) {
    pn_stream *stream;
    PN_TRY(pn_lock(recording->stream->storages.device, &stream));
    pn_graph *graph = pn_graph_retain(recording->graph);
    pn_unlock(PN_OK);
    pn_text written = {0};
    pn_put(&written, "%s", "");
    pn_graph_write(graph, &written);
    pn_graph_release(graph);
    pn_status status = written.status;
    if (status != PN_OK) pn_text_free(&written);
    *text = written.data;
    return status;
}

// Loops

pn_status pn_loop_begin(int device) {
    pn_stream *stream;
    pn_capture *capture;
    PN_TRY(pn_lock(device, &stream));
    pn_status status = pn_enter_capture(stream, PN_CAPTURE_LOOP, &capture);
    if (status == PN_OK && (status = pn_loop_prepare(capture)) != PN_OK) pn_leave_capture();
    return pn_unlock(status);
}

pn_status pn_loop_end(const pn_tensor *count) {
    pn_capture *capture;
    PN_TRY(pn_lock_to_end_capture(PN_CAPTURE_LOOP, &capture));
    pn_stream *stream = capture->stream;
    capture->recorder.outer->builder.origin = "loop";
    pn_status status = pn_loop_record(capture, count);
    pn_leave_capture();
    if (status != PN_OK) return pn_unlock(status);
    pn_count_operator(stream);
    return pn_unlock_after_operator();
}

// Compiled calls

pn_status pn_compiled_call_begin(int device, const pn_location *inputs, int input_count,
                                 bool pins_offsets) {
    pn_stream *stream;
    pn_capture *capture;
    PN_TRY(pn_lock(device, &stream));
    pn_status status = pn_enter_capture(stream, PN_CAPTURE_CALL, &capture);
    if (status != PN_OK) return pn_unlock(status);
    capture->pins_offsets = pins_offsets;
    status = pn_capture_add_inputs(capture, inputs, input_count);
    if (status != PN_OK) pn_leave_capture();
    return pn_unlock(status);
}

pn_status pn_compiled_call_end(const void *const *outputs, int output_count,
                               pn_recording **recording) {
    pn_capture *capture;
    pn_recording *made;
    *recording = NULL;
    if (!pn_thread_capture()) return PN_OK; // a transfer has ended it
    PN_TRY(pn_lock_to_end_capture(PN_CAPTURE_CALL, &capture));
    pn_status status = pn_recording_create(capture, &made);
    if (status != PN_OK) {
        pn_leave_capture();
        return pn_unlock(status);
    }
    bool can_replay = pn_recording_describe_call(made, capture, outputs, output_count) == PN_OK;
    status = unlock_after(run_and_leave(made));
    if (status == PN_OK && can_replay)
        *recording = made;
    else
        pn_recording_free(made);
    return status;
}

bool pn_recording_writes(const pn_recording *recording, int input) {
    int place = recording->inputs[input].place;
    return place != PN_NONE && pn_place_is_written(&recording->places[place]);
}

pn_status pn_replay_bind(pn_recording *recording, const pn_location *inputs, pn_replay **replay) {
    pn_stream *stream;
    PN_TRY(pn_lock(recording->stream->storages.device, &stream));
    return pn_unlock(pn_replay_on_inputs(recording, inputs, replay));
}

pn_status pn_replay_run(pn_replay *replay, void **outputs) {
    pn_stream *stream;
    const pn_recording *recording = pn_replay_recording(replay);
    PN_TRY(pn_lock(recording->stream->storages.device, &stream));
    pn_status status = pn_replay_launch(replay, outputs);
    if (status != PN_OK) return pn_unlock(status);
    status = pn_unlock_after_launch();
    for (int i = 0; i < recording->output_count && status != PN_OK; i++)
        pn_free(outputs[i]);
    return status;
}
