// The host target: the CPU's own cores, behind target.h. Running a program only queues a job. Its
// output buffers are promises, which the job fills with blocks of memory when it finishes.
#include "targets/target.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/dtype.h"
#include "base/integer.h"
#include "base/status.h"
#include "targets/host/frame.h"
#include "targets/host/isa.h"
#include "targets/host/kernels/lapack.h"
#include "targets/host/pool.h"
#include "targets/host/queue.h"

enum {
    UP_TO_F32 = 1 << PN_F32 | 1 << PN_BF16 | 1 << PN_F16,
    OPERATOR_BOUND = 96,  // small enough that the kernels run while Python records what follows
    SHORTEST_REPEAT = 32, // equal layers then share one plan, which stays in the processor's cache
    EARLY_FLOPS = 1 << 20,
    NODE_BOUND = 16384,
    QUEUE_DEPTH = 16,
    // Elements a kernel. Below this, sharing memory with another core costs more than the kernels.
    BRIEF_WORK = 8192,
    COPY_PART_BYTES = 2 << 20, // a huge page
    CACHED_PROGRAMS = 2048,
    CACHED_NODES = 128 * 1024, // at about 350 bytes each
};

struct pn_buffer {
    atomic_int references;
    pn_ticket ready; // once that job has finished, the buffer has a block, a fault, or both
    int64_t bytes;
    pn_block *block;
    pn_fault *fault;
};

typedef struct host_program {
    pn_program base;
    atomic_int references;
    pn_plan plan;
} host_program;

// One allocation, with its arrays behind it.
typedef struct host_job {
    pn_job base;
    host_program *program;
    pn_frame frame;
    pn_buffer **inputs, **outputs;
    const pn_thread_id *threads;
} host_job;

typedef struct stamp_job {
    pn_job base;
    pn_interval *time;
} stamp_job;

static pn_fault_ledger ledger = {.lock = PTHREAD_MUTEX_INITIALIZER};

static pn_ticket last_ticket(pn_target *target) { return pn_queue_last_ticket(); }

static pn_ticket progress(pn_target *target) { return pn_queue_last_finished(); }

static bool wait_for(pn_target *target, pn_ticket ticket, int64_t deadline) {
    return pn_queue_wait_until(ticket, deadline);
}

static pn_ticket ticket_of(const pn_buffer *buffer) { return buffer->ready; }

static void empty_cache(pn_target *target) { pn_memory_empty_cache(); }

static void measure_memory(pn_target *target, pn_memory_usage *usage, bool resets_peak) {
    pn_memory_measure(usage, resets_peak);
}

static pn_buffer *create_buffer(int64_t bytes, int references) {
    pn_buffer *buffer = malloc(sizeof *buffer);
    if (buffer) *buffer = (pn_buffer){.references = references, .bytes = bytes};
    return buffer;
}

static void release_buffer(pn_target *target, pn_buffer *buffer) {
    if (--buffer->references > 0) return;
    pn_block_release(buffer->block);
    pn_fault_release(buffer->fault);
    free(buffer);
}

// Takes over a reference to `block`, even on failure.
static pn_status wrap(pn_block *block, int64_t bytes, pn_buffer **buffer) {
    *buffer = create_buffer(bytes, 1);
    if (!*buffer) {
        pn_block_release(block);
        return pn_out_of_memory();
    }
    (*buffer)->block = block;
    return PN_OK;
}

static pn_status allocate(int64_t count, int64_t element_bytes, pn_buffer **buffer) {
    pn_block *block;
    if (pn_block_create(count, element_bytes, &block) != PN_OK) {
        pn_queue_wait(pn_queue_last_ticket()); // finished work frees memory
        PN_TRY(pn_block_create(count, element_bytes, &block));
    }
    return wrap(block, count * element_bytes, buffer);
}

static pn_fault *fault_of(const pn_buffer *buffer) {
    return pn_fault_in_force(buffer->fault, buffer->block);
}

static pn_status await(pn_buffer *buffer) {
    pn_queue_wait(buffer->ready);
    pn_fault *fault = fault_of(buffer);
    if (!fault) return PN_OK;
    pn_queue_wait(pn_queue_last_ticket()); // what is queued must see it as not yet raised
    return pn_fault_raise(fault);
}

typedef struct copy_job {
    pn_job base;
    char *to;
    const char *from;
    int64_t bytes, parts;
} copy_job;

static void copy_part(void *context, int64_t index, void *scratch) {
    const copy_job *job = context;
    int64_t each = pn_divide_up(job->bytes, job->parts), first = index * each;
    memcpy(job->to + first, job->from + first, (size_t)pn_least(each, job->bytes - first));
}

static bool run_copy(pn_job *base, int64_t deadline) {
    copy_job *job = (copy_job *)base;
    if (pn_parallel_for(job->parts, 0, copy_part, job) != PN_OK)
        memcpy(job->to, job->from, (size_t)job->bytes);
    return true;
}

// Most of a large upload's time goes to the first touch of its pages, which also decides whose
// memory they are in. So idle threads share it. Busy ones are not waited for.
static void copy_in(void *to, const void *from, int64_t bytes) {
    copy_job job = {
        {run_copy}, to, from, bytes, pn_least(bytes / COPY_PART_BYTES, pn_pool_threads())};
    if (job.parts > 1 && pn_queue_last_finished() == pn_queue_last_ticket())
        pn_queue_wait(pn_queue_submit(&job.base));
    else
        memcpy(to, from, (size_t)bytes);
}

static pn_status upload(pn_target *target, const void *data, pn_dtype dtype, int rank,
                        const int64_t *sizes, pn_buffer **buffer) {
    PN_TRY(allocate(pn_product(sizes, rank), pn_dtype_size(dtype), buffer));
    copy_in((*buffer)->block->data, data, (*buffer)->bytes);
    return PN_OK;
}

static pn_status download(pn_target *target, pn_buffer *buffer, void *data) {
    PN_TRY(await(buffer));
    memcpy(data, buffer->block->data, (size_t)buffer->bytes);
    return PN_OK;
}

static pn_status map(pn_target *target, pn_buffer *source, int64_t bytes,
                     pn_shared_memory *shared) {
    PN_TRY(source ? await(source) : PN_OK);
    shared->is_shared = source && (source->references > 1 || pn_block_is_shared(source->block));
    PN_TRY(source ? wrap(pn_block_retain(source->block), bytes, &shared->buffer)
                  : allocate(bytes, 1, &shared->buffer));
    shared->data = shared->buffer->block->data;
    return PN_OK;
}

static pn_buffer *create_error_buffer(pn_target *target, pn_fault *fault, const pn_value *like) {
    static pn_buffer last_resort = {.references = 1};
    pn_buffer *buffer = create_buffer(pn_bytes_of(like), 1);
    if (!buffer) (buffer = &last_resort)->references++;
    buffer->fault = buffer == &last_resort ? pn_fault_for_no_memory() : pn_fault_retain(fault);
    return buffer;
}

static void release_program(pn_target *target, pn_program *base) {
    host_program *program = (host_program *)base;
    if (--program->references > 0) return;
    pn_plan_free(&program->plan);
    pn_graph_release(base->graph);
    free(program);
}

static pn_status compile(pn_target *target, pn_graph *graph, const char *dump_path,
                         pn_program **compiled) {
    host_program *program = malloc(sizeof *program);
    if (!program) return pn_out_of_memory();
    *program = (host_program){{pn_graph_retain(graph), .is_proven = true}, .references = 1};
    pn_status status = pn_plan_create(&program->plan, graph);
    target->compilations++;
    program->base.kernel_count = program->plan.step_count;
    if (status == PN_OK)
        *compiled = &program->base;
    else
        release_program(target, &program->base);
    return status;
}

// If the job had the only reference to an input, the frame is left with the only one to its block,
// and may write into it.
static void take_inputs(host_job *job) {
    const pn_graph *graph = job->program->base.graph;
    pn_buffer **input = job->inputs;
    for (int i = 0; i < graph->node_count; i++) {
        if (graph->nodes[i]->primitive != PN_INPUT) continue;
        if ((*input)->block) job->frame.blocks[i] = pn_block_retain((*input)->block);
        job->frame.faults[i] = pn_fault_retain(fault_of(*input));
        release_buffer(NULL, *input++);
    }
}

static void deliver_outputs(host_job *job) {
    const pn_graph *graph = job->program->base.graph;
    pn_faults_settle(&ledger, graph, job->threads, job->frame.faults);
    pn_buffer **output = job->outputs;
    for (int i = 0; i < graph->node_count; i++) {
        if (!graph->nodes[i]->is_output) continue;
        (*output)->block = job->frame.blocks[i];
        (*output)->fault = job->frame.faults[i];
        release_buffer(NULL, *output++);
    }
}

static bool run_job(pn_job *base, int64_t deadline) {
    host_job *job = (host_job *)base;
    if (!job->frame.has_started) take_inputs(job);
    if (!pn_frame_run(&job->frame, deadline)) return false;
    deliver_outputs(job);
    release_program(NULL, &job->program->base);
    free(job);
    return true;
}

static host_job *create_job(host_program *program, const int64_t *arguments,
                            const pn_thread_id *threads) {
    const pn_graph *graph = program->base.graph;
    size_t nodes = (size_t)graph->node_count;
    size_t pointers = 2 * nodes + (size_t)graph->input_count + (size_t)graph->output_count;
    host_job *job = calloc(1, sizeof *job + nodes * (sizeof *arguments + sizeof *threads) +
                                  pointers * sizeof(void *));
    if (!job) return NULL;
    job->base.run = run_job;
    job->program = program;
    job->frame.plan = &program->plan;
    job->frame.arguments = memcpy(job + 1, arguments, nodes * sizeof(int64_t));
    job->frame.blocks = (pn_block **)(job->frame.arguments + nodes);
    job->frame.faults = (pn_fault **)(job->frame.blocks + nodes);
    job->inputs = (pn_buffer **)(job->frame.faults + nodes);
    job->outputs = job->inputs + graph->input_count;
    job->threads =
        memcpy((void *)(job->outputs + graph->output_count), threads, nodes * sizeof *threads);
    return job;
}

// Each has two references: the caller's and the job's.
static pn_status create_outputs(const pn_graph *graph, pn_buffer **outputs) {
    for (int i = 0, made = 0; i < graph->node_count; i++) {
        const pn_value *node = graph->nodes[i];
        if (!node->is_output) continue;
        outputs[made] = create_buffer(node->count * pn_dtype_size(node->dtype), 2);
        if (outputs[made++]) continue;
        while (made > 0)
            free(outputs[--made]);
        return pn_out_of_memory();
    }
    return PN_OK;
}

static pn_status run(pn_target *target, pn_program *base, const int64_t *arguments,
                     const pn_thread_id *threads, pn_buffer *const *inputs, pn_buffer **outputs,
                     pn_interval *times) {
    host_program *program = (host_program *)base;
    const pn_graph *graph = base->graph;
    host_job *job = create_job(program, arguments, threads);
    if (!job || create_outputs(graph, outputs) != PN_OK) {
        free(job);
        return pn_out_of_memory();
    }
    program->references++;
    job->frame.times = times;
    for (int i = 0, taken = 0; i < graph->node_count; i++) {
        if (graph->nodes[i]->primitive != PN_INPUT) continue;
        if (!graph->nodes[i]->is_donated) inputs[taken]->references++;
        job->inputs[taken] = inputs[taken];
        taken++;
    }
    for (int i = 0; i < graph->output_count; i++)
        job->outputs[i] = outputs[i];
    job->base.is_brief = program->plan.work < (double)BRIEF_WORK * program->plan.step_count;
    pn_ticket ticket = pn_queue_submit(&job->base);
    for (int i = 0; i < graph->output_count; i++)
        outputs[i]->ready = ticket;
    return PN_OK;
}

static void work_here(pn_target *target) { pn_queue_work_here(); }

static int kernel_of(const pn_program *program, int node) {
    return pn_step_of(&((const host_program *)program)->plan, node);
}

static bool run_stamp(pn_job *base, int64_t deadline) {
    stamp_job *job = (stamp_job *)base;
    job->time->start = job->time->end = pn_now();
    free(job);
    return true;
}

static pn_status stamp(pn_target *target, pn_interval *time) {
    stamp_job *job = malloc(sizeof *job);
    if (!job) return pn_out_of_memory();
    *job = (stamp_job){{run_stamp, .is_brief = true}, time};
    pn_queue_submit(&job->base);
    return PN_OK;
}

static pn_status set_threads(pn_target *target, int threads) {
    pn_queue_wait(pn_queue_last_ticket());
    PN_TRY(pn_pool_resize(threads));
    (void)snprintf(target->description, sizeof target->description, "%s, %d thread%s",
                   pn_isa_name(pn_isa_current()), threads, threads == 1 ? "" : "s");
    return PN_OK;
}

pn_status pn_host_open(const pn_target_options *options, pn_target **target) {
    static pn_target host = {
        .name = "host",
        .kernels = {[PN_ATTENTION] = UP_TO_F32,
                    [PN_ATTENTION_BACKWARD] = UP_TO_F32,
                    [PN_INT4_DOT] = UP_TO_F32,
                    [PN_FOURIER] = PN_ON_FLOATS,
                    [PN_GROUPED_DOT] = UP_TO_F32,
                    [PN_LAYER_NORM] = UP_TO_F32,
                    [PN_LAYER_NORM_BACKWARD] = UP_TO_F32,
                    [PN_DISTANCES] = 1 << PN_F32,
                    [PN_GATHER_GRID] = PN_ON_ALL,
                    [PN_FOURIER_COLUMNS] = PN_ON_FLOATS,
                    [PN_DEPTHWISE] = UP_TO_F32,
                    [PN_BILINEAR] = 1 << PN_F32,
                    [PN_GCD] = 1 << PN_I64,
                    [PN_TRUE_POSITIONS] = PN_ON_BOOL,
                    [PN_SPARSE_DOT] = UP_TO_F32 | PN_ON_FLOATS,
                    [PN_LSTM] = 1 << PN_F32,
                    [PN_LSTM_BACKWARD] = 1 << PN_F32},
        .limits.has_short_fourier = true,
        .runs_entries = true,
        .cuts = {.operator_bound = OPERATOR_BOUND,
                 .node_bound = NODE_BOUND,
                 .shortest_repeat = SHORTEST_REPEAT,
                 .early_flops = EARLY_FLOPS,
                 .cuts_before_promises = true,
                 .cuts_near_limit = true},
        .cache = {CACHED_PROGRAMS, CACHED_NODES},
        .calls_before_capture = 1, // so that sizes which come only once leave nothing behind
        .queue_depth = QUEUE_DEPTH,
        .ledger = &ledger,
        .upload = upload,
        .download = download,
        .fault_of = fault_of,
        .map = map,
        .create_error_buffer = create_error_buffer,
        .release_buffer = release_buffer,
        .compile = compile,
        .run = run,
        .work_here = work_here,
        .release_program = release_program,
        .kernel_of = kernel_of,
        .stamp = stamp,
        .last_ticket = last_ticket,
        .progress = progress,
        .wait = wait_for,
        .ticket_of = ticket_of,
        .set_threads = set_threads,
        .empty_cache = empty_cache,
        .measure_memory = measure_memory,
    };
    static const pn_primitive of_lapack[] = {
        PN_LU, PN_CHOLESKY, PN_SOLVE_TRIANGLE, PN_QR, PN_REFLECT, PN_SVD, PN_EIGH};
    if (pn_lapack_open(options->find_lapack)) {
        for (int i = 0; i < PN_LENGTH(of_lapack); i++)
            host.kernels[of_lapack[i]] = PN_ON_FLOATS;
        host.kernels[PN_EXCHANGE_ROWS] = 1 << PN_I64;
    }
    PN_TRY(set_threads(&host, options->threads));
    host.memory_bytes = options->limit_bytes ? options->limit_bytes : options->machine_bytes;
    pn_memory_set_limit(host.memory_bytes);
    *target = &host;
    return PN_OK;
}
