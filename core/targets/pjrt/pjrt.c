// The PJRT target: one device of any plugin, behind target.h. Running a program only queues it.
#include "targets/pjrt/pjrt.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/integer.h"
#include "base/status.h"
#include "targets/pjrt/graphs.h"
#include "targets/pjrt/queue.h"
#include "targets/pjrt/repad.h"
#include "targets/pjrt/trace.h"

enum {
    CACHED_PROGRAMS = 512,
    CACHED_NODES = 1 << 20,
    CACHED_VARIANTS = 32,     // an executable takes megabytes
    PICKED_BYTES = 256 << 10, // fetching that costs less than compiling a program to pick from it
    QUEUE_DEPTH = 48,
    MOST_COMPILERS = 8,
};

typedef struct pjrt_target {
    pn_target base;
    pn_client client;
    pn_compiler compiler;
    pn_device_memory device;
    pn_run_queue queue;
    pn_seat seat;
    int compilers_to_start;
    int64_t peak_reserved; // of the times that it was measured
} pjrt_target;

static pn_run_queue *queue_of(pn_target *target) { return &((pjrt_target *)target)->queue; }

static void stop(pn_target *target) { pn_run_queue_stop(queue_of(target)); }

static pn_ticket last_ticket(pn_target *target) { return queue_of(target)->submitted; }

static pn_ticket progress(pn_target *target) {
    pn_run_queue *queue = queue_of(target);
    pn_run_queue_wait(queue, queue->launched, 0);
    return queue->finished;
}

static bool wait_for(pn_target *target, pn_ticket ticket, int64_t deadline) {
    return pn_run_queue_wait(queue_of(target), ticket, deadline);
}

static bool wait_for_launch(pn_target *target, pn_ticket ticket, int64_t deadline) {
    return pn_run_queue_wait_for_launch(queue_of(target), ticket, deadline);
}

static pn_ticket ticket_of(const pn_buffer *buffer) { return buffer->ready; }

// With `done`, the plugin may read `data` until that event.
static pn_status upload_until(pn_target *target, const void *data, pn_dtype dtype, int rank,
                              const int64_t *sizes, pn_buffer **buffer, pjrt_event **done) {
    pn_device_memory *device = &((pjrt_target *)target)->device;
    pjrt_buffer *memory;
    *buffer = pn_buffer_create(device, dtype, rank, sizes);
    if (!*buffer) return pn_out_of_memory();
    pn_status status = pn_device_memory_admit(device, (*buffer)->bytes);
    if (status == PN_OK)
        status = pn_device_memory_upload(device, data, dtype, rank, sizes, &memory, done);
    if (status == PN_OK)
        pn_buffer_fill(device, *buffer, memory);
    else
        pn_buffer_stop_using(device, *buffer);
    return status;
}

static pn_status upload(pn_target *target, const void *data, pn_dtype dtype, int rank,
                        const int64_t *sizes, pn_buffer **buffer) {
    return upload_until(target, data, dtype, rank, sizes, buffer, NULL);
}

static pn_status download(pn_target *target, pn_buffer *buffer, void *data) {
    wait_for(target, buffer->ready, PN_NO_DEADLINE);
    bool is_stalled = buffer->ready > queue_of(target)->finished;
    pn_fault *fault = is_stalled ? queue_of(target)->stall : pn_buffer_fault(buffer);
    if (fault) return pn_fault_raise(fault);
    return pn_buffer_download(&((pjrt_target *)target)->device, buffer, data);
}

static pn_status create_empty_run(pn_target *target, pn_run **run) {
    PN_TRY(pn_run_queue_start(queue_of(target)));
    return pn_run_create_empty(&((pjrt_target *)target)->device, run);
}

// The copy starts at once, beside whatever is running. Only its end takes a place in the queue.
static pn_status start_upload(pn_target *target, const void *data, pn_dtype dtype, int rank,
                              const int64_t *sizes, pn_buffer **buffer, pn_ticket *done) {
    pn_run *made;
    PN_TRY(create_empty_run(target, &made));
    pn_status status = upload_until(target, data, dtype, rank, sizes, buffer, &made->done);
    if (status == PN_OK)
        *done = pn_run_queue_add(queue_of(target), made);
    else
        pn_run_free(made);
    return status;
}

static pn_status queue_download(pn_target *target, pn_buffer *buffer, void *data, pn_ticket *done) {
    pn_run *made;
    PN_TRY(create_empty_run(target, &made));
    pn_status status = pn_run_make_download(made, buffer, data);
    if (status == PN_OK)
        *done = pn_run_queue_add(queue_of(target), made);
    else
        pn_run_free(made);
    return status;
}

static const pn_padding *padding_of(const pn_buffer *buffer) { return &buffer->padding; }

// The error buffer of last resort has no bytes, and stands for arrays of any shape.
static void set_padding(pn_buffer *buffer, const pn_padding *padding) {
    if (buffer->bytes > 0) buffer->padding = *padding;
}

static bool needs_repadding(pn_target *target, const pn_buffer *buffer) {
    return buffer->ready <= queue_of(target)->finished && buffer->original;
}

static void retain_buffer(pn_buffer *buffer) { buffer->users++; }

// Only more padding is refused at the limit. Taking it off is the way to go on without it.
static pn_status repad(pn_target *target, pn_buffer *source, const pn_value *like,
                       const pn_padding *padding, pn_buffer **buffer) {
    pn_run *made;
    if (padding->count > 0)
        PN_TRY(pn_device_memory_admit(&((pjrt_target *)target)->device, pn_bytes_of(like)));
    PN_TRY(create_empty_run(target, &made));
    pn_status status = pn_run_make_repadding(made, source, like, padding, buffer);
    if (status == PN_OK)
        pn_run_queue_add(queue_of(target), made);
    else
        pn_run_free(made);
    return status;
}

static bool lock_pages(pn_target *target, void *data, int64_t bytes) {
    return pn_client_map_for_dma(&((pjrt_target *)target)->client, data, bytes);
}

static void unlock_pages(pn_target *target, void *data) {
    pn_client_unmap_for_dma(&((pjrt_target *)target)->client, data);
}

static pn_status start_trace(pn_target *target, pn_trace **trace) {
    return pn_trace_start(((pjrt_target *)target)->client.plugin, trace);
}

static pn_buffer *create_error_buffer(pn_target *target, pn_fault *fault, const pn_value *like) {
    static pn_buffer last_resort = {.users = 1, .references = 1};
    pn_buffer *buffer =
        pn_buffer_create(&((pjrt_target *)target)->device, like->dtype, like->rank, like->sizes);
    if (!buffer) (buffer = &last_resort)->users++;
    buffer->fault = buffer == &last_resort ? pn_fault_for_no_memory() : pn_fault_retain(fault);
    return buffer;
}

static void release_buffer(pn_target *target, pn_buffer *buffer) {
    pn_buffer_stop_using(&((pjrt_target *)target)->device, buffer);
}

static pn_status compile(pn_target *target, pn_graph *graph, const char *dump_path,
                         pn_program **program) {
    pjrt_target *t = (pjrt_target *)target;
    pn_executable *executable;
    // A device that is never used gets no threads.
    for (; t->compilers_to_start > 0; t->compilers_to_start--)
        PN_TRY(pn_compiler_add_thread(&t->compiler));
    PN_TRY(pn_run_queue_start(&t->queue));
    PN_TRY(pn_compiler_submit(&t->compiler, graph, dump_path, target->works_ahead, &executable));
    target->programs_ahead += target->works_ahead;
    *program = &executable->base;
    return PN_OK;
}

static pn_status await_compile(pn_target *target, pn_program *program) {
    return pn_compiler_wait(&((pjrt_target *)target)->compiler, (pn_executable *)program);
}

static void release_program(pn_target *target, pn_program *program) {
    pn_executable_release(&((pjrt_target *)target)->compiler, (pn_executable *)program);
}

static pn_status run(pn_target *target, pn_program *program, const int64_t *arguments,
                     const pn_thread_id *threads, pn_buffer *const *inputs, pn_buffer **outputs,
                     pn_interval *times) {
    pjrt_target *t = (pjrt_target *)target;
    pn_run *made;
    if (t->queue.stall) return pn_fault_raise(t->queue.stall);
    PN_TRY(pn_run_create(&t->compiler, &t->device, (pn_executable *)program, arguments, threads,
                         inputs, outputs, &made));
    made->time = times;
    made->executable->is_wanted = true;
    pn_run_queue_add(&t->queue, made);
    return PN_OK;
}

static pn_status stamp(pn_target *target, pn_interval *time) {
    pn_run *made;
    PN_TRY(create_empty_run(target, &made));
    made->time = time;
    pn_run_queue_add(queue_of(target), made);
    return PN_OK;
}

static pn_status queue_ballot(pn_target *target, const pn_motion *motion, pn_fault *fault) {
    pn_run *made;
    PN_TRY(create_empty_run(target, &made));
    made->motion = *motion;
    made->objection = pn_fault_retain(fault);
    pn_run_queue_add(queue_of(target), made);
    return PN_OK;
}

static void measure_memory(pn_target *target, pn_memory_usage *usage, bool resets_peak) {
    pjrt_target *t = (pjrt_target *)target;
    pjrt_memory reported;
    if (resets_peak) t->device.peak = t->device.in_use;
    *usage = (pn_memory_usage){t->device.in_use, t->device.peak, t->device.in_use};
    if (pn_client_memory(&t->client, &reported))
        usage->reserved = pn_greatest(usage->in_use, reported.bytes_in_use);
    if (resets_peak) t->peak_reserved = 0;
    t->peak_reserved = pn_greatest(t->peak_reserved, pn_greatest(usage->peak, usage->reserved));
    usage->peak_reserved = t->peak_reserved;
}

// The ranks of a job share compiles, and so do the devices of a process. Any other process may be
// suspended in the middle of one, and is not waited for.
static int cohort_of(const pjrt_target *t) {
    return t->seat.has_own_chip ? 0 : t->client.device_count > 1 ? (int)getpid() : -1;
}

static void describe(pjrt_target *t, const pn_vendor *vendor, const pn_target_options *options) {
    pjrt_memory reported;
    bool has_own_memory = pn_client_memory(&t->client, &reported) && reported.limit_bytes.is_set &&
                          reported.limit_bytes.value > 0;
    int64_t capacity = has_own_memory ? reported.limit_bytes.value : options->machine_bytes;
    t->base = (pn_target){
        .name = vendor->name,
        .changed_variable = vendor->default_flag ? vendor->flags_variable : NULL,
        .chip_id = (int)t->client.device_id,
        .has_joined_ranks = t->seat.store != NULL,
        .why_alone = t->seat.why_alone[0] ? t->seat.why_alone : NULL,
        .cache = {CACHED_PROGRAMS, CACHED_NODES, CACHED_VARIANTS,
                  .maps_kernels = t->client.options.is_for_cpu},
        .picked_bytes = PICKED_BYTES,
        .queue_depth = QUEUE_DEPTH,
        .ledger = &t->queue.ledger,
        .memory_bytes = options->limit_bytes ? options->limit_bytes : capacity,
        .upload = upload,
        .download = download,
        .start_upload = start_upload,
        .queue_download = queue_download,
        .lock_pages = lock_pages,
        .unlock_pages = unlock_pages,
        .fault_of = pn_buffer_fault,
        .create_error_buffer = create_error_buffer,
        .release_buffer = release_buffer,
        .compile = compile,
        .await_compile = await_compile,
        .run = run,
        .release_program = release_program,
        .stamp = stamp,
        .start_trace = start_trace,
        .end_trace = pn_trace_end,
        .queue_ballot = queue_ballot,
        .wait_for_launch = wait_for_launch,
        .last_ticket = last_ticket,
        .progress = progress,
        .wait = wait_for,
        .ticket_of = ticket_of,
        .stop = stop,
        .measure_memory = measure_memory,
    };
    if (!options->never_pads) {
        t->base.padding_of = padding_of;
        t->base.set_padding = set_padding;
        t->base.repad = repad;
        t->base.needs_repadding = needs_repadding;
        t->base.retain_buffer = retain_buffer;
    }
    (void)snprintf(t->base.description, sizeof t->base.description, "%s, PJRT %d.%d",
                   t->client.device_kind, t->client.plugin->major_version,
                   t->client.plugin->minor_version);
    t->device =
        (pn_device_memory){&t->client, vendor->dialect.narrowed_dtypes, t->base.memory_bytes};
    t->compiler = (pn_compiler){.client = &t->client,
                                .target = &t->base,
                                .cache = {options->cache_folder, PN_DISK_CACHE_BYTES},
                                .cohort = cohort_of(t)};
    int capability =
        vendor->cudnn_attention_capability ? pn_client_compute_capability(&t->client) : 0;
    t->compiler.dialect = pn_shape_graphs_for(&t->base, vendor, capability, options);
    t->queue = (pn_run_queue){&t->client, &t->compiler, options->notify};
    t->compilers_to_start = (int)pn_least(options->threads, MOST_COMPILERS);
}

static pn_status open_each(pjrt_target *all, const pn_client *client, const pn_seat *seat,
                           const pn_target_options *options, pn_targets *targets) {
    for (int i = 0; i < targets->count; i++) {
        pjrt_target *t = &all[i];
        t->client = *client;
        t->seat = *seat;
        if (i > 0) PN_TRY(pn_client_select(&t->client, i));
        describe(t, client->vendor, options);
        pn_run_queue_open(&t->queue);
        pn_compiler_open(&t->compiler);
        targets->each[i] = &t->base;
    }
    while (seat->has_own_chip && targets->count < pn_rank_device_count(options))
        targets->each[targets->count++] = &all->base;
    return PN_OK;
}

pn_status pn_pjrt_open(const pn_vendor *vendor, const char *path, const pn_target_options *options,
                       pn_targets *targets) {
    pn_seat seat;
    PN_TRY(pn_rank_take_seat(vendor, options, "", &seat));
    pn_client client = {0};
    pjrt_target *all = NULL;
    pn_status status = pn_client_open(&client, vendor, path, options->device_count, &seat);
    if (status == PN_OK) {
        targets->count = seat.has_own_chip ? 1 : (int)pn_least(client.device_count, PN_MAX_DEVICES);
        all = calloc((size_t)targets->count, sizeof *all);
        status = all ? open_each(all, &client, &seat, options, targets) : pn_out_of_memory();
    }
    if (status == PN_OK) return PN_OK; // NOLINT(clang-analyzer-unix.Malloc): `targets` has them
    pn_client_close(&client);
    free(all);
    return status;
}
