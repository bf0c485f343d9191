// Launching and finishing a run.
#include "targets/pjrt/run.h"

#include <stdlib.h>
#include <string.h>

#include "base/dtype.h"
#include "base/status.h"

static pn_status create_outputs(const pn_run *run, const pn_graph *graph) {
    for (int i = 0, made = 0; i < graph->node_count; i++) {
        const pn_node *node = &graph->nodes[i];
        if (!node->is_output) continue;
        run->outputs[made] = pn_buffer_create(run->device, node->dtype, node->rank, node->sizes);
        if (run->outputs[made++]) continue;
        while (made > 0)
            free(run->outputs[--made]);
        return pn_out_of_memory();
    }
    return PN_OK;
}

pn_status pn_run_create(pn_compiler *compiler, pn_device_memory *device, pn_executable *executable,
                        const int64_t *arguments, pn_buffer *const *inputs, pn_buffer **outputs,
                        pn_run **run) {
    const pn_graph *graph = executable->base.graph;
    pn_run made = {.compiler = compiler, .device = device, .executable = executable};
    made.arguments = pn_arena_new(&made.arena, int64_t, graph->node_count);
    made.inputs = pn_arena_new(&made.arena, pn_buffer *, graph->input_count);
    made.outputs = pn_arena_new(&made.arena, pn_buffer *, graph->output_count);
    *run = pn_arena_new(&made.arena, pn_run, 1);
    if (!made.arguments || !made.inputs || !made.outputs || !*run ||
        create_outputs(&made, graph) != PN_OK) {
        pn_arena_clear(&made.arena);
        return PN_OUT_OF_MEMORY;
    }
    executable->references++;
    memcpy(made.arguments, arguments, (size_t)graph->node_count * sizeof *arguments);
    for (int i = 0, taken = 0; i < graph->node_count; i++) {
        if (graph->nodes[i].primitive != PN_INPUT) continue;
        pn_buffer *input = made.inputs[taken] = inputs[taken];
        input->users += !graph->nodes[i].is_donated;
        input->references++;
        taken++;
    }
    for (int i = 0; i < graph->output_count; i++) {
        outputs[i] = made.outputs[i];
        outputs[i]->users++;
        outputs[i]->references++;
    }
    **run = made;
    return PN_OK;
}

pn_status pn_run_create_empty(pn_run **run) {
    pn_arena arena = {0};
    *run = pn_arena_new(&arena, pn_run, 1);
    if (*run) (*run)->arena = arena;
    return *run ? PN_OK : PN_OUT_OF_MEMORY;
}

// The memory that the outputs take, less what the donated inputs give back.
static int64_t growth(const pn_run *run) {
    const pn_graph *graph = run->executable->base.graph;
    int64_t bytes = 0;
    for (int i = 0; i < graph->node_count; i++) {
        const pn_node *node = &graph->nodes[i];
        bytes += (node->is_output - node->is_donated) * node->count * pn_dtype_size(node->dtype);
    }
    return bytes;
}

// The buffers of one execution. The temporaries are among the parameters.
typedef struct handles {
    pjrt_buffer **parameters, **results, **temporaries;
    int parameter_count, temporary_count;
} handles;

static pn_status add_temporary(pn_run *run, handles *h, const void *data, pn_dtype dtype, int rank,
                               const int64_t *sizes) {
    if (!data) return PN_OUT_OF_MEMORY;
    pjrt_buffer **memory = &h->parameters[h->parameter_count++];
    PN_TRY(pn_device_memory_upload(run->device, data, dtype, rank, sizes, memory));
    h->temporaries[h->temporary_count++] = *memory;
    return PN_OK;
}

static pn_status gather_parameters(pn_run *run, handles *h, pn_arena *arena) {
    const pn_graph *graph = run->executable->base.graph;
    const pn_stablehlo *module = &run->executable->module;
    for (const pn_node *node = graph->nodes; h->parameter_count < graph->input_count; node++) {
        if (node->primitive != PN_INPUT) continue;
        const pn_buffer *input = run->inputs[h->parameter_count];
        if (input->memory)
            h->parameters[h->parameter_count++] = input->memory;
        else // Zeros stand in for a failed input, so that whatever does not need it is still right.
            PN_TRY(add_temporary(run, h, pn_arena_allocate(arena, input->bytes, 1), node->dtype,
                                 node->rank, node->sizes));
    }
    for (pn_dtype dtype = 0; dtype < PN_DTYPE_COUNT; dtype++) {
        const int64_t *length = &module->vector_lengths[dtype];
        if (*length == 0) continue;
        void *vector = pn_arena_allocate(arena, *length, (size_t)pn_dtype_size(dtype));
        if (vector) pn_stablehlo_pack(module, graph, run->arguments, dtype, vector);
        PN_TRY(add_temporary(run, h, vector, dtype, 1, length));
    }
    return PN_OK;
}

static pn_status execute(pn_run *run, handles *h, pn_arena *arena) {
    const pn_graph *graph = run->executable->base.graph;
    h->parameters = pn_arena_new(arena, pjrt_buffer *, graph->input_count + PN_DTYPE_COUNT);
    h->temporaries = pn_arena_new(arena, pjrt_buffer *, graph->input_count + PN_DTYPE_COUNT);
    h->results = pn_arena_new(arena, pjrt_buffer *, graph->output_count + 1);
    if (!h->parameters || !h->temporaries || !h->results) return PN_OUT_OF_MEMORY;
    PN_TRY(pn_compiler_wait(run->compiler, run->executable));
    PN_TRY(pn_device_memory_admit(run->device, growth(run)));
    PN_TRY(gather_parameters(run, h, arena));
    PN_TRY(pn_client_execute(run->device->client, run->executable->loaded, h->parameter_count,
                             h->parameters, h->results, &run->done));
    run->verdicts = h->results[graph->output_count];
    return PN_OK;
}

void pn_run_launch(pn_run *run) {
    if (run->time) run->time->start = pn_now();
    if (!run->executable) return;
    const pn_graph *graph = run->executable->base.graph;
    pn_arena arena = {0};
    handles h = {0};
    pn_status status = execute(run, &h, &arena);
    if (status != PN_OK) run->failure = pn_fault_create(status);
    for (int i = 0; i < h.temporary_count; i++)
        pn_plugin_destroy(run->device->client->plugin, PJRT_BUFFER_DESTROY, h.temporaries[i]);
    for (int i = 0; i < graph->input_count; i++)
        pn_buffer_stop_using(run->device, run->inputs[i]);
    for (int i = 0; i < graph->output_count; i++) {
        if (status == PN_OK) pn_buffer_fill(run->device, run->outputs[i], h.results[i]);
        pn_buffer_stop_using(run->device, run->outputs[i]);
    }
    pn_arena_clear(&arena);
}

// Gives each input its buffer's fault, and each check that failed a new one.
static pn_status find_faults(pn_run *run, pn_fault ***faults) {
    const pn_graph *graph = run->executable->base.graph;
    const pn_stablehlo *module = &run->executable->module;
    PN_TRY(pn_client_await(run->device->client, run->done, "a program failed"));
    int64_t size = pn_dtype_size(module->check_dtype), bytes = 2 * size * module->check_count;
    char *verdict = pn_arena_allocate(&run->arena, bytes, 1);
    if (!verdict) return PN_OUT_OF_MEMORY;
    if (bytes > 0)
        PN_TRY(pn_client_download(run->device->client, run->verdicts, 1, verdict, bytes));
    *faults = pn_arena_new(&run->arena, pn_fault *, graph->node_count);
    if (!*faults) return PN_OUT_OF_MEMORY;
    for (int i = 0, input = 0; i < graph->node_count; i++) {
        const pn_node *node = &graph->nodes[i];
        if (node->primitive == PN_INPUT)
            (*faults)[i] = pn_fault_retain(run->inputs[input++]->fault);
        if (node->primitive != PN_CHECK) continue;
        if (pn_number_decode(verdict, module->check_dtype).integer)
            (*faults)[i] =
                pn_fault_from_check(node->attributes, run->arguments[i],
                                    pn_number_decode(verdict + size, module->check_dtype).integer);
        verdict += 2 * size;
    }
    return PN_OK;
}

static void settle(pn_run *run, pn_fault_ledger *ledger) {
    const pn_graph *graph = run->executable->base.graph;
    pn_fault **faults = NULL;
    pn_status status = run->failure ? PN_OK : find_faults(run, &faults);
    if (status != PN_OK) run->failure = pn_fault_create(status);
    if (faults) pn_faults_settle(ledger, graph, faults);
    if (run->failure) pn_fault_ledger_add(ledger, run->failure);
    for (int i = 0, output = 0; i < graph->node_count; i++) {
        if (!graph->nodes[i].is_output) continue;
        run->outputs[output]->fault = faults ? faults[i] : pn_fault_retain(run->failure);
        pn_buffer_release(run->outputs[output++]);
    }
    for (int i = 0; i < graph->input_count; i++)
        pn_buffer_release(run->inputs[i]);
    pn_plugin_destroy(run->device->client->plugin, PJRT_BUFFER_DESTROY, run->verdicts);
    pn_fault_release(run->failure);
    pn_executable_release(run->compiler, run->executable);
}

void pn_run_finish(pn_run *run, pn_fault_ledger *ledger) {
    if (run->executable) settle(run, ledger);
    if (run->time) run->time->end = pn_now();
    pn_arena arena = run->arena;
    pn_arena_clear(&arena);
}
