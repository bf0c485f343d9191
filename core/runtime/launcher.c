#include "runtime/launcher.h"

#include <stdlib.h>

#include "base/integer.h"
#include "base/status.h"

static pn_status reserve(pn_run_data *data, int64_t nodes, int64_t buffers, bool has_origins) {
    PN_TRY(pn_list_reserve(&data->arguments, nodes));
    PN_TRY(pn_list_reserve(&data->threads, nodes));
    PN_TRY(pn_list_reserve(&data->origins, has_origins ? nodes : 0));
    return pn_list_reserve(&data->buffers, buffers + 1);
}

pn_status pn_launcher_prepare(pn_launcher *l, const pn_schedule *schedule) {
    const pn_graph *graph = schedule->graph;
    int64_t slots = pn_greatest(schedule->slot_count, graph->input_count + graph->output_count);
    return reserve(&l->graph, graph->node_count, slots, pn_launcher_is_profiling(l));
}

static pn_status launch(pn_launcher *l, pn_shared_program *shared, const pn_run_data *data) {
    PN_TRY(pn_programs_prepare(l->programs, shared, data->arguments.items));
    pn_target *target = l->programs->target;
    pn_program *program = shared->program;
    const pn_graph *graph = program->graph;
    pn_interval *times = NULL;
    if (pn_launcher_is_profiling(l))
        PN_TRY(pn_profile_add(l->profile, l->device, target, program, data->origins.items, &times));
    bool may_fail = graph->has_first_checks || !program->is_proven;
    PN_TRY(target->run(target, program, data->arguments.items, data->threads.items,
                       data->buffers.items, data->buffers.items + graph->input_count, times));
    if (may_fail) l->open_ticket = target->last_ticket(target);
    if (graph->has_checks) l->checked_ticket = target->last_ticket(target);
    if (graph->has_collectives) l->voted_ticket = target->last_ticket(target);
    l->has_launched = true;
    l->runs++;
    l->kernels += program->kernel_count;
    return PN_OK;
}

static pn_status launch_step(pn_launcher *l, const pn_schedule_step *step) {
    const pn_graph *graph = step->shared->program->graph;
    pn_run_data *whole = &l->graph, *own = &l->step;
    int buffer_count = graph->input_count + graph->output_count;
    bool has_origins = pn_launcher_is_profiling(l);
    PN_TRY(reserve(own, graph->node_count, buffer_count, has_origins));
    for (int i = 0; i < graph->node_count; i++) {
        const pn_patch *patch = &step->patches[i];
        own->arguments.items[i] =
            patch->keeps_argument ? patch->argument : whole->arguments.items[patch->source];
        own->threads.items[i] = whole->threads.items[patch->source];
        if (has_origins) own->origins.items[i] = whole->origins.items[patch->source];
    }
    for (int i = 0; i < graph->input_count; i++)
        own->buffers.items[i] = whole->buffers.items[step->slots[i]];
    PN_TRY(launch(l, step->shared, own));
    graph = step->shared->program->graph; // the program may have been replaced
    for (int i = 0, input = 0; input < graph->input_count; i++) {
        if (graph->nodes[i]->is_donated) whole->buffers.items[step->slots[input]] = NULL;
        input += graph->nodes[i]->primitive == PN_INPUT;
    }
    for (int i = graph->input_count; i < buffer_count; i++)
        whole->buffers.items[step->slots[i]] = own->buffers.items[i];
    return PN_OK;
}

static void release_if_spent(pn_launcher *l, const pn_schedule *schedule, int slot,
                             int steps_done) {
    pn_buffer **buffer = &l->graph.buffers.items[slot];
    if (!*buffer || schedule->last_uses[slot] < 0 || schedule->last_uses[slot] >= steps_done)
        return;
    l->programs->target->release_buffer(l->programs->target, *buffer);
    *buffer = NULL;
}

// Earlier steps have taken their donations, so the run cannot be called off. It fails as a kernel
// would, in the outputs that it has not reached.
static void fail_the_rest(pn_launcher *l, const pn_graph *graph, pn_status status) {
    pn_fault *fault = pn_fault_create(status);
    pn_target *target = l->programs->target;
    pn_fault_ledger_add(target->ledger, fault);
    pn_buffer **output = l->graph.buffers.items + graph->input_count;
    for (int i = 0; i < graph->node_count; i++) {
        if (!graph->nodes[i]->is_output) continue;
        if (!*output) *output = target->create_error_buffer(target, fault, graph->nodes[i]);
        output++;
    }
    pn_fault_release(fault);
}

pn_status pn_launcher_run(pn_launcher *l, const pn_schedule *schedule) {
    if (!schedule->steps->patches) return launch(l, schedule->steps->shared, &l->graph);
    for (int slot = schedule->graph->input_count; slot < schedule->slot_count; slot++)
        l->graph.buffers.items[slot] = NULL;
    for (int i = 0; i < schedule->step_count; i++) {
        const pn_schedule_step *step = &schedule->steps[i];
        pn_status status = launch_step(l, step);
        if (status != PN_OK && i == 0) return status;
        if (status != PN_OK) {
            fail_the_rest(l, schedule->graph, status);
            break;
        }
        for (int j = 0; j < step->shared->program->graph->input_count; j++)
            release_if_spent(l, schedule, step->slots[j], i + 1);
    }
    for (int slot = 0; slot < schedule->slot_count; slot++)
        release_if_spent(l, schedule, slot, schedule->step_count);
    return PN_OK;
}

void pn_launcher_close(pn_launcher *launcher) {
    pn_run_data *both[] = {&launcher->graph, &launcher->step};
    for (int i = 0; i < PN_LENGTH(both); i++) {
        free(both[i]->arguments.items);
        free(both[i]->threads.items);
        free(both[i]->origins.items);
        free((void *)both[i]->buffers.items);
    }
}
