// Launching and finishing a run.
#include "targets/pjrt/run.h"

#include <stdlib.h>
#include <string.h>

#include "base/dtype.h"
#include "base/hash.h"
#include "base/status.h"
#include "ir/group.h"
#include "ir/salvage.h"
#include "targets/pjrt/recovery.h"
#include "targets/pjrt/repad.h"
#include "targets/pjrt/vote.h"

static pn_buffer *used(pn_buffer *buffer) {
    buffer->users++;
    buffer->references++;
    return buffer;
}

static pn_status create_outputs(const pn_run *run, const pn_graph *graph) {
    for (int i = 0, made = 0; i < graph->node_count; i++) {
        const pn_value *node = graph->nodes[i];
        if (!node->is_output) continue;
        run->outputs[made] = pn_buffer_create(run->device, node->dtype, node->rank, node->sizes);
        if (run->outputs[made++]) continue;
        while (made > 0)
            free(run->outputs[--made]);
        return pn_out_of_memory();
    }
    return PN_OK;
}

static int64_t count_checks(const pn_graph *graph) {
    int64_t count = 0;
    for (int i = 0; graph->has_checks && i < graph->node_count; i++)
        count += graph->nodes[i]->primitive == PN_CHECK;
    return count;
}

pn_status pn_run_create(pn_compiler *compiler, pn_device_memory *device, pn_executable *executable,
                        const int64_t *arguments, const pn_thread_id *threads,
                        pn_buffer *const *inputs, pn_buffer **outputs, pn_run **run) {
    const pn_graph *graph = executable->base.graph;
    pn_run made = {.compiler = compiler, .device = device, .executable = executable};
    made.arguments = pn_arena_new(&made.arena, int64_t, graph->node_count);
    made.threads = pn_arena_new(&made.arena, pn_thread_id, graph->node_count);
    made.faults = pn_arena_new(&made.arena, pn_fault *, graph->node_count);
    made.results = pn_arena_new(&made.arena, pjrt_buffer *, graph->node_count);
    made.verdict_words = pn_arena_new(&made.arena, int64_t, 2 * count_checks(graph) + 1);
    made.inputs = pn_arena_new(&made.arena, pn_buffer *, graph->input_count);
    made.outputs = pn_arena_new(&made.arena, pn_buffer *, graph->output_count);
    *run = pn_arena_new(&made.arena, pn_run, 1);
    if (!made.arguments || !made.threads || !made.faults || !made.results || !made.verdict_words ||
        !made.inputs || !made.outputs || !*run || create_outputs(&made, graph) != PN_OK) {
        pn_arena_clear(&made.arena);
        return PN_OUT_OF_MEMORY;
    }
    executable->references++;
    const pn_value *first = pn_first_collective(graph);
    if (first)
        made.motion = (pn_motion){(pn_collective_kind)first->variant, *pn_collective_of(first),
                                  pn_node_hash(first)};
    memcpy(made.arguments, arguments, (size_t)graph->node_count * sizeof *arguments);
    memcpy(made.threads, threads, (size_t)graph->node_count * sizeof *threads);
    for (int i = 0, taken = 0; i < graph->node_count; i++) {
        if (graph->nodes[i]->primitive != PN_INPUT) continue;
        pn_buffer *input = made.inputs[taken] = inputs[taken];
        input->users += !graph->nodes[i]->is_donated;
        input->references++;
        taken++;
    }
    for (int i = 0; i < graph->output_count; i++)
        outputs[i] = used(made.outputs[i]);
    **run = made;
    return PN_OK;
}

pn_status pn_run_create_empty(pn_device_memory *device, pn_run **run) {
    pn_arena arena = {0};
    *run = pn_arena_new(&arena, pn_run, 1);
    if (*run) **run = (pn_run){arena, .device = device};
    return *run ? PN_OK : PN_OUT_OF_MEMORY;
}

pn_status pn_run_make_download(pn_run *run, pn_buffer *source, void *destination) {
    if (source->padding.count > 0 &&
        !(run->staging = pn_arena_new(&run->arena, char, source->bytes)))
        return PN_OUT_OF_MEMORY;
    run->source = used(source);
    run->destination = destination;
    return PN_OK;
}

pn_status pn_run_make_repadding(pn_run *run, pn_buffer *source, const pn_value *like,
                                const pn_padding *padding, pn_buffer **copy) {
    *copy = pn_buffer_create(run->device, like->dtype, like->rank, like->sizes);
    if (!*copy) return pn_out_of_memory();
    (*copy)->padding = *padding;
    run->source = used(source);
    run->copy = used(*copy);
    run->copy_rank = like->rank;
    memcpy(run->copy_sizes, like->sizes, (size_t)like->rank * sizeof *like->sizes);
    return PN_OK;
}

bool pn_run_lacks_an_input(const pn_run *run, pn_ticket finished) {
    for (int i = 0; i < run->executable->base.graph->input_count; i++) {
        const pn_buffer *input = run->inputs[i];
        if (!input->memory || (input->ready <= finished && input->is_broken)) return true;
    }
    return false;
}

// Tells whether there was any.
static bool take_input_faults(pn_run *run) {
    const pn_graph *graph = run->executable->base.graph;
    bool has_any = false;
    for (int i = 0, input = 0; input < graph->input_count; i++) {
        if (graph->nodes[i]->primitive != PN_INPUT) continue;
        const pn_buffer *buffer = run->inputs[input++];
        pn_fault *fault = buffer->original ? buffer->fault : pn_buffer_fault(buffer);
        if (!run->faults[i]) run->faults[i] = pn_fault_retain(fault);
        has_any |= run->faults[i] != NULL;
    }
    return has_any;
}

void pn_run_learn_input_faults(pn_run *run) {
    run->knows_input_faults = true;
    if (take_input_faults(run)) pn_faults_spread(run->executable->base.graph, run->faults);
}

void pn_run_skip_updates(pn_run *run, pn_thread_id thread, pn_fault *fault) {
    const pn_graph *graph = run->executable->base.graph;
    for (int i = 0; i < graph->node_count; i++) {
        const pn_value *node = graph->nodes[i];
        if (node->earlier && run->threads[i] == thread && !run->faults[i] &&
            (node->earlier->primitive == PN_INPUT || run->faults[node->earlier->index]))
            run->faults[i] = pn_fault_retain(fault);
    }
    pn_faults_spread(graph, run->faults);
}

// The parameters of one execution: its inputs, and then the vectors of its arguments.
typedef struct parameters {
    pjrt_buffer **each;
    int count;
} parameters;

static pn_status gather_parameters(pn_run *run, const pn_executable *executable, parameters *p,
                                   pn_arena *arena) {
    const pn_graph *whole = run->executable->base.graph, *graph = executable->base.graph;
    for (int i = 0, input = 0; p->count < graph->input_count; i++) {
        if (graph->nodes[i]->primitive == PN_INPUT)
            p->each[p->count++] = run->inputs[input]->memory;
        input += whole->nodes[i]->primitive == PN_INPUT;
    }
    for (pn_dtype dtype = 0; dtype < PN_DTYPE_COUNT; dtype++) {
        const int64_t *length = &executable->module.vector_lengths[dtype];
        if (*length == 0) continue;
        void *vector = pn_arena_allocate(arena, *length, (size_t)pn_dtype_size(dtype));
        if (!vector) return PN_OUT_OF_MEMORY;
        pn_stablehlo_pack(&executable->module, graph, run->arguments, dtype, vector);
        PN_TRY(pn_device_memory_upload(run->device, vector, dtype, 1, length, &p->each[p->count],
                                       NULL));
        p->count++;
    }
    return PN_OK;
}

pn_status pn_run_execute(pn_run *run, pn_executable *executable) {
    const pn_graph *graph = executable->base.graph;
    const pn_client *client = run->device->client;
    PN_TRY(pn_compiler_wait(run->compiler, executable));
    if (!graph->has_collectives) // or else it was admitted before the vote
        PN_TRY(pn_device_memory_admit(run->device, executable->bytes_needed));
    pn_arena arena = {0};
    parameters p = {pn_arena_new(&arena, pjrt_buffer *, graph->input_count + PN_DTYPE_COUNT)};
    pjrt_buffer **outputs = pn_arena_new(&arena, pjrt_buffer *, graph->output_count + 1);
    pn_status status =
        p.each && outputs ? gather_parameters(run, executable, &p, &arena) : PN_OUT_OF_MEMORY;
    if (status == PN_OK)
        status = pn_client_execute(client, executable->loaded, graph->has_collectives, p.count,
                                   p.each, outputs, &run->done);
    for (int i = graph->input_count; p.each && i < p.count; i++)
        pn_plugin_destroy(client->plugin, PJRT_BUFFER_DESTROY, p.each[i]);
    if (status == PN_OK) {
        for (int i = 0, output = 0; i < graph->node_count; i++)
            if (graph->nodes[i]->is_output) run->results[i] = outputs[output++];
        run->verdicts = outputs[graph->output_count];
        run->launched = executable;
        executable->references++;
    }
    pn_arena_clear(&arena);
    return status;
}

// A failed check leaves numbers that mean nothing, and a program may well run on those.
static bool can_run_whole(const pn_run *run) {
    const pn_graph *graph = run->executable->base.graph;
    if (!run->knows_input_faults) return true;
    for (int i = 0; i < graph->node_count; i++)
        if (graph->nodes[i]->is_output && run->faults[i] &&
            pn_survivor_of(graph, run->faults, i) != PN_NO_SURVIVOR)
            return false;
    return !pn_run_lacks_an_input(run, UINT64_MAX);
}

// The caller releases it. NULL if this rank can launch.
static pn_fault *find_objection(pn_run *run) {
    const pn_graph *graph = run->executable->base.graph;
    bool is_whole = can_run_whole(run);
    for (int i = 0; i < graph->node_count; i++)
        if (run->faults[i] && (!is_whole || graph->nodes[i]->primitive == PN_COLLECTIVE))
            return pn_fault_retain(run->faults[i]);
    pn_status status = pn_compiler_wait(run->compiler, run->executable);
    if (status == PN_OK)
        status = pn_device_memory_admit(run->device, run->executable->bytes_needed);
    return status == PN_OK ? NULL : pn_fault_create(status);
}

void pn_run_vote(pn_run *run) {
    pn_group *group = run->motion.collective.group;
    if (!run->executable) {
        if (run->objection)
            (void)pn_vote_to_launch(&run->motion, pn_fault_message(run->objection));
        else
            group->joins = pn_vote_to_join(&run->motion);
        return;
    }
    run->refusal = find_objection(run);
    pn_motion motion = run->motion;
    motion.hash = pn_hash_add(motion.hash, run->executable->module_hash);
    pn_status status =
        pn_vote_to_launch(&motion, run->refusal ? pn_fault_message(run->refusal) : NULL);
    if (status == PN_OK) run->deadline = pn_now() + group->timeout;
    if (status != PN_OK && !run->refusal) run->refusal = pn_fault_create(status);
}

// A source with no memory has a fault, which is found when the download is finished.
static void launch_download(pn_run *run) {
    pn_buffer *source = run->source;
    void *data = run->staging ? run->staging : run->destination;
    pn_status status = PN_OK;
    if (source->memory)
        status = pn_client_start_download(run->device->client, source->memory, source->rank, data,
                                          source->bytes, &run->done);
    if (source->original) {
        status = pn_buffer_download(run->device, source, run->destination);
        run->staging = NULL;
    }
    if (status != PN_OK) run->refusal = pn_fault_create(status);
    pn_buffer_stop_using(run->device, source);
}

static void launch_repadding(pn_run *run) {
    pn_buffer_repad(run->device, run->source, run->copy, run->copy_rank, run->copy_sizes);
    pn_buffer_stop_using(run->device, run->copy);
    pn_buffer_release(run->copy);
    pn_buffer_release(run->source);
    run->source = run->copy = NULL;
}

void pn_run_launch(pn_run *run) {
    if (run->time) run->time->start = pn_now();
    if (run->source) (run->copy ? launch_repadding : launch_download)(run);
    if (!run->executable) return;
    const pn_graph *graph = run->executable->base.graph;
    bool is_whole = !run->refusal && can_run_whole(run);
    pn_status status = is_whole ? pn_run_execute(run, run->executable) : PN_OK;
    if (!is_whole || status != PN_OK) pn_run_recover(run, status);
    for (int i = 0; i < graph->input_count; i++)
        pn_buffer_stop_using(run->device, run->inputs[i]);
    for (int i = 0, output = 0; i < graph->node_count; i++) {
        if (!graph->nodes[i]->is_output) continue;
        if (run->results[i]) pn_buffer_fill(run->device, run->outputs[output], run->results[i]);
        pn_buffer_stop_using(run->device, run->outputs[output++]);
    }
}

// Waits, and gives a fault to each check that failed.
static pn_status read_verdicts(pn_run *run) {
    const pn_graph *graph = run->launched->base.graph;
    const pn_stablehlo *module = &run->launched->module;
    PN_TRY(pn_client_await(run->device->client, run->done, "a program failed"));
    run->launched->base.is_proven = true;
    if (module->check_count == 0) return PN_OK;
    const int64_t *verdict = run->verdict_words;
    PN_TRY(pn_client_download(run->device->client, run->verdicts,
                              pn_device_memory_rank(run->device, PN_I64, 1), run->verdict_words,
                              2 * (int64_t)sizeof *verdict * module->check_count));
    for (int i = 0; i < graph->node_count; i++) {
        const pn_value *node = graph->nodes[i];
        if (node->primitive != PN_CHECK) continue;
        if (verdict[0] && !run->faults[i])
            run->faults[i] = pn_fault_from_check(node, run->arguments, verdict[1]);
        verdict += 2;
    }
    return PN_OK;
}

// The chip itself has failed, so nothing that it was to compute can be trusted.
static void fail_results(pn_run *run, pn_status status) {
    const pn_graph *graph = run->launched->base.graph;
    pn_fault *fault = pn_fault_create(status);
    for (int i = 0; i < graph->node_count; i++) {
        bool is_result = graph->nodes[i]->is_output || graph->nodes[i]->primitive == PN_CHECK;
        if (is_result && !run->faults[i]) run->faults[i] = pn_fault_retain(fault);
    }
    pn_fault_release(fault);
}

static bool has_survivor(const pn_run *run, int node) {
    const pn_graph *graph = run->executable->base.graph;
    int survivor = pn_survivor_of(graph, run->faults, node), input = 0;
    if (survivor == PN_NO_SURVIVOR || !run->results[node]) return false;
    if (!run->faults[survivor]) return true;
    for (int i = 0; i < survivor; i++)
        input += graph->nodes[i]->primitive == PN_INPUT;
    return run->inputs[input]->has_earlier_contents;
}

static void find_faults(pn_run *run) {
    const pn_graph *graph = run->executable->base.graph;
    pn_status status = run->launched ? read_verdicts(run) : PN_OK;
    if (status != PN_OK) fail_results(run, status);
    if (!pn_faults_exist()) return;
    // No update was skipped for a fault that the launch did not know of.
    bool is_foreseen = run->knows_input_faults || !take_input_faults(run);
    pn_faults_spread(graph, run->faults);
    for (int i = 0, output = 0; i < graph->node_count; i++) {
        if (!graph->nodes[i]->is_output) continue;
        pn_buffer *buffer = run->outputs[output++];
        if (!run->faults[i]) continue;
        buffer->is_broken = status != PN_OK;
        buffer->has_earlier_contents =
            is_foreseen && status == PN_OK && (buffer->original || has_survivor(run, i));
        if (buffer->has_earlier_contents) pn_fault_renew(&run->faults[i]);
    }
}

static void settle(pn_run *run, pn_fault_ledger *ledger) {
    const pn_graph *graph = run->executable->base.graph;
    find_faults(run);
    pn_faults_settle(ledger, graph, run->threads, run->faults);
    for (int i = 0, output = 0; i < graph->node_count; i++) {
        if (!graph->nodes[i]->is_output) continue;
        run->outputs[output]->fault = run->faults[i];
        pn_buffer_release(run->outputs[output++]);
    }
    for (int i = 0; i < graph->input_count; i++)
        pn_buffer_release(run->inputs[i]);
    pn_plugin_destroy(run->device->client->plugin, PJRT_BUFFER_DESTROY, run->verdicts);
    if (run->launched) pn_executable_release(run->compiler, run->launched);
    pn_executable_release(run->compiler, run->executable);
}

// The host's memory cannot carry a fault, so each transfer that fails is an error to be raised.
static void settle_transfer(pn_run *run, pn_fault_ledger *ledger) {
    pn_status status = pn_client_await(run->device->client, run->done, "a transfer failed");
    pn_fault *fault = pn_fault_retain(run->source ? pn_buffer_fault(run->source) : NULL);
    if (fault) pn_fault_renew(&fault);
    if (!fault) fault = status == PN_OK ? pn_fault_retain(run->refusal) : pn_fault_create(status);
    if (fault) pn_fault_ledger_add(ledger, fault);
    if (!fault && run->source && run->staging)
        pn_strip_padding(&run->source->padding, run->source->dtype, run->staging, run->destination);
    pn_fault_release(fault);
    if (run->source) pn_buffer_release(run->source);
}

void pn_run_finish(pn_run *run, pn_fault_ledger *ledger) {
    (run->executable ? settle : settle_transfer)(run, ledger);
    pn_fault_release(run->refusal);
    pn_fault_release(run->objection);
    if (run->time) run->time->end = pn_now();
}

void pn_run_free(pn_run *run) {
    pn_arena arena = run->arena;
    pn_arena_clear(&arena);
}
