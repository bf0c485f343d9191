// Starting the devices, and what concerns all of them.
#include "ponte/device.h"

#include <limits.h>
#include <pthread.h>
#include <stdlib.h>

#include "api/lock.h"
#include "api/profile.h"
#include "base/integer.h"
#include "base/status.h"
#include "runtime/waiting.h"

// The lock guards these.
static pn_targets targets; // all of one kind
static int most_threads = INT_MAX;
static int64_t compilations_at_reset;

static pn_status open_targets(const pn_settings *settings, const pn_surroundings *surroundings) {
    pn_target_options options = {.threads = settings->threads,
                                 .machine_bytes = settings->machine_bytes,
                                 .limit_bytes = settings->limit_bytes,
                                 .device_count = settings->device_count,
                                 .narrowable_dtypes = settings->narrowable_dtypes,
                                 .package_folders = surroundings->package_folders,
                                 .cache_folder =
                                     settings->cache_folder[0] ? settings->cache_folder : NULL,
                                 .notify = surroundings->notify,
                                 .never_pads = settings->never_pads,
                                 .find_lapack = surroundings->find_lapack,
                                 .job = settings->job,
                                 .collectives = settings->collectives,
                                 .store = surroundings->store};
    pn_targets opened = {0};
    PN_TRY(pn_targets_open(settings->target, &options, &opened));
    targets = opened;
    return PN_OK;
}

static void open_stream(pn_devices *devices, int device, const pn_surroundings *surroundings) {
    pn_stream *stream = &devices->streams[device];
    pn_stream_open(stream, targets.each[device]);
    pn_storages_number(&stream->storages, device, targets.count);
    stream->await_mapping = pn_await_mapping_unlocked;
    stream->await_launch = pn_await_launch_unlocked;
    stream->launcher.device = device;
    stream->launcher.profile = &devices->profile;
    if (devices->settings.dump_folder[0])
        stream->cache.programs.dump.folder = devices->settings.dump_folder;
    pn_builder_settings *settings = &stream->builder->settings;
    stream->cache.warning = settings->warning = &devices->warning;
    settings->precision = surroundings->precision;
    settings->is_in_derivative = surroundings->is_in_derivative;
    if (stream->target->has_deterministic_mode)
        settings->is_deterministic = surroundings->is_deterministic;
}

static pn_status open_devices(pn_devices *devices, const pn_surroundings *surroundings) {
    pn_settings *settings = &devices->settings;
    PN_TRY(pn_settings_read(settings, (int)pn_least(surroundings->threads, most_threads)));
    if (settings->dump_folder[0]) PN_TRY(pn_dump_prepare(settings->dump_folder));
    // A target cannot be closed, so one that a failed start opened is used by the next.
    if (targets.count == 0) PN_TRY(open_targets(settings, surroundings));
    devices->streams = calloc((size_t)targets.count, sizeof *devices->streams);
    if (!devices->streams) return pn_out_of_memory();
    if (pthread_atfork(NULL, NULL, pn_mark_forked) != 0) {
        free(devices->streams);
        return pn_out_of_memory();
    }
    for (int i = 0; i < targets.count; i++)
        open_stream(devices, i, surroundings);
    pn_waiting_configure(surroundings);
    devices->count = targets.count;
    devices->state = PN_STARTED;
    return PN_OK;
}

pn_status pn_start(const pn_surroundings *surroundings, pn_device_info *info) {
    pn_devices *devices = pn_lock_devices();
    if (devices->state == PN_FORKED) return pn_unlock(pn_refuse_forked_child());
    pn_status status = devices->state == PN_STARTED ? PN_OK : open_devices(devices, surroundings);
    if (status != PN_OK) return pn_unlock(status);
    const pn_target *target = targets.each[0];
    *info = (pn_device_info){.target = target->name,
                             .description = target->description,
                             .changed_variable = target->changed_variable,
                             .device_count = devices->count,
                             .missing_dtypes = target->limits.missing_dtypes,
                             .calls_before_capture = target->calls_before_capture,
                             .overlaps_transfers = target->queue_download != NULL,
                             .pads = target->repad != NULL,
                             .stages_mappings = target->map == NULL,
                             .has_joined_ranks = target->has_joined_ranks,
                             .why_alone = target->why_alone,
                             .memory_bytes = target->memory_bytes,
                             .eager_mode = devices->settings.eager_mode,
                             .fallback = devices->settings.fallback,
                             .emulated = devices->settings.emulated};
    pn_unlock(PN_OK);
    pn_trace_if_profiling();
    return PN_OK;
}

pn_status pn_limit_threads(int most) {
    pn_devices *devices = pn_lock_devices();
    most_threads = (int)pn_greatest(most, 1);
    pn_target *target = devices->state == PN_STARTED ? targets.each[0] : NULL;
    int threads = (int)pn_least(devices->settings.threads, most_threads);
    pn_status status = target ? pn_settings_threads(&threads) : PN_OK;
    if (!target || status != PN_OK || !target->set_threads || threads == devices->settings.threads)
        return pn_unlock(status);
    devices->settings.threads = threads;
    pn_unlock(PN_OK);
    pn_target_drain(target); // or `set_threads` would wait for it with the lock held
    pn_lock_devices();
    return pn_unlock(target->set_threads(target, devices->settings.threads));
}

// Only the settings that choose the devices, so that a wrong one of the others does not matter yet.
static pn_status read_choice_of_targets(const char *const *package_folders, char *target,
                                        pn_target_options *options) {
    *options = (pn_target_options){.package_folders = package_folders, .job = pn_settings_job()};
    PN_TRY(pn_settings_target(target));
    PN_TRY(pn_read_collective_policy(&options->collectives));
    return pn_settings_device_count(&options->device_count);
}

pn_status pn_predict_device_count(const char *const *package_folders, int *count) {
    char target[PN_PATH_BYTES];
    pn_target_options options;
    PN_TRY(read_choice_of_targets(package_folders, target, &options));
    *count = pn_targets_predict_count(target, &options);
    return PN_OK;
}

pn_status pn_predict_joining(const char *const *package_folders, bool *joins) {
    char target[PN_PATH_BYTES];
    pn_target_options options;
    PN_TRY(read_choice_of_targets(package_folders, target, &options));
    *joins = pn_targets_predict_joining(target, &options);
    return PN_OK;
}

pn_status pn_expect_changing_size(int device, int64_t size, int64_t greatest) {
    pn_stream *stream;
    PN_TRY(pn_lock(device, &stream));
    stream->padder.expected = (pn_expectation){size, greatest};
    return pn_unlock(PN_OK);
}

pn_status pn_pad_at_random(int device, uint64_t seed) {
    pn_stream *stream;
    PN_TRY(pn_lock(device, &stream));
    stream->padder.fuzzing_seed = seed;
    return pn_unlock(PN_OK);
}

static int64_t compilations(void) {
    int64_t total = 0;
    for (int i = 0; i < targets.count; i++)
        if (i == 0 || targets.each[i] != targets.each[0]) total += targets.each[i]->compilations;
    return total;
}

void pn_read_statistics(pn_statistics *statistics) {
    const pn_devices *devices = pn_lock_devices();
    *statistics = (pn_statistics){.compilations = compilations() - compilations_at_reset};
    double true_elements = 0, wasted = 0;
    for (int i = 0; i < devices->count; i++) {
        const pn_stream *stream = &devices->streams[i];
        statistics->ops += stream->operators;
        statistics->kernels += stream->launcher.kernels;
        statistics->flushes += stream->launcher.runs;
        statistics->host_reads += stream->host_reads;
        statistics->ruleless_nodes += stream->padder.ruleless_nodes;
        statistics->programs_ahead += stream->target->programs_ahead;
        true_elements += stream->padder.true_elements;
        wasted += stream->padder.wasted_elements;
    }
    if (wasted > 0) statistics->padding_waste = wasted / (wasted + true_elements);
    statistics->cache_hits = pn_greatest(statistics->flushes - statistics->compilations, 0);
    pn_unlock(PN_OK);
}

void pn_reset_statistics(void) {
    const pn_devices *devices = pn_lock_devices();
    for (int i = 0; i < devices->count; i++) {
        pn_stream *stream = &devices->streams[i];
        stream->operators = stream->host_reads = stream->target->programs_ahead = 0;
        stream->launcher.kernels = stream->launcher.runs = stream->padder.ruleless_nodes = 0;
        stream->padder.true_elements = stream->padder.wasted_elements = 0;
    }
    compilations_at_reset = compilations();
    pn_unlock(PN_OK);
}
