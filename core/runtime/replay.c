#include "runtime/replay.h"

#include <stdlib.h>

#include "base/status.h"
#include "base/strides.h"
#include "ir/box.h"
#include "ir/build.h"

typedef struct bound_place {
    int64_t slot;     // or PN_NO_SLOT, if it has no storage, or has let go of it
    int64_t shift;    // of its inputs from where they lay in the capture, in bytes
    pn_value *before; // its earlier contents, held; or NULL if nothing needs them
} bound_place;

// One allocation, with its arrays behind it.
struct pn_replay {
    pn_recording *recording;
    bound_place *places;
    pn_value **results; // held; one for each output of the graph
};

const pn_recording *pn_replay_recording(const pn_replay *replay) { return replay->recording; }

static pn_replay *allocate(pn_recording *r) {
    size_t places = (size_t)r->place_count, results = (size_t)r->graph->output_count;
    pn_replay *replay =
        malloc(sizeof *replay + places * sizeof(bound_place) + results * sizeof(pn_value *));
    if (!replay) return NULL;
    bound_place *bound = (bound_place *)(replay + 1);
    *replay = (pn_replay){r, bound, (pn_value **)(bound + places)};
    for (size_t i = 0; i < places; i++)
        bound[i] = (bound_place){PN_NO_SLOT};
    for (size_t i = 0; i < results; i++)
        replay->results[i] = NULL;
    return replay;
}

static void bind(pn_replay *replay, int place, int64_t slot) {
    replay->places[place].slot = slot;
    pn_storage_retain(&replay->recording->stream->storages, slot);
}

static void destroy(pn_replay *replay) {
    pn_stream *stream = replay->recording->stream;
    for (int i = 0; i < replay->recording->place_count; i++) {
        pn_value_release(stream->builder, replay->places[i].before);
        if (replay->places[i].slot != PN_NO_SLOT)
            pn_storage_release(&stream->storages, replay->places[i].slot);
    }
    for (int i = 0; i < replay->recording->graph->output_count; i++)
        pn_value_release(stream->builder, replay->results[i]);
    free(replay);
}

// Binding

pn_status pn_replay_in_place(pn_recording *recording, pn_replay **replay) {
    if (!(*replay = allocate(recording))) return pn_out_of_memory();
    for (int i = 0; i < recording->place_count; i++)
        bind(*replay, i, recording->places[i].slot);
    return PN_OK;
}

static bool bind_input(pn_replay *replay, int input, pn_location location) {
    const pn_recording *r = replay->recording;
    const pn_storages *table = &r->stream->storages;
    int number = r->inputs[input].place;
    int64_t start, slot = pn_storage_find(table, location.address, &start);
    if (number == PN_NONE || slot == PN_NO_SLOT) return number == PN_NONE && slot == PN_NO_SLOT;
    const pn_place *place = &r->places[number];
    bound_place *bound = &replay->places[number];
    int64_t shift = start + location.offset_bytes - r->inputs[input].position;
    if (place->input != input) return bound->slot == slot && bound->shift == shift;
    bind(replay, number, slot);
    bound->shift = shift;
    const pn_storage *storage = pn_storage_in(table, slot);
    if (storage->bytes != place->bytes || (place->is_pinned && shift != 0)) return false;
    if (place->parameter == PN_NONE) return true;
    pn_dtype dtype = r->graph->nodes[place->parameter]->dtype;
    return shift % pn_dtype_size(dtype) == 0 && (!storage->value || storage->value->dtype == dtype);
}

// Places that are only read may share a storage. A write to one would not be seen in the other.
static bool writes_to_an_alias(const pn_replay *replay) {
    const pn_recording *r = replay->recording;
    for (int i = 0; i < r->place_count; i++) {
        int64_t slot = replay->places[i].slot;
        if (slot == PN_NO_SLOT || !pn_place_is_written(&r->places[i]) ||
            pn_storage_in(&r->stream->storages, slot)->references <= 2) // PyTorch's, and this one
            continue;
        for (int j = 0; j < r->place_count; j++)
            if (j != i && replay->places[j].slot == slot) return true;
    }
    return false;
}

static int64_t offset_of(const pn_replay *replay, pn_patched_node view) {
    const pn_value *node = replay->recording->graph->nodes[view.node];
    return replay->recording->arguments[view.node] +
           replay->places[view.owner].shift / pn_dtype_size(node->dtype);
}

static bool can_move(const pn_replay *replay, pn_patched_node view) {
    if (replay->places[view.owner].shift == 0) return true;
    const pn_value *x = replay->recording->graph->nodes[view.node];
    int64_t offset = offset_of(replay, view), base_count = x->operands[0]->count;
    return offset >= 0 && offset <= base_count - pn_extent(x->rank, x->sizes, x->attributes) &&
           (x->variant == PN_ACCESS_WRAPS ||
            pn_access_at(base_count, offset, x->rank, x->sizes, x->attributes) == PN_ACCESS_PLAIN);
}

pn_status pn_replay_on_inputs(pn_recording *r, const pn_location *inputs, pn_replay **replay) {
    pn_replay *made = allocate(r);
    if (!made) return pn_out_of_memory();
    bool fits = true;
    for (int i = 0; i < r->input_count && fits; i++)
        fits = bind_input(made, i, inputs[i]);
    for (int i = 0; i < r->view_count && fits; i++)
        fits = can_move(made, r->views[i]);
    if (fits && !writes_to_an_alias(made)) {
        *replay = made;
        return PN_OK;
    }
    destroy(made);
    return pn_fail(PN_REFUSED, "an input differs from the recording's");
}

// Running

// A storage's value has whatever shape was last written to it, or none. If the graph was compiled
// for another, a copy is recorded, which the storage keeps so that it is made only once.
static pn_value *contents_for(pn_stream *stream, int64_t slot, const pn_value *parameter) {
    const pn_storage *storage = pn_storage_in(&stream->storages, slot);
    pn_value *value = storage->value;
    if (value && value->dtype == parameter->dtype && pn_same_shape(value, parameter)) return value;
    pn_value *copy = pn_contents_like(stream->builder, value, storage->bytes, parameter);
    if (value && value->dtype == parameter->dtype)
        pn_recorder_assign(&stream->recorder, slot, copy);
    return copy;
}

// Holds the earlier contents, and sees that each has a buffer.
static pn_status compute_inputs(pn_replay *replay) {
    const pn_recording *r = replay->recording;
    pn_stream *stream = r->stream;
    pn_builder *b = stream->builder;
    pn_rewriter *rewriter = b->settings.rewriter;
    b->settings.rewriter = NULL;
    for (int i = 0; i < r->place_count && b->status == PN_OK; i++) {
        const pn_place *place = &r->places[i];
        if (place->parameter == PN_NONE && !place->is_copied) continue;
        int64_t slot = replay->places[i].slot;
        pn_value *value = place->parameter == PN_NONE
                              ? pn_storage_in(&stream->storages, slot)->value
                              : contents_for(stream, slot, r->graph->nodes[place->parameter]);
        if (value && b->status == PN_OK) replay->places[i].before = pn_value_hold(value);
    }
    b->settings.rewriter = rewriter;
    PN_TRY(pn_recorder_commit(&stream->recorder));
    // A flush waits only for the promises that something uses.
    for (int i = 0; i < r->graph->input_count; i++)
        pn_live(replay->places[r->input_places[i]].before)->users++;
    pn_status status = pn_stream_flush(stream);
    for (int i = 0; i < r->graph->input_count; i++)
        pn_live(replay->places[r->input_places[i]].before)->users--;
    return status;
}

static pn_status strip_inputs(const pn_replay *replay) {
    const pn_recording *r = replay->recording;
    for (int i = 0; i < r->graph->input_count; i++)
        PN_TRY(pn_strip_input(r->stream->target, replay->places[r->input_places[i]].before));
    return PN_OK;
}

// An input that only this replay keeps alive is then free to be donated.
static void release_unwritten_storages(pn_replay *replay) {
    const pn_recording *r = replay->recording;
    for (int i = 0; i < r->place_count; i++) {
        bound_place *bound = &replay->places[i];
        if (bound->slot == PN_NO_SLOT || pn_place_is_written(&r->places[i])) continue;
        pn_storage_release(&r->stream->storages, bound->slot);
        bound->slot = PN_NO_SLOT;
    }
}

static bool can_donate(const pn_replay *replay, int number) {
    const bound_place *bound = &replay->places[number];
    const pn_live_value *live = pn_live(bound->before);
    const pn_storages *table = &replay->recording->stream->storages;
    bool is_replaced =
        bound->slot != PN_NO_SLOT && pn_storage_in(table, bound->slot)->value == bound->before;
    return !replay->recording->places[number].is_copied && live->users == 0 &&
           live->holders == 1 + is_replaced;
}

// Donation is compiled in, so another pattern of it is another graph, with a schedule of its own.
static pn_status choose_donations(pn_replay *replay) {
    pn_recording *r = replay->recording;
    pn_graph *changed = NULL;
    for (int i = 0; i < r->graph->input_count; i++) {
        int node = r->places[r->input_places[i]].parameter;
        bool is_donated = can_donate(replay, r->input_places[i]);
        if (is_donated == r->graph->nodes[node]->is_donated) continue;
        if (!changed && !(changed = pn_graph_copy(r->graph))) return pn_out_of_memory();
        changed->nodes[node]->is_donated = is_donated;
    }
    if (!changed) return PN_OK;
    pn_graph_release(r->graph);
    r->graph = changed;
    r->hash = pn_graph_hash(changed);
    return PN_OK;
}

static void describe_run(const pn_replay *replay, pn_launcher *launcher) {
    const pn_recording *r = replay->recording;
    const pn_builder *b = r->stream->builder;
    pn_run_data *data = &launcher->graph;
    for (int i = 0; i < r->graph->node_count; i++) {
        data->arguments.items[i] = r->arguments[i];
        data->threads.items[i] = b->thread;
    }
    for (int i = 0; pn_launcher_is_profiling(launcher) && i < r->graph->node_count; i++)
        data->origins.items[i] = (pn_origin){r->graph->nodes[i]->origin, b->correlation};
    for (int i = 0; i < r->view_count; i++)
        data->arguments.items[r->views[i].node] = offset_of(replay, r->views[i]);
    for (int i = 0; i < r->random_count; i++) {
        pn_value *const *state = r->graph->nodes[r->randoms[i].node]->operands;
        const pn_generator *generator = r->draws[r->randoms[i].owner].generator;
        data->arguments.items[state[0]->index] = (int64_t)generator->seed;
        data->arguments.items[state[1]->index] =
            (int64_t)(generator->counter + (uint64_t)r->arguments[state[1]->index]);
    }
    for (int i = 0; i < r->graph->input_count; i++)
        data->buffers.items[i] = pn_live(replay->places[r->input_places[i]].before)->buffer;
}

// Donation is part of what the ranks must agree on.
static pn_status ask_to_join(pn_replay *replay, bool *joins) {
    pn_recording *r = replay->recording;
    PN_TRY(choose_donations(replay));
    PN_TRY(pn_joined_graph_update(&r->joined, r->graph));
    return pn_propose_joining(r->stream, &r->joined, joins);
}

// The results are made first, so that nothing can fail once the run has started.
static pn_status run_graph(pn_replay *replay) {
    pn_recording *r = replay->recording;
    pn_stream *stream = r->stream;
    const pn_schedule *schedule;
    bool joins = false;
    if (r->graph->has_collectives) PN_TRY(ask_to_join(replay, &joins));
    PN_TRY(strip_inputs(replay));
    PN_TRY(choose_donations(replay));
    if (joins) PN_TRY(pn_joined_graph_update(&r->joined, r->graph));
    pn_graph *graph = joins ? r->joined.graph : r->graph;
    for (int i = 0; i < graph->output_count; i++) {
        const pn_value *x = graph->nodes[r->output_nodes[i]];
        PN_TRY(pn_input_create(stream->builder, NULL, x->dtype, x->rank, x->sizes,
                               &replay->results[i]));
    }
    PN_TRY(pn_builder_finish(stream->builder));
    PN_TRY(pn_schedule_for(&stream->cache, graph, joins ? r->joined.hash : r->hash, &schedule));
    PN_TRY(pn_launcher_prepare(&stream->launcher, schedule));
    describe_run(replay, &stream->launcher);
    PN_TRY(pn_launcher_run(&stream->launcher, schedule));
    pn_buffer **outputs = stream->launcher.graph.buffers.items + graph->input_count;
    for (int i = 0; i < graph->output_count; i++)
        pn_live(replay->results[i])->buffer = outputs[i];
    for (int i = 0; i < graph->input_count; i++)
        if (graph->nodes[r->places[r->input_places[i]].parameter]->is_donated)
            pn_live(replay->places[r->input_places[i]].before)->buffer = NULL;
    return PN_OK;
}

static void store_results(const pn_replay *replay) {
    const pn_recording *r = replay->recording;
    for (int i = 0; i < r->place_count; i++) {
        const pn_place *place = &r->places[i];
        if (replay->places[i].slot == PN_NO_SLOT || !pn_place_is_written(place)) continue;
        pn_storage *storage = pn_storage_in(&r->stream->storages, replay->places[i].slot);
        pn_value *value = place->output != PN_NONE ? replay->results[place->output]
                                                   : replay->places[place->copies].before;
        pn_value *replaced = storage->value;
        storage->value = value ? pn_value_hold(value) : NULL;
        pn_value_release(r->stream->builder, replaced);
    }
}

static pn_status create_outputs(pn_replay *replay, void **outputs, int *made) {
    const pn_recording *r = replay->recording;
    pn_storages *table = &r->stream->storages;
    for (; outputs && *made < r->output_count; ++*made) {
        PN_TRY(pn_storage_create(table, r->outputs[*made].bytes, &outputs[*made]));
        if (r->outputs[*made].place != PN_NONE)
            bind(replay, r->outputs[*made].place,
                 pn_storage_find(table, outputs[*made], &(int64_t){0}));
    }
    return PN_OK;
}

static pn_status launch(pn_replay *replay, void **outputs, int *made) {
    const pn_recording *r = replay->recording;
    PN_TRY(compute_inputs(replay));
    release_unwritten_storages(replay);
    PN_TRY(create_outputs(replay, outputs, made));
    if (r->graph->node_count > 0) PN_TRY(run_graph(replay));
    store_results(replay);
    for (int i = 0; i < r->generator_count; i++)
        r->draws[i].generator->counter += r->draws[i].count;
    r->stream->operators += r->operators;
    r->stream->builder->matmul_flops += r->matmul_flops;
    return pn_stream_flush(r->stream); // nothing is pending, but the stream's counts must catch up
}

pn_status pn_replay_launch(pn_replay *replay, void **outputs) {
    pn_storages *table = &replay->recording->stream->storages;
    int made = 0;
    pn_status status = launch(replay, outputs, &made);
    destroy(replay);
    while (status != PN_OK && made > 0)
        pn_storage_destroy(table, outputs[--made]);
    return status;
}
