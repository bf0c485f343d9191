// A graph fails as a whole, though the CPU would have failed at one call, and kept what came
// before. So some nodes are blamed, and a smaller program computes the others. If that fails as
// well, more are blamed. An input that a skipped update keeps needs no program: the output takes it
// over.
#include "targets/pjrt/recovery.h"

#include <stdlib.h>

#include "base/status.h"
#include "ir/salvage.h"

static const pn_graph *graph_of(const pn_run *run) { return run->executable->base.graph; }

static void blame(pn_run *run, int node, pn_fault *fault) {
    if (run->faults[node] || graph_of(run)->nodes[node]->primitive == PN_INPUT) return;
    run->failure = run->faults[node] = pn_fault_retain(fault);
    run->failed_thread = run->threads[node];
}

static void blame_from(pn_run *run, int first, pn_fault *fault) {
    for (int i = first; i < graph_of(run)->node_count; i++)
        blame(run, i, fault);
}

static bool takes_memory(const pn_value *node) {
    return node->primitive != PN_INPUT && node->primitive != PN_READ && !node->earlier;
}

// Where memory would have run out, had the nodes been computed one by one. Zero if that is unknown.
static int first_to_overflow(const pn_run *run) {
    const pn_graph *graph = graph_of(run);
    int64_t *freed = calloc((size_t)graph->node_count, sizeof *freed), live = 0;
    int *last_use = calloc((size_t)graph->node_count, sizeof *last_use), found = 0;
    for (int i = graph->node_count - 1; i >= 0 && freed && last_use; i--) {
        const pn_value *node = graph->nodes[i];
        if (last_use[i] < i) last_use[i] = i;
        if (takes_memory(node) && !node->is_output) freed[last_use[i]] += pn_bytes_of(node);
        int until = node->primitive == PN_READ ? last_use[i] : i;
        for (int j = 0; j < node->operand_count; j++)
            if (last_use[node->operands[j]->index] < until)
                last_use[node->operands[j]->index] = until;
    }
    for (int i = 0; i < graph->node_count && freed && last_use && !found; i++) {
        if (takes_memory(graph->nodes[i])) live += pn_bytes_of(graph->nodes[i]);
        if (pn_device_memory_admit(run->device, live) != PN_OK) found = i;
        live -= freed[i];
    }
    free(freed);
    free(last_use);
    return found;
}

// Spares what a program does to set itself up: tensors made from no input, and casts and copies.
static void blame_computations(pn_run *run, pn_fault *fault) {
    const pn_graph *graph = graph_of(run);
    bool *uses_input = calloc((size_t)graph->node_count, sizeof *uses_input);
    for (int i = 0; i < graph->node_count && uses_input; i++) {
        const pn_value *node = graph->nodes[i];
        uses_input[i] =
            node->primitive == PN_INPUT || (node->earlier && uses_input[node->earlier->index]);
        for (int j = 0; j < node->operand_count; j++)
            uses_input[i] |= uses_input[node->operands[j]->index];
        bool only_moves = node->primitive == PN_READ || node->primitive == PN_CONVERT ||
                          (node->primitive == PN_MAP && node->variant == PN_COPY);
        if (uses_input[i] && (node->earlier || !only_moves)) blame(run, i, fault);
    }
    free(uses_input);
}

static bool is_usable(const pn_run *run, const pn_buffer *input, const pn_fault *fault) {
    return input->memory && (!fault || input->has_earlier_contents) &&
           !pn_client_is_deleted(run->device->client, input->memory);
}

// Computes the survivors that are not inputs.
static pn_status run_the_rest(pn_run *run) {
    const pn_graph *graph = graph_of(run);
    pn_graph *rest = pn_graph_copy(graph);
    if (!rest) return pn_out_of_memory();
    for (int i = 0, input = 0; input < graph->input_count; i++)
        if (graph->nodes[i]->primitive == PN_INPUT &&
            !is_usable(run, run->inputs[input++], run->faults[i]))
            pn_node_drop(rest->nodes[i]);
    pn_status status = pn_graph_salvage(rest, graph, run->faults);
    for (int i = 0; i < rest->node_count; i++) {
        pn_value *node = rest->nodes[i];
        if (node->primitive == PN_INPUT && node->is_output)
            node->is_output = node->is_donated = false;
    }
    pn_graph_summarize(rest);
    pn_executable *executable = NULL;
    if (status == PN_OK && (rest->output_count > 0 || rest->has_checks))
        status = pn_compiler_submit(run->compiler, rest, NULL, false, &executable);
    pn_graph_release(rest);
    if (!executable) return status;
    status = pn_run_execute(run, executable);
    pn_executable_release(run->compiler, executable);
    return status;
}

// By way of the CPU's memory, since the two nodes may differ in shape and dtype.
static pn_status copy(const pn_run *run, pjrt_buffer *from, const pn_value *source,
                      const pn_value *node, pjrt_buffer **to) {
    void *data = malloc((size_t)pn_bytes_of(node));
    if (!data) return pn_out_of_memory();
    int rank = pn_device_memory_rank(run->device, source->dtype, source->rank);
    pn_status status = pn_client_download(run->device->client, from, rank, data, pn_bytes_of(node));
    if (status == PN_OK)
        status = pn_device_memory_upload(run->device, data, node->dtype, node->rank, node->sizes,
                                         to, NULL);
    free(data);
    return status;
}

static bool are_alike(const pn_value *x, const pn_value *y) {
    bool is_same = x->dtype == y->dtype && x->rank == y->rank;
    for (int axis = 0; axis < x->rank && is_same; axis++)
        is_same = x->sizes[axis] == y->sizes[axis];
    return is_same;
}

// Gives `memory`, which has the contents of node `survivor`, to each output that it stands for. The
// first may take it, if `is_spare`; it tells whether one did. An output is lost if its copy fails.
static bool hand_over(pn_run *run, int survivor, pjrt_buffer *memory, bool is_spare) {
    const pn_graph *graph = graph_of(run);
    const pn_value *source = graph->nodes[survivor];
    bool is_taken = false;
    for (int i = survivor + 1; i < graph->node_count; i++) {
        const pn_value *node = graph->nodes[i];
        if (!node->is_output || pn_survivor_of(graph, run->faults, i) != survivor) continue;
        if (is_spare && !is_taken && are_alike(source, node)) {
            run->results[i] = memory;
            is_taken = true;
        } else {
            (void)copy(run, memory, source, node, &run->results[i]);
        }
    }
    return is_taken;
}

// An input whose padding could not be changed has no memory to give.
static void hand_over_original(pn_run *run, int survivor, pn_buffer *input) {
    const pn_graph *graph = graph_of(run);
    for (int i = 0, output = 0; i < graph->node_count; i++) {
        if (!graph->nodes[i]->is_output) continue;
        if (pn_survivor_of(graph, run->faults, i) == survivor)
            pn_buffer_stand_in_for(run->outputs[output], input);
        output++;
    }
}

static void restore_updates(pn_run *run) {
    const pn_graph *graph = graph_of(run);
    pn_buffer **next_input = run->inputs;
    for (int i = 0; i < graph->node_count; i++) {
        const pn_value *node = graph->nodes[i];
        if (node->primitive == PN_INPUT) {
            pn_buffer *input = *next_input++;
            if (input->original && input->has_earlier_contents) hand_over_original(run, i, input);
            if (is_usable(run, input, run->faults[i]) &&
                hand_over(run, i, input->memory, node->is_donated))
                pn_buffer_give_up_memory(run->device, input);
        } else if (run->results[i] && !run->faults[i]) {
            bool is_taken = hand_over(run, i, run->results[i], !node->is_output);
            if (node->is_output || is_taken) continue;
            pn_plugin_destroy(run->device->client->plugin, PJRT_BUFFER_DESTROY, run->results[i]);
        }
    }
}

// A plugin may take its donations even though it does not start.
static void blame_lost_inputs(pn_run *run, pn_fault *fault) {
    const pn_graph *graph = graph_of(run);
    for (int i = 0, input = 0; input < graph->input_count; i++)
        if (graph->nodes[i]->primitive == PN_INPUT && !is_usable(run, run->inputs[input++], NULL) &&
            !run->faults[i])
            run->faults[i] = pn_fault_retain(fault);
}

// What is left is this rank's own program, in which the others would take no part.
static void blame_collectives(pn_run *run, pn_fault *fault) {
    for (int i = 0; graph_of(run)->has_collectives && i < graph_of(run)->node_count; i++)
        if (graph_of(run)->nodes[i]->primitive == PN_COLLECTIVE) blame(run, i, fault);
}

void pn_run_recover(pn_run *run, pn_status failure) {
    if (run->refusal) blame_collectives(run, run->refusal);
    if (failure == PN_OK) failure = run_the_rest(run);
    if (failure != PN_OK) {
        pn_fault *fault = pn_fault_create(failure);
        blame_collectives(run, fault);
        blame_lost_inputs(run, fault);
        int first = failure == PN_OUT_OF_MEMORY ? first_to_overflow(run) : 0;
        if (first > 0) blame_from(run, first, fault);
        if (first == 0 || run_the_rest(run) != PN_OK) {
            blame_computations(run, fault);
            if (run_the_rest(run) != PN_OK) blame_from(run, 0, fault);
        }
        pn_fault_release(fault);
    }
    restore_updates(run);
}
