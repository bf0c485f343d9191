// Each device's stream, and the one lock that the public functions take to use any of them. Nothing
// slow is done with the lock held: no upload, no kernel, no writing of StableHLO and no wait.
#ifndef PN_API_LOCK_H
#define PN_API_LOCK_H

#include "runtime/capture.h"
#include "runtime/settings.h"

// It lasts as long as the process. The lock guards it.
typedef struct pn_devices {
    enum { PN_UNSTARTED, PN_STARTED, PN_FORKED } state;
    pn_settings settings;
    int count;
    pn_stream *streams;
    pn_profile profile;
    pn_text warning;
} pn_devices;

// The devices need not have started.
pn_devices *pn_lock_devices(void);
// On success the caller has the stream until it unlocks.
pn_status pn_lock(int device, pn_stream **stream);
// Returns `status`. It then does any work that the target left to this thread.
pn_status pn_unlock(pn_status status);
// For the child of a fork, which has none of the target's threads.
void pn_mark_forked(void);
pn_status pn_refuse_forked_child(void);
// For pn_stream.
pn_status pn_await_mapping_unlocked(pn_stream *stream, pn_mapping *mapping);
pn_status pn_await_launch_unlocked(pn_stream *stream, pn_ticket ticket);

// Whether pn_confine_thread has kept the calling thread from waiting for a device.
bool pn_is_another_ranks(int device);

// The calling thread's innermost capture, or NULL.
pn_capture *pn_thread_capture(void);
void pn_set_thread_capture(pn_capture *capture);
// The same, if it is on this stream.
static inline pn_capture *pn_capture_on(const pn_stream *stream) {
    pn_capture *capture = stream->captures ? pn_thread_capture() : NULL;
    return capture && capture->stream == stream ? capture : NULL;
}
// Where the calling thread's operators go.
static inline pn_recorder *pn_recorder_on(pn_stream *stream) {
    pn_capture *capture = pn_capture_on(stream);
    return capture ? &capture->recorder : &stream->recorder;
}
static inline void pn_count_operator(pn_stream *stream) {
    pn_capture *capture = pn_capture_on(stream);
    ++*(capture ? &capture->operators : &stream->operators);
}

// These unlock, having first done what the thread's eager mode asks.
pn_status pn_unlock_after_operator(void);
pn_status pn_unlock_after_launch(void);

#endif
