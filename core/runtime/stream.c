// Deferral. A cut takes everything that is pending, or everything of one thread's, so a loop that
// does the same things cuts the same graphs, and finds their schedules in the cache.
#include "runtime/stream.h"

#include <stdlib.h>

#include "base/status.h"

// Pending work keeps its inputs alive, and of those only uploads are new memory.
enum { UPLOAD_BOUND_BYTES = 32 << 20 };

static void release_buffer(void *context, pn_buffer *buffer) {
    pn_target *target = context;
    target->release_buffer(target, buffer);
}

void pn_stream_open(pn_stream *stream, pn_target *target) {
    pn_builder_settings settings = {.release_buffer = release_buffer,
                                    .context = target,
                                    .missing_dtypes = target->limits.missing_dtypes,
                                    .cannot_sort = target->limits.cannot_sort,
                                    .kernels = target->kernels,
                                    .largest_bytes = target->memory_bytes};
    *stream = (pn_stream){.target = target,
                          .storages.builder = &stream->recorder.builder,
                          .recorder = {.builder.settings = settings, .storages = &stream->storages},
                          .builder = &stream->recorder.builder,
                          .cache.programs.target = target,
                          .padder.target = target,
                          .launcher.programs = &stream->cache.programs};
}

void pn_stream_close(pn_stream *stream) {
    pn_builder_discharge_all(stream->builder);
    pn_recorder_close(&stream->recorder);
    pn_schedule_cache_clear(&stream->cache);
    pn_padder_close(&stream->padder);
    pn_launcher_close(&stream->launcher);
    free((void *)stream->listing.nodes.items);
    pn_stretches_free(stream->stretches);
    free(stream->promises.items);
    free(stream->storages.slots.items);
}

// With an `entry`, the run is of its padded graph.
static void describe_run(pn_launcher *launcher, const pn_graph *graph, const pn_pad_entry *entry) {
    pn_run_data *data = &launcher->graph;
    bool has_origins = pn_launcher_is_profiling(launcher);
    const pn_graph *running = entry ? entry->padded.graph : graph;
    for (int i = 0, input = 0; i < running->node_count; i++) {
        pn_patch patch = entry ? entry->patches[i] : (pn_patch){i};
        const pn_live_value *live = pn_live(graph->nodes[patch.source]);
        data->arguments.items[i] = patch.keeps_argument ? patch.argument : live->value.argument;
        data->threads.items[i] = live->thread;
        if (has_origins)
            data->origins.items[i] = (pn_origin){live->value.origin, live->correlation};
        if (running->nodes[i]->primitive == PN_INPUT) data->buffers.items[input++] = live->buffer;
    }
}

// A graph that has run with its exact sizes goes on doing so.
static pn_status find_schedule(pn_stream *stream, pn_graph *graph, pn_pad_entry **entry,
                               const pn_schedule **schedule) {
    uint64_t hash = pn_graph_hash(graph);
    *entry = NULL;
    if (stream->target->repad) {
        if (!pn_has_padded_input(stream->target, graph) &&
            (*schedule = pn_schedule_find(&stream->cache, graph, hash)))
            return PN_OK;
        PN_TRY(pn_padder_prepare(&stream->padder, graph, hash, entry));
    }
    if (!*entry) return pn_schedule_for(&stream->cache, graph, hash, schedule);
    return pn_schedule_for(&stream->cache, (*entry)->padded.graph, (*entry)->hash, schedule);
}

// If this fails, the next bucket is compiled when it is needed.
static void compile_ahead(pn_stream *stream, pn_pad_entry *entry) {
    const pn_schedule *schedule;
    stream->target->works_ahead = true;
    (void)pn_schedule_for(&stream->cache, entry->ahead, pn_graph_hash(entry->ahead), &schedule);
    stream->target->works_ahead = false;
    pn_graph_release(entry->ahead);
    entry->ahead = NULL;
}

static pn_status run_listed(pn_stream *stream) {
    pn_graph *graph = &stream->listing.graph;
    const pn_schedule *schedule;
    pn_pad_entry *entry;
    PN_TRY(find_schedule(stream, graph, &entry, &schedule));
    PN_TRY(pn_launcher_prepare(&stream->launcher, schedule));
    describe_run(&stream->launcher, graph, entry);
    PN_TRY(pn_launcher_run(&stream->launcher, schedule));
    pn_buffer **output = stream->launcher.graph.buffers.items + schedule->graph->input_count;
    if (entry) pn_padder_note_run(&stream->padder, entry, output);
    if (entry && entry->ahead) compile_ahead(stream, entry);

    // Settling a value frees only older ones, so the listing holds good for those still to come.
    for (int i = 0; i < graph->node_count; i++) {
        pn_value *value = graph->nodes[i];
        if (value->is_donated) pn_live(value)->buffer = NULL;
        if (value->is_output)
            pn_value_settle(stream->builder, value, *output++);
        else if (pn_must_run(value))
            pn_value_discharge(stream->builder, value);
    }
    return PN_OK;
}

static pn_status keep_promises(pn_stream *stream, bool counts_unused) {
    for (pn_mapping *open; (open = pn_promises_find_open(&stream->promises, counts_unused));) {
        pn_status status = stream->await_mapping(stream, open);
        pn_mapping_release(open);
        PN_TRY(status);
    }
    pn_promises_keep(&stream->promises, stream->builder);
    return PN_OK;
}

static pn_status cut(pn_stream *stream) {
    const pn_builder *b = stream->builder;
    if (stream->promises.count > 0) PN_TRY(keep_promises(stream, false));
    if (b->pending_count > 0) {
        PN_TRY(pn_list_pending(&stream->listing, b, 0, NULL));
        PN_TRY(run_listed(stream));
    }
    for (pn_stretch *stretch = stream->stretches; stretch; stretch = stretch->next)
        stretch->operators = 0;
    pn_events_place(&stream->events, stream->target);
    stream->launched_operators += stream->pending_operators;
    stream->launched_flops = b->matmul_flops;
    stream->launched_checks = b->check_count;
    stream->launched_first_checks = b->first_check_count;
    stream->pending_operators = stream->pending_upload_bytes = 0;
    return PN_OK;
}

static bool has_work_of_others(const pn_builder *b, pn_thread_id thread) {
    const pn_live_value *live = b->first;
    while (live && live->thread == thread)
        live = live->next;
    return live != NULL;
}

// Leaves what other threads have recorded, unless this thread's work or `wanted` uses it.
static pn_status cut_stretch(pn_stream *stream, pn_stretch *stretch, const pn_value *wanted) {
    if (has_work_of_others(stream->builder, stretch->thread)) {
        if (stream->promises.count > 0) PN_TRY(keep_promises(stream, false));
        PN_TRY(pn_list_thread(&stream->listing, stream->builder, stretch->thread, wanted));
        if (stream->listing.graph.node_count > 0) PN_TRY(run_listed(stream));
        stretch->operators = stream->pending_operators = 0;
        if (stream->builder->pending_count > 0) return PN_OK;
    }
    return cut(stream);
}

pn_status pn_stream_flush(pn_stream *stream) {
    for (pn_stretch *stretch = stream->stretches; stretch; stretch = stretch->next)
        pn_repeats_restart(&stretch->repeats);
    PN_TRY(cut(stream));
    stream->launched_operators = 0;
    return PN_OK;
}

static pn_status flush_own_work(pn_stream *stream, const pn_value *wanted) {
    if (!stream->target->cuts.cuts_threads_apart) return pn_stream_flush(stream);
    pn_stretch *stretch = pn_stretch_of(&stream->stretches, stream->builder->thread);
    if (!stretch) return pn_out_of_memory();
    pn_repeats_restart(&stretch->repeats);
    return cut_stretch(stream, stretch, wanted);
}

pn_status pn_stream_compute(pn_stream *stream, pn_value *value) {
    pn_live(value)->users++;
    pn_status status = flush_own_work(stream, value);
    pn_live(value)->users--;
    return status;
}

pn_status pn_stream_settle(pn_stream *stream) {
    PN_TRY(pn_stream_flush(stream));
    return keep_promises(stream, true);
}

pn_status pn_stream_prepare_to_use(pn_stream *stream, const pn_tensor *tensor) {
    if (!stream->target->cuts.cuts_before_promises) return PN_OK;
    const pn_value *value = pn_storage_value(&stream->storages, tensor->address);
    return value && pn_is_promise(value) && pn_live(value)->users == 0 ? cut(stream) : PN_OK;
}

// After a read the target is idle, so the first graphs are short, each twice the one before.
static bool should_start_early(const pn_stream *stream) {
    double flops = stream->builder->matmul_flops, least = stream->target->cuts.early_flops;
    return least > 0 && flops - stream->launched_flops >= least &&
           stream->pending_operators >= stream->launched_operators;
}

// A cut while the user still holds a conversion of int8 would store it. If it is a weight, it is
// let go after the next operator, and the product then reads the bytes themselves.
static bool may_hold_a_converted_weight(pn_stream *stream) {
    const pn_value *last = stream->builder->last ? &stream->builder->last->value : NULL;
    bool follows_one = stream->has_converted_int8;
    stream->has_converted_int8 =
        last && last->primitive == PN_CONVERT && last->operands[0]->dtype == PN_I8;
    return stream->has_converted_int8 || follows_one;
}

// A product's result is stored in any case, so a cut there costs no fusion.
static bool should_cut_all(pn_stream *stream, pn_repeats *repeats, const char *operator_name) {
    const pn_cut_policy *policy = &stream->target->cuts;
    if (may_hold_a_converted_weight(stream)) return false;
    bool is_product = stream->builder->matmul_flops > stream->seen_flops;
    stream->seen_flops = stream->builder->matmul_flops;
    pn_repeats_observe(repeats, operator_name);
    return (is_product && (pn_repeats_cut_here(repeats, policy->shortest_repeat) ||
                           should_start_early(stream))) ||
           stream->pending_operators >= policy->operator_bound;
}

pn_status pn_stream_bound(pn_stream *stream, const char *operator_name) {
    const pn_cut_policy *policy = &stream->target->cuts;
    stream->pending_operators++;
    bool is_full = stream->builder->pending_count >= policy->node_bound ||
                   stream->pending_upload_bytes >= UPLOAD_BOUND_BYTES;
    pn_stretch *stretch = pn_stretch_of(&stream->stretches, stream->builder->thread);
    if (!stretch) return cut(stream);
    if (!policy->cuts_threads_apart)
        return should_cut_all(stream, &stretch->repeats, operator_name) || is_full ? cut(stream)
                                                                                   : PN_OK;
    pn_repeats_observe(&stretch->repeats, operator_name);
    bool repeats = pn_repeats_cut_here(&stretch->repeats, policy->shortest_repeat);
    if (is_full) return cut(stream);
    bool is_long = ++stretch->operators >= policy->operator_bound;
    return repeats || is_long ? cut_stretch(stream, stretch, NULL) : PN_OK;
}

pn_status pn_stream_store_upload(pn_stream *stream, const pn_tensor *to, pn_buffer *buffer) {
    pn_value *input;
    PN_TRY(pn_input_create(stream->builder, buffer, to->dtype, to->rank, to->sizes, &input));
    stream->pending_upload_bytes += pn_bytes_of(input);
    pn_recorder_store(&stream->recorder, to, input);
    pn_status status = pn_recorder_commit(&stream->recorder);
    pn_value_release(stream->builder, input);
    return status;
}
