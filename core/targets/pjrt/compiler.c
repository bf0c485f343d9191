// Graphs compile side by side while Python records the next ones, so a first step waits for about
// the sum of its compiles divided by the number of cores.
#include "targets/pjrt/compiler.h"

#include <malloc.h>
#include <math.h>
#include <stdlib.h>

#include "base/folder.h"
#include "base/hash.h"
#include "base/status.h"
#include "base/thread.h"
#include "ir/group.h"
#include "ir/work.h"

enum { TINY_ELEMENTS = 16384, LONG_RUN_FLOPS = 2000000000, LONG_COMPILE_NANOSECONDS = 500000000 };

void pn_executable_release(const pn_compiler *compiler, pn_executable *executable) {
    if (--executable->references > 0) return;
    pn_plugin_destroy(compiler->client->plugin, PJRT_LOADED_DESTROY, executable->loaded);
    pn_stablehlo_free(&executable->module);
    pn_text_free(&executable->message);
    pn_text_free(&executable->dump_path);
    pn_graph_release(executable->base.graph);
    free(executable);
}

// Even unoptimized, such a graph runs in about the time that it takes to launch.
static bool is_tiny(const pn_graph *graph) {
    double work = 0;
    for (int i = 0; i < graph->node_count; i++) {
        const pn_value *node = graph->nodes[i];
        work += node->primitive == PN_CUSTOM || node->region ? INFINITY : (double)node->count;
    }
    return work <= TINY_ELEMENTS;
}

// Copying is about as quick unoptimized.
static bool only_concatenates(const pn_graph *graph) {
    for (int i = 0; i < graph->node_count; i++)
        if (pn_is_computed(graph->nodes[i]) && !pn_is_wide_concatenation(graph->nodes[i]))
            return false;
    return true;
}

// Milliseconds, on a CPU.
static bool is_long(const pn_graph *graph) {
    double flops = 0;
    for (int i = 0; i < graph->node_count; i++)
        flops += pn_product_flops(graph->nodes[i]) + 2 * (double)graph->nodes[i]->count;
    return flops > LONG_RUN_FLOPS;
}

// For a plugin that keeps no statistics: the outputs, less the donated inputs.
static int64_t growth(const pn_graph *graph) {
    int64_t bytes = 0;
    for (int i = 0; i < graph->node_count; i++) {
        const pn_value *node = graph->nodes[i];
        bytes += (node->is_output - node->is_donated) * pn_bytes_of(node);
    }
    return bytes;
}

// What an executable is made from and stored under, and what is stored.
typedef struct paperwork {
    pn_text options, key, payload;
} paperwork;

static void put_options(const pn_client *client, const pn_graph *graph, int64_t own_device,
                        pn_text *proto) {
    pn_compile_options options = client->options;
    options.is_tiny = is_tiny(graph) || only_concatenates(graph);
    if (graph->is_deterministic) options.wanted_flag = client->vendor->deterministic_flag;
    const pn_value *first = pn_first_collective(graph);
    int64_t pair[2];
    options.replica_count = 1;
    options.device_ids = &own_device;
    if (first && first->variant == PN_SEND) {
        const pn_collective *send = first->attributes;
        pair[0] = send->group->chips[send->source];
        pair[1] = send->group->chips[send->destination];
        options.replica_count = 2;
        options.device_ids = pair;
    } else if (first) {
        options.replica_count = pn_collective_of(first)->group->replica_count;
        options.device_ids = pn_collective_of(first)->group->replica_chips;
    }
    pn_put_compile_options(proto, options);
}

static pn_status prepare(const pn_compiler *compiler, pn_executable *executable, paperwork *p) {
    const pn_graph *graph = executable->base.graph;
    const pn_text *mlir = &executable->module.text;
    PN_TRY(pn_stablehlo_write(&executable->module, graph, &compiler->dialect, false));
    if (executable->dump_path.length > 0) PN_TRY(pn_write_file(executable->dump_path.data, mlir));
    PN_TRY(executable->dump_path.status);
    if (graph->has_collectives) executable->module_hash = pn_hash_bytes(mlir->data, mlir->length);
    put_options(compiler->client, graph, compiler->client->device_id, &p->options);
    return p->options.status;
}

static pn_status set_key(const pn_client *client, const pn_executable *executable,
                         int64_t device_id, pn_text *key) {
    pn_text_free(key);
    pn_client_put_identity(client, key);
    put_options(client, executable->base.graph, device_id, key);
    pn_put_bytes(key, executable->module.text.data, executable->module.text.length);
    return key->status;
}

static bool load(const pn_compiler *compiler, pn_executable *executable, paperwork *p) {
    bool is_loaded = pn_disk_cache_load(&compiler->cache, &p->key, &p->payload) &&
                     pn_client_deserialize(compiler->client, &p->payload, &p->options,
                                           &executable->loaded) == PN_OK;
    pn_text_free(&p->payload);
    return is_loaded;
}

static pn_status compile_and_store(pn_compiler *compiler, pn_executable *executable, paperwork *p) {
    const pn_client *client = compiler->client;
    compiler->target->compilations += !executable->is_ahead;
    PN_TRY(pn_client_compile(client, &executable->module.text, &p->options, &executable->loaded));
    if (compiler->cache.folder &&
        pn_client_serialize(client, executable->loaded, &p->payload) == PN_OK)
        pn_disk_cache_store(&compiler->cache, &p->key, &p->payload);
    return PN_OK;
}

// Devices share the entry of device 0, since a plugin is told at loading which one is meant. Where
// it cannot be told, or does not listen, each device has an entry of its own.
static pn_status load_or_compile(pn_compiler *compiler, pn_executable *executable, paperwork *p) {
    const pn_client *client = compiler->client;
    PN_TRY(prepare(compiler, executable, p));
    bool can_share = client->plugin->minor_version >= PJRT_LOADS_WITH_OPTIONS;
    PN_TRY(set_key(client, executable, can_share ? 0 : client->device_id, &p->key));
    pn_disk_claim claim = {.folder = -1, .file = -1};
    if (!pn_disk_cache_has(&compiler->cache, &p->key))
        claim = pn_disk_cache_claim(&compiler->cache, &p->key, compiler->cohort);
    if (pn_disk_cache_has(&compiler->cache, &p->key)) {
        pn_disk_cache_unclaim(&claim); // those who waited load side by side
        if (load(compiler, executable, p)) return PN_OK;
        PN_TRY(set_key(client, executable, client->device_id, &p->key));
        if (load(compiler, executable, p)) return PN_OK;
    }
    pn_status status = compile_and_store(compiler, executable, p);
    pn_disk_cache_unclaim(&claim);
    return status;
}

// A compile frees hundreds of megabytes between the pieces that it keeps, and glibc holds on to
// them.
static void return_free_pages(void) {
#ifdef __GLIBC__
    malloc_trim(0);
#endif
}

static void make_ready(pn_compiler *compiler, pn_executable *executable) {
    paperwork p = {0};
    executable->status = load_or_compile(compiler, executable, &p);
    executable->base.has_failed = executable->status != PN_OK;
    if (executable->status != PN_OK) pn_put(&executable->message, "%s", pn_error_message());
    if (executable->status == PN_OK &&
        !pn_client_memory_needed(compiler->client, executable->loaded, &executable->bytes_needed))
        executable->bytes_needed = growth(executable->base.graph);
    executable->is_long = is_long(executable->base.graph);
    pn_text_free(&p.options);
    pn_text_free(&p.key);
    pn_text_free(&p.payload);
}

// A program for the next bucket waits for those that some run needs.
static pn_executable *take_next(pn_compiler *compiler) {
    pn_executable *before = NULL, *next = compiler->first;
    for (; next && !next->is_wanted; next = next->next)
        before = next;
    if (!next) {
        before = NULL;
        next = compiler->first;
    }
    *(before ? &before->next : &compiler->first) = next->next;
    if (next == compiler->last) compiler->last = before;
    return next;
}

static void *work(void *context) {
    pn_compiler *compiler = context;
    for (;;) {
        pthread_mutex_lock(&compiler->lock);
        while (!compiler->first || compiler->is_stopped)
            pthread_cond_wait(&compiler->changed, &compiler->lock);
        pn_executable *executable = take_next(compiler);
        compiler->busy_threads++;
        pthread_mutex_unlock(&compiler->lock);

        int64_t start = pn_now();
        make_ready(compiler, executable);
        bool was_long = pn_now() - start > LONG_COMPILE_NANOSECONDS;

        pthread_mutex_lock(&compiler->lock);
        executable->is_ready = true;
        pthread_cond_broadcast(&compiler->changed);
        pthread_mutex_unlock(&compiler->lock);
        pn_executable_release(compiler, executable);

        pthread_mutex_lock(&compiler->lock);
        compiler->busy_threads--;
        if (compiler->is_stopped) pthread_cond_broadcast(&compiler->changed);
        pthread_mutex_unlock(&compiler->lock);
        if (was_long) return_free_pages();
    }
    return NULL;
}

void pn_compiler_open(pn_compiler *compiler) {
    pthread_mutex_init(&compiler->lock, NULL);
    pthread_cond_init(&compiler->changed, NULL);
}

pn_status pn_compiler_add_thread(pn_compiler *compiler) {
    return pn_thread_start(&(pthread_t){0}, work, compiler);
}

pn_status pn_compiler_submit(pn_compiler *compiler, pn_graph *graph, const char *dump_path,
                             bool is_ahead, pn_executable **executable) {
    pn_executable *made = malloc(sizeof *made);
    if (!made) return pn_out_of_memory();
    // One reference is the caller's, and one the queue's.
    *made = (pn_executable){{pn_graph_retain(graph), .kernel_count = 1},
                            .references = 2,
                            .is_ahead = is_ahead,
                            .is_wanted = !is_ahead};
    if (dump_path) pn_put(&made->dump_path, "%s.mlir", dump_path);
    *executable = made;
    pthread_mutex_lock(&compiler->lock);
    *(compiler->first ? &compiler->last->next : &compiler->first) = made;
    compiler->last = made;
    pthread_cond_broadcast(&compiler->changed);
    pthread_mutex_unlock(&compiler->lock);
    return PN_OK;
}

void pn_compiler_stop(pn_compiler *compiler) {
    pthread_mutex_lock(&compiler->lock);
    compiler->is_stopped = true;
    while (compiler->busy_threads > 0)
        pthread_cond_wait(&compiler->changed, &compiler->lock);
    pthread_mutex_unlock(&compiler->lock);
}

pn_status pn_compiler_wait(pn_compiler *compiler, const pn_executable *executable) {
    pthread_mutex_lock(&compiler->lock);
    while (!executable->is_ready)
        pthread_cond_wait(&compiler->changed, &compiler->lock);
    pthread_mutex_unlock(&compiler->lock);
    if (executable->status == PN_OK) return PN_OK;
    const char *message = executable->message.data;
    return pn_fail(executable->status, "%s", message ? message : "a graph did not compile");
}
