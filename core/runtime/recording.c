// From a capture to a recording. Its places are the capture's bindings, less those that were
// forgotten.
#include "runtime/recording.h"

#include <stdlib.h>

#include "base/status.h"
#include "base/strides.h"
#include "ir/build.h"

static bool is_written(const pn_binding *binding) {
    return binding->value && binding->value != binding->parameter;
}

// What one replay writes, the next reads, and a target wants that in the shape that it compiled
// for.
static pn_status conform_results(pn_recorder *r) {
    for (const pn_binding *x = r->bindings.items; x < r->bindings.items + r->bindings.count; x++) {
        if (!is_written(x) || !x->parameter || x->value->dtype != x->parameter->dtype) continue;
        if (pn_same_shape(x->value, x->parameter)) continue;
        int64_t bytes = pn_storage_in(r->storages, x->slot)->bytes;
        pn_recorder_assign(r, x->slot,
                           pn_contents_like(&r->builder, x->value, bytes, x->parameter));
    }
    return pn_recorder_commit(r);
}

// Each parameter is told its place, through its argument.
static pn_status make_graph(pn_recording *recording, pn_recorder *r) {
    pn_value_release(&r->builder, r->guard);
    r->guard = NULL;
    PN_TRY(conform_results(r));
    for (const pn_binding *x = r->bindings.items; x < r->bindings.items + r->bindings.count; x++) {
        if (x->slot == PN_NO_SLOT) continue;
        if (x->parameter) {
            x->parameter->argument = recording->place_count;
            x->parameter->index = PN_NONE;
        }
        recording->place_count++;
    }
    PN_TRY(pn_builder_make_graph(&r->builder, 0, NULL, &recording->graph));
    recording->hash = pn_graph_hash(recording->graph);
    return PN_OK;
}

static pn_status allocate_arrays(pn_recording *r) {
    const pn_graph *graph = r->graph;
    int views = 0, randoms = 0;
    for (int i = 0; i < graph->node_count; i++) {
        const pn_value *node = graph->nodes[i];
        views += node->primitive == PN_READ && node->operands[0]->primitive == PN_INPUT;
        randoms += node->primitive == PN_RANDOM_BITS;
    }
    r->arguments = pn_arena_new(&r->arena, int64_t, graph->node_count);
    r->input_places = pn_arena_new(&r->arena, int, graph->input_count);
    r->output_nodes = pn_arena_new(&r->arena, int, graph->output_count);
    r->places = pn_arena_new(&r->arena, pn_place, r->place_count);
    r->views = pn_arena_new(&r->arena, pn_patched_node, views);
    r->randoms = pn_arena_new(&r->arena, pn_patched_node, randoms);
    r->draws = pn_arena_new(&r->arena, pn_draws, r->generator_count);
    return r->arguments && r->input_places && r->output_nodes && r->places && r->views &&
                   r->randoms && r->draws
               ? PN_OK
               : PN_OUT_OF_MEMORY;
}

// A view of all of its base could not move, even if the input that it came from did.
static bool is_part(const pn_value *x) {
    return x->primitive == PN_READ &&
           pn_extent(x->rank, x->sizes, x->attributes) < x->operands[0]->count;
}

static void describe_nodes(pn_recording *r) {
    for (int i = 0, inputs = 0, outputs = 0; i < r->graph->node_count; i++) {
        const pn_value *node = r->graph->nodes[i];
        r->arguments[i] = node->argument;
        if (node->primitive == PN_INPUT) r->input_places[inputs++] = (int)node->argument;
        if (node->is_output) r->output_nodes[outputs++] = i;
        if (node->primitive == PN_RANDOM_BITS)
            r->randoms[r->random_count++] = (pn_patched_node){i, (int)node->operands[0]->argument};
        for (int j = 0; j < node->operand_count; j++) {
            if (node->operands[j]->primitive != PN_INPUT) continue;
            int place = (int)node->operands[j]->argument;
            if (is_part(node))
                r->views[r->view_count++] = (pn_patched_node){i, place};
            else
                r->places[place].is_pinned = true;
        }
    }
}

static int compare_integers(const void *x, const void *y) {
    return *(const int *)x - *(const int *)y;
}

static void describe_place(pn_recording *r, pn_place *place, const pn_binding *binding) {
    place->slot = binding->slot;
    place->bytes = pn_storage_in(&r->stream->storages, binding->slot)->bytes;
    place->parameter = binding->parameter ? binding->parameter->index : PN_NONE;
    place->input = place->output = place->copies = PN_NONE;
    if (!is_written(binding)) return;
    place->is_pinned = true;
    if (binding->value->primitive == PN_INPUT) {
        place->copies = (int)binding->value->argument;
        r->places[place->copies].is_copied = r->places[place->copies].is_pinned = true;
        return;
    }
    const int *found = bsearch(&binding->value->index, r->output_nodes,
                               (size_t)r->graph->output_count, sizeof *found, compare_integers);
    place->output = (int)(found - r->output_nodes);
}

static pn_status fill(pn_recording *r, pn_capture *capture) {
    pn_recorder *recorder = &capture->recorder;
    PN_TRY(make_graph(r, recorder));
    PN_TRY(allocate_arrays(r));
    describe_nodes(r);
    for (int64_t i = 0, place = 0; i < recorder->bindings.count; i++)
        if (recorder->bindings.items[i].slot != PN_NO_SLOT)
            describe_place(r, &r->places[place++], &recorder->bindings.items[i]);
    for (int i = 0; i < r->generator_count; i++) {
        pn_draws *d = &r->draws[i];
        *d = capture->draws.items[i];
        // Another thread may seed it during a call, and then the call had better draw nothing
        // twice.
        d->count =
            d->generator->seed == d->start.seed ? d->generator->counter - d->start.counter : 0;
        if (d->generator->seed != d->start.seed && capture->kind == PN_CAPTURE_GRAPH)
            return pn_fail(PN_FAILED, "a generator cannot be seeded during a capture");
    }
    return PN_OK;
}

pn_status pn_recording_create(pn_capture *capture, pn_recording **recording) {
    pn_recording *made = malloc(sizeof *made);
    if (!made) return pn_out_of_memory();
    *made = (pn_recording){.kind = capture->kind,
                           .stream = capture->stream,
                           .operators = capture->operators,
                           .matmul_flops = capture->recorder.builder.matmul_flops,
                           .generator_count = (int)capture->draws.count};
    pn_status status = fill(made, capture);
    if (status == PN_OK)
        *recording = made;
    else
        pn_recording_free(made);
    return status;
}

// `numbers` has each binding's place.
static int place_of(const pn_recorder *recorder, const int *numbers, int64_t slot) {
    const pn_binding *binding = pn_recorder_find(recorder, slot);
    return binding ? numbers[binding - recorder->bindings.items] : PN_NONE;
}

static pn_status describe_call(pn_recording *r, const pn_capture *capture,
                               const void *const *outputs, int *numbers) {
    const pn_recorder *recorder = &capture->recorder;
    const pn_storages *table = &r->stream->storages;
    for (int i = 0, place = 0; i < recorder->bindings.count; i++)
        numbers[i] = recorder->bindings.items[i].slot == PN_NO_SLOT ? PN_NONE : place++;
    for (int i = r->input_count - 1; i >= 0; i--) {
        const pn_call_input *input = &capture->inputs.items[i];
        int place = place_of(recorder, numbers, input->slot);
        r->inputs[i] = (pn_recorded_input){place, input->position};
        if (place == PN_NONE) continue;
        r->places[place].input = i;
        r->places[place].is_pinned |= capture->pins_offsets;
    }
    for (int i = 0; i < recorder->bindings.count; i++)
        if (recorder->bindings.items[i].parameter && r->places[numbers[i]].input == PN_NONE)
            return pn_fail(PN_REFUSED, "the call used a tensor that is not among its inputs");
    for (int i = 0; i < r->output_count; i++) {
        int64_t start = 0, slot = pn_storage_find(table, outputs[i], &start);
        const pn_storage *storage = slot == PN_NO_SLOT ? NULL : pn_storage_in(table, slot);
        if (storage && (start != 0 || storage->serial < recorder->first_serial))
            return pn_fail(PN_REFUSED, "an output is not a new storage");
        r->outputs[i] =
            (pn_recorded_output){place_of(recorder, numbers, slot), storage ? storage->bytes : 0};
    }
    return PN_OK;
}

pn_status pn_recording_describe_call(pn_recording *r, const pn_capture *capture,
                                     const void *const *outputs, int count) {
    r->input_count = (int)capture->inputs.count;
    r->output_count = count;
    r->inputs = pn_arena_new(&r->arena, pn_recorded_input, r->input_count);
    r->outputs = pn_arena_new(&r->arena, pn_recorded_output, count);
    int *numbers = calloc((size_t)capture->recorder.bindings.count + 1, sizeof *numbers);
    pn_status status = r->inputs && r->outputs && numbers
                           ? describe_call(r, capture, outputs, numbers)
                           : pn_out_of_memory();
    free(numbers);
    return status;
}

void pn_recording_free(pn_recording *recording) {
    pn_graph_release(recording->graph);
    pn_joined_graph_free(&recording->joined);
    pn_arena_clear(&recording->arena);
    free(recording);
}
