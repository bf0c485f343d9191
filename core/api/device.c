// The public device functions: the runtime, under one lock. No thread waits for a result while it
// holds the lock, so one thread's read does not stop another from recording.
#include "ponte/device.h"

#include <pthread.h>

#include "api/lock.h"
#include "base/integer.h"
#include "base/status.h"
#include "runtime/dump.h"
#include "runtime/settings.h"

static struct {
    pthread_mutex_t lock;
    enum { UNSTARTED, STARTED, FORKED } state;
    pn_settings settings;
    pn_stream stream;
    int64_t compilations_at_reset;
    atomic_bool has_warning; // so that asking needs no lock
} device = {.lock = PTHREAD_MUTEX_INITIALIZER};

static _Thread_local pn_eager_mode thread_mode = PN_DEFAULT_MODE;

pn_status pn_unlock(pn_status status) {
    if (device.stream.warning.length > 0) device.has_warning = true;
    pthread_mutex_unlock(&device.lock);
    return status;
}

static pn_status refuse_forked_child(void) {
    return pn_fail(PN_FAILED, "Ponte cannot be used in a process that was forked after its first "
                              "use; use the 'spawn' start method");
}

pn_status pn_lock(int index, pn_stream **stream) {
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

static pn_status open_device(const pn_surroundings *surroundings) {
    pn_settings *settings = &device.settings;
    pn_target *target;
    PN_TRY(pn_settings_read(settings, surroundings->threads));
    const char *dump_folder = settings->dump_folder[0] ? settings->dump_folder : NULL;
    if (dump_folder) PN_TRY(pn_dump_prepare(dump_folder));
    pn_target_options options = {.threads = settings->threads,
                                 .machine_bytes = settings->machine_bytes,
                                 .limit_bytes = settings->limit_bytes,
                                 .narrowable_dtypes = settings->narrowable_dtypes,
                                 .package_folders = surroundings->package_folders,
                                 .cache_folder =
                                     settings->cache_folder[0] ? settings->cache_folder : NULL,
                                 .notify = surroundings->notify};
    PN_TRY(pn_target_open(settings->target, &options, &target));
    if (pthread_atfork(NULL, NULL, mark_forked) != 0) return pn_out_of_memory();
    pn_stream_open(&device.stream, target, dump_folder);
    device.stream.builder.precision = surroundings->precision;
    device.state = STARTED;
    return PN_OK;
}

pn_status pn_start(const pn_surroundings *surroundings, pn_device_info *info) {
    pthread_mutex_lock(&device.lock);
    pn_status status = device.state == UNSTARTED ? open_device(surroundings)
                       : device.state == FORKED  ? refuse_forked_child()
                                                 : PN_OK;
    if (status == PN_OK)
        *info = (pn_device_info){.target = device.stream.target->name,
                                 .description = device.stream.target->description,
                                 .missing_dtypes = device.stream.target->missing_dtypes,
                                 .memory_bytes = device.stream.target->memory_bytes,
                                 .eager_mode = device.settings.eager_mode,
                                 .fallback = device.settings.fallback};
    return pn_unlock(status);
}

void pn_prepare_for_exit(void) {
    pn_stream *stream;
    if (pn_lock(0, &stream) != PN_OK) return;
    pn_unlock(PN_OK);
    if (stream->target->drain) stream->target->drain(stream->target);
}

char *pn_take_warning(void) {
    pn_stream *stream;
    if (!device.has_warning || pn_lock(0, &stream) != PN_OK) return NULL;
    char *warning = stream->warning.data;
    stream->warning = (pn_text){0};
    device.has_warning = false;
    pn_unlock(PN_OK);
    return warning;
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

pn_status pn_unlock_after_operator(const char *name) {
    pn_eager_mode mode = thread_mode == PN_DEFAULT_MODE ? device.settings.eager_mode : thread_mode;
    pn_stream *stream = &device.stream;
    if (stream->is_exporting) return pn_unlock(PN_OK);
    if (mode == PN_DEBUG) return unlock_and_wait(stream);
    pn_status status = mode == PN_STRICT ? pn_stream_flush(stream) : pn_stream_bound(stream, name);
    bool has_flushed = stream->pending_operators == 0;
    PN_TRY(pn_unlock(status));
    if (has_flushed) stream->target->keep_pace(stream->target);
    return PN_OK;
}

pn_status pn_synchronize(void) {
    pn_stream *stream;
    PN_TRY(pn_lock(0, &stream));
    return unlock_and_wait(stream);
}

pn_status pn_allocate(int64_t bytes, void **address) {
    pn_stream *stream;
    PN_TRY(pn_lock(0, &stream));
    return pn_unlock(pn_storage_create(&stream->storages, &stream->builder, bytes, address));
}

void pn_free(void *address) {
    pn_stream *stream;
    if (!address || pn_lock(0, &stream) != PN_OK) return;
    pn_storage_destroy(&stream->storages, &stream->builder, address);
    pn_unlock(PN_OK);
}

pn_status pn_copy_bytes(void *to, const void *from, int64_t bytes) {
    pn_stream *stream;
    PN_TRY(pn_lock(0, &stream));
    pn_tensor range = {from, 0, PN_U8, 1, &bytes, (int64_t[]){1}};
    pn_value *value = pn_storage_load(&stream->storages, &stream->builder, &range);
    range.address = to;
    pn_storage_store(&stream->storages, &stream->builder, &range, value);
    pn_status status = pn_storages_commit(&stream->storages, &stream->builder);
    return status == PN_OK ? pn_unlock_after_operator("copy") : pn_unlock(status);
}

pn_status pn_unlock_and_read(pn_value *value, void *to) {
    pn_stream *stream = &device.stream;
    // An export refuses the flush, so that no value that was read gets fixed in its module.
    bool is_ready = value->primitive == PN_INPUT && !stream->is_exporting;
    pn_status status = is_ready ? PN_OK : pn_stream_flush(stream);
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

static int64_t compilations(void) {
    return device.stream.target ? device.stream.target->compilations : 0;
}

void pn_read_statistics(pn_statistics *statistics) {
    pthread_mutex_lock(&device.lock);
    *statistics = device.stream.statistics;
    statistics->compilations = compilations() - device.compilations_at_reset;
    statistics->cache_hits = pn_greatest(statistics->flushes - statistics->compilations, 0);
    pthread_mutex_unlock(&device.lock);
}

void pn_reset_statistics(void) {
    pthread_mutex_lock(&device.lock);
    device.stream.statistics = (pn_statistics){0};
    device.compilations_at_reset = compilations();
    pthread_mutex_unlock(&device.lock);
}

pn_status pn_measure_memory(pn_memory_usage *usage, bool resets_peak) {
    pn_stream *stream;
    PN_TRY(pn_lock(0, &stream));
    stream->target->measure_memory(stream->target, usage, resets_peak);
    return pn_unlock(PN_OK);
}
