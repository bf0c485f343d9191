// The host computes any graph that a chip does. So it takes the chip's rules for graphs, and writes
// each one out on its way to the host's own compiler.
#include "targets/stand_in.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "base/folder.h"
#include "base/integer.h"
#include "base/list.h"
#include "base/status.h"
#include "ponte/ahead.h"
#include "stablehlo/program.h"
#include "targets/pjrt/graphs.h"

typedef struct entry {
    const pn_program *program; // a later one may have its address
    pn_written_program written;
} entry;

static const pn_vendor *vendor;
static const char *folder;
static pn_dialect dialect;
static pn_target host_itself;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static PN_LIST(entry) entries;

void pn_stand_in_for(const pn_chip *chip, const char *path) {
    vendor = pn_vendor_of(chip);
    folder = path;
}

int64_t pn_written_program_count(void) {
    pthread_mutex_lock(&lock);
    int64_t count = entries.count;
    pthread_mutex_unlock(&lock);
    return count;
}

pn_written_program pn_written_program_at(int64_t number) {
    pn_written_program written = {0};
    pthread_mutex_lock(&lock);
    if (number >= 0 && number < entries.count) written = entries.items[number].written;
    pthread_mutex_unlock(&lock);
    return written;
}

static void name_operators(const pn_graph *graph, pn_written_program *written) {
    char *names = written->operators, word[sizeof written->operators];
    for (int i = 0; i < graph->node_count; i++) {
        const pn_value *node = graph->nodes[i];
        if (!node->origin || !pn_is_computed(node)) continue;
        size_t length = strlen(names),
               more = (size_t)snprintf(word, sizeof word, "%s ", node->origin);
        if (length + more < sizeof word && !strstr(names, word))
            memcpy(names + length, word, more + 1);
    }
}

static pn_status write_file(const char *suffix, const pn_text *text) {
    char path[PN_PATH_BYTES + 32];
    (void)snprintf(path, sizeof path, "%s/%" PRId64 ".%s", folder, entries.count, suffix);
    PN_TRY(text->status);
    return pn_write_file(path, text);
}

static pn_status write_program(const pn_graph *graph) {
    pn_compile_options options = pn_compile_options_of(vendor);
    options.replica_count = 1;
    options.device_ids = &(int64_t){0};
    if (graph->is_deterministic) options.wanted_flag = vendor->deterministic_flag;
    pn_stablehlo module;
    pn_text proto = {0};
    pn_put_compile_options(&proto, options);
    pn_status status = pn_stablehlo_write(&module, graph, &dialect, false);
    if (status == PN_OK) status = write_file("mlir", &module.text);
    if (status == PN_OK) status = write_file("options", &proto);
    pn_stablehlo_free(&module);
    pn_text_free(&proto);
    return status;
}

// The host is given a custom kernel's C body, which is no use to a chip.
static bool has_custom_kernel(const pn_graph *graph) {
    for (int i = 0; i < graph->node_count; i++) {
        const pn_value *node = graph->nodes[i];
        if (node->primitive == PN_CUSTOM || (node->region && has_custom_kernel(node->region)))
            return true;
    }
    return false;
}

static pn_status compile(pn_target *host, pn_graph *graph, const char *dump_path,
                         pn_program **program) {
    pthread_mutex_lock(&lock);
    pn_status status = pn_list_reserve(&entries, 1);
    if (status == PN_OK && !has_custom_kernel(graph)) status = write_program(graph);
    if (status == PN_OK) status = host_itself.compile(host, graph, dump_path, program);
    if (status == PN_OK) {
        entries.items[entries.count] = (entry){*program};
        name_operators(graph, &entries.items[entries.count++].written);
    }
    pthread_mutex_unlock(&lock);
    return status;
}

static pn_status run(pn_target *host, pn_program *program, const int64_t *arguments,
                     const pn_thread_id *threads, pn_buffer *const *inputs, pn_buffer **outputs,
                     pn_interval *times) {
    pn_memory_usage usage;
    pn_target_drain(host); // so that earlier runs have let go of what they used
    host->measure_memory(host, &usage, false);
    pthread_mutex_lock(&lock);
    entry *own = &entries.items[entries.count - 1];
    while (own->program != program)
        own--;
    own->written.resident_bytes = pn_greatest(own->written.resident_bytes, usage.in_use);
    pthread_mutex_unlock(&lock);
    return host_itself.run(host, program, arguments, threads, inputs, outputs, times);
}

void pn_stand_in_if_asked(pn_target *host, const pn_target_options *options) {
    if (!vendor || host->compile == compile) return;
    host_itself = *host;
    dialect = pn_shape_graphs_for(host, vendor, vendor->absent_chip.compute_capability, options);
    for (int i = 0; i < PN_PRIMITIVE_COUNT; i++)
        host->kernels[i] &= host_itself.kernels[i];
    host->limits.has_short_fourier = host_itself.limits.has_short_fourier;
    host->calls_before_capture = 0;
    host->compile = compile;
    host->run = run;
}
