// The public device functions: the runtime, under one lock. No thread waits for a result while it
// holds the lock, so one thread's read does not stop another from recording.
#include "ponte/device.h"

#include <pthread.h>

#include "api/lock.h"
#include "base/status.h"
#include "runtime/dump.h"
#include "runtime/settings.h"

static struct {
    pthread_mutex_t lock;
    enum { UNSTARTED, STARTED, FORKED } state;
    pn_settings settings;
    pn_stream stream;
} device = {.lock = PTHREAD_MUTEX_INITIALIZER};

static _Thread_local pn_eager_mode thread_mode = PN_DEFAULT_MODE;

pn_status pn_unlock(pn_status status) {
    pthread_mutex_unlock(&device.lock);
    return status;
}

static pn_status refuse_forked_child(void) {
    return pn_fail(PN_FAILED, "Ponte cannot be used in a process that was forked after its first "
                              "use; use the 'spawn' start method");
}

pn_status pn_lock(pn_stream **stream) {
    pthread_mutex_lock(&device.lock);
    *stream = &device.stream;
    if (device.state == STARTED) return PN_OK;
    return pn_unlock(device.state == FORKED ? refuse_forked_child()
                                            : pn_fail(PN_FAILED, "Ponte has not been started"));
}

// The child has none of the target's threads, and another thread may have held the lock.
static void mark_forked(void) {
    pthread_mutex_init(&device.lock, NULL);
    device.state = FORKED;
}

static pn_status open_device(int threads) {
    pn_settings *settings = &device.settings;
    pn_target *target;
    PN_TRY(pn_settings_read(settings, threads));
    const char *dump_folder = settings->dump_folder[0] ? settings->dump_folder : NULL;
    if (dump_folder) PN_TRY(pn_dump_prepare(dump_folder));
    PN_TRY(pn_host_open(&(pn_target_options){settings->threads, settings->memory_bytes}, &target));
    if (pthread_atfork(NULL, NULL, mark_forked) != 0) return pn_out_of_memory();
    pn_stream_open(&device.stream, target, dump_folder);
    device.state = STARTED;
    return PN_OK;
}

pn_status pn_start(int threads, pn_device_info *info) {
    pthread_mutex_lock(&device.lock);
    pn_status status = device.state == UNSTARTED ? open_device(threads)
                       : device.state == FORKED  ? refuse_forked_child()
                                                 : PN_OK;
    if (status == PN_OK)
        *info = (pn_device_info){.target = device.stream.target->name,
                                 .description = device.stream.target->description,
                                 .dump_folder = device.stream.dump_folder,
                                 .memory_bytes = device.stream.target->memory_bytes,
                                 .eager_mode = device.settings.eager_mode,
                                 .fallback = device.settings.fallback};
    return pn_unlock(status);
}

pn_eager_mode pn_set_eager_mode(pn_eager_mode mode) {
    pn_eager_mode previous = thread_mode;
    thread_mode = mode;
    return previous;
}

static pn_status unlock_and_wait(pn_stream *stream) {
    PN_TRY(pn_unlock(pn_stream_flush(stream)));
    return stream->target->synchronize(stream->target);
}

pn_status pn_unlock_after_operator(void) {
    switch (thread_mode == PN_DEFAULT_MODE ? device.settings.eager_mode : thread_mode) {
    case PN_STRICT: return pn_unlock(pn_stream_flush(&device.stream));
    case PN_DEBUG: return unlock_and_wait(&device.stream);
    default: return pn_unlock(pn_stream_bound(&device.stream));
    }
}

pn_status pn_synchronize(void) {
    pn_stream *stream;
    PN_TRY(pn_lock(&stream));
    return unlock_and_wait(stream);
}

pn_status pn_allocate(int64_t bytes, void **address) {
    pn_stream *stream;
    PN_TRY(pn_lock(&stream));
    return pn_unlock(pn_storage_create(&stream->storages, &stream->builder, bytes, address));
}

void pn_free(void *address) {
    pn_stream *stream;
    if (!address || pn_lock(&stream) != PN_OK) return;
    pn_storage_destroy(&stream->storages, &stream->builder, address);
    pn_unlock(PN_OK);
}

pn_status pn_copy_bytes(void *to, const void *from, int64_t bytes) {
    pn_stream *stream;
    PN_TRY(pn_lock(&stream));
    pn_tensor range = {from, 0, PN_U8, 1, &bytes, (int64_t[]){1}};
    pn_value *value = pn_storage_load(&stream->storages, &stream->builder, &range);
    range.address = to;
    pn_storage_store(&stream->storages, &stream->builder, &range, value);
    pn_status status = pn_storages_commit(&stream->storages, &stream->builder);
    return status == PN_OK ? pn_unlock_after_operator() : pn_unlock(status);
}

pn_status pn_upload(const pn_tensor *to, const void *from) {
    pn_stream *stream;
    PN_TRY(pn_lock(&stream));
    pn_status status = pn_stream_upload(stream, to, from);
    return status == PN_OK ? pn_unlock_after_operator() : pn_unlock(status);
}

pn_status pn_unlock_and_read(pn_value *value, void *to) {
    pn_stream *stream = &device.stream;
    pn_status status = value->primitive == PN_INPUT ? PN_OK : pn_stream_flush(stream);
    if (status == PN_OK) {
        pn_buffer *buffer = value->buffer;
        stream->statistics.host_reads++;
        pthread_mutex_unlock(&device.lock);
        status = stream->target->download(stream->target, buffer, to);
        pthread_mutex_lock(&device.lock);
    }
    pn_value_release(&stream->builder, value);
    return pn_unlock(status);
}

pn_status pn_download(const pn_tensor *from, void *to) {
    pn_stream *stream;
    pn_value *value;
    PN_TRY(pn_lock(&stream));
    pn_status status = pn_stream_hold(stream, from, &value);
    return value ? pn_unlock_and_read(value, to) : pn_unlock(status);
}

void pn_read_statistics(pn_statistics *statistics) {
    pthread_mutex_lock(&device.lock);
    *statistics = device.stream.statistics;
    pthread_mutex_unlock(&device.lock);
}

void pn_reset_statistics(void) {
    pthread_mutex_lock(&device.lock);
    device.stream.statistics = (pn_statistics){0};
    pthread_mutex_unlock(&device.lock);
}
