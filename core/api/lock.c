#include "api/lock.h"

#include <pthread.h>

#include "base/status.h"
#include "runtime/waiting.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pn_devices devices;
static pn_stream *locked;
static _Atomic pn_eager_mode process_mode = PN_DEFAULT_MODE;
static atomic_bool has_warning; // so that asking needs no lock

static _Thread_local struct {
    pn_eager_mode mode;
    uint64_t correlation;
    const char *source_note;
    pn_capture *capture;
    int only_device; // or -1
} this_thread = {PN_DEFAULT_MODE, .only_device = -1};

void pn_profile_correlate(uint64_t correlation) { this_thread.correlation = correlation; }
void pn_set_source_note(const char *note) { this_thread.source_note = note; }
pn_capture *pn_thread_capture(void) { return this_thread.capture; }
void pn_set_thread_capture(pn_capture *capture) { this_thread.capture = capture; }

void pn_confine_thread(int device) { this_thread.only_device = device; }

bool pn_is_another_ranks(int device) {
    return this_thread.only_device >= 0 && device != this_thread.only_device;
}

pn_eager_mode pn_set_eager_mode(pn_eager_mode mode) {
    pn_eager_mode previous = this_thread.mode;
    this_thread.mode = mode;
    return previous;
}

void pn_set_process_eager_mode(pn_eager_mode mode) { process_mode = mode; }

pn_eager_mode pn_current_eager_mode(void) {
    pn_eager_mode mode = this_thread.mode == PN_DEFAULT_MODE ? process_mode : this_thread.mode;
    return mode == PN_DEFAULT_MODE ? devices.settings.eager_mode : mode;
}

pn_devices *pn_lock_devices(void) {
    pthread_mutex_lock(&lock);
    return &devices;
}

pn_status pn_unlock(pn_status status) {
    if (devices.warning.length > 0) has_warning = true;
    pn_target *target = locked && locked->launcher.has_launched ? locked->target : NULL;
    if (target) locked->launcher.has_launched = false;
    locked = NULL;
    pthread_mutex_unlock(&lock);
    if (!target || !target->work_here) return status;
    // A kernel that fails sets this thread's message, which may be about to be reported.
    if (status == PN_OK) {
        target->work_here(target);
        return PN_OK;
    }
    pn_fault *failure = pn_fault_create(status);
    target->work_here(target);
    status = pn_fault_raise(failure);
    pn_fault_release(failure);
    return status;
}

pn_status pn_refuse_forked_child(void) {
    return pn_fail(PN_FAILED, "Ponte cannot be used in a process that was forked after its first "
                              "use; use the 'spawn' start method");
}

// Another thread may have held the lock.
void pn_mark_forked(void) {
    pthread_mutex_init(&lock, NULL);
    locked = NULL;
    devices.state = PN_FORKED;
    devices.profile = (pn_profile){0};
}

static void introduce_thread(pn_builder *b) {
    b->origin = "copy"; // unless an operator is recorded
    b->correlation = this_thread.correlation;
    b->source_note = this_thread.source_note;
    b->thread = pn_this_thread();
}

static void enter(pn_stream *stream) {
    locked = stream;
    introduce_thread(stream->builder);
    pn_capture *capture = pn_capture_on(stream);
    if (capture) introduce_thread(&capture->recorder.builder);
}

pn_status pn_lock(int device, pn_stream **stream) {
    pthread_mutex_lock(&lock);
    if (devices.state == PN_FORKED) return pn_unlock(pn_refuse_forked_child());
    if (device < 0 || device >= devices.count)
        return pn_unlock(pn_fail(PN_FAILED, "device %d has not been started", device));
    *stream = &devices.streams[device];
    enter(*stream);
    return PN_OK;
}

pn_status pn_await_mapping_unlocked(pn_stream *stream, pn_mapping *mapping) {
    pn_unlock(PN_OK);
    pn_status status = pn_mapping_await(mapping);
    if (status == PN_OK) pn_mapping_upload(mapping);
    pthread_mutex_lock(&lock);
    enter(stream);
    return status;
}

pn_status pn_await_launch_unlocked(pn_stream *stream, pn_ticket ticket) {
    pn_unlock(PN_OK);
    pn_status status = pn_target_await_launch(stream->target, ticket);
    pthread_mutex_lock(&lock);
    enter(stream);
    return status;
}

int pn_device_of(const void *address) {
    return address ? pn_storage_device(&devices.streams->storages, address) : 0;
}

char *pn_take_warning(void) {
    if (!has_warning) return NULL;
    pthread_mutex_lock(&lock);
    char *warning = devices.warning.data;
    devices.warning = (pn_text){0};
    has_warning = false;
    pthread_mutex_unlock(&lock);
    return warning;
}

// An operator that may run out of memory finds out at once. Where a cut costs a compile, that is
// only one whose need the count of the storages does not show.
static bool must_wait(pn_stream *stream) {
    pn_storages *storages = &stream->storages;
    bool is_at_risk = stream->target->cuts.cuts_near_limit ? storages->is_near_limit
                                                           : storages->has_large_temporary;
    storages->is_near_limit = storages->has_large_temporary = false;
    return is_at_risk || pn_current_eager_mode() == PN_DEBUG;
}

static pn_status unlock_and_wait(pn_stream *stream) {
    PN_TRY(pn_unlock(pn_stream_flush(stream)));
    return pn_target_synchronize(stream->target);
}

pn_status pn_unlock_after_operator(void) {
    pn_stream *stream = locked;
    if (pn_capture_on(stream)) return pn_unlock(PN_OK);
    if (must_wait(stream)) return unlock_and_wait(stream);
    pn_status status = pn_current_eager_mode() == PN_STRICT
                           ? pn_stream_flush(stream)
                           : pn_stream_bound(stream, stream->builder->origin);
    bool has_flushed = stream->pending_operators == 0;
    PN_TRY(pn_unlock(status));
    return has_flushed ? pn_target_keep_pace(stream->target) : PN_OK;
}

pn_status pn_unlock_after_launch(void) {
    pn_stream *stream = locked;
    if (must_wait(stream)) return unlock_and_wait(stream);
    pn_unlock(PN_OK);
    return pn_target_keep_pace(stream->target);
}
