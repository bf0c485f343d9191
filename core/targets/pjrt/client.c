// Each function fills one of PJRT's structures and makes the call.
#include "targets/pjrt/client.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/status.h"
#include "targets/pjrt/discovery.h"
#include "targets/pjrt/graphs.h"
#include "targets/pjrt/key_value.h"

static pn_status ask_for_sequence(const pn_client *client, pjrt_function function, void *handle,
                                  pjrt_sequence *sequence) {
    *sequence = (pjrt_sequence){.handle = handle};
    return pn_plugin_call(client->plugin, function, sequence, "the plugin did not describe itself");
}

static pn_status ask_for_handle(const pn_client *client, pjrt_function function, void *handle,
                                void **answer) {
    pjrt_handle question = {.handle = handle};
    PN_TRY(
        pn_plugin_call(client->plugin, function, &question, "the plugin did not describe itself"));
    *answer = question.owned;
    return PN_OK;
}

static pn_status serialize(const pn_client *client, pjrt_function function, void *handle,
                           pn_text *bytes) {
    pjrt_serialize call = {.handle = handle};
    PN_TRY(pn_plugin_call(client->plugin, function, &call, "the plugin did not serialize"));
    pn_put_bytes(bytes, call.bytes, (int64_t)call.count);
    if (call.release) call.release(call.owner);
    return bytes->status;
}

enum { MOST_OPTIONS = 6 };

static pjrt_option *add_option(pjrt_option *options, size_t *count, const char *name, int type) {
    options[*count] = pn_named_option(name, type);
    return &options[(*count)++];
}

static size_t choose_options(const pn_vendor *vendor, int device_count, const pn_seat *seat,
                             pjrt_option *options) {
    size_t count = 0;
    if (vendor->preallocates) {
        add_option(options, &count, "preallocate", PJRT_OPTION_BOOL)->flag = false;
        // The plugin would stop at three quarters. The rest is for the driver and the libraries.
        add_option(options, &count, "memory_fraction", PJRT_OPTION_FLOAT)->real = 0.95f;
    }
    if (vendor->device_count_option)
        add_option(options, &count, vendor->device_count_option, PJRT_OPTION_INTEGER)->integer =
            device_count;
    if (vendor->ranks.by_options && seat->has_own_chip)
        add_option(options, &count, "visible_devices", PJRT_OPTION_INTEGERS)->integers =
            &seat->chip;
    if (vendor->ranks.by_options && seat->store) {
        add_option(options, &count, "node_id", PJRT_OPTION_INTEGER)->integer = seat->job.rank;
        add_option(options, &count, "num_nodes", PJRT_OPTION_INTEGER)->integer = seat->job.size;
    }
    return count;
}

static pn_status create(pn_client *client, const pn_vendor *vendor, int device_count,
                        const pn_seat *seat) {
    pjrt_option options[MOST_OPTIONS];
    pjrt_client_create call = {.options = options};
    call.option_count = choose_options(vendor, device_count, seat, options);
    if (vendor->ranks.by_options && seat->store) pn_offer_store(&call, seat->store);
    PN_TRY(pn_plugin_call(client->plugin, PJRT_CLIENT_CREATE, &call, "the plugin found no device"));
    client->client = call.client;
    pjrt_sequence devices, kind;
    void *description;
    PN_TRY(ask_for_sequence(client, PJRT_CLIENT_DEVICES, client->client, &devices));
    if (devices.count == 0) return pn_fail(PN_FAILED, "the plugin found no device");
    client->devices = (pjrt_device *const *)devices.items;
    client->device_count = (int)devices.count;
    PN_TRY(pn_client_select(client, 0));
    PN_TRY(ask_for_handle(client, PJRT_DEVICE_DESCRIPTION, client->device, &description));
    PN_TRY(ask_for_sequence(client, PJRT_DESCRIPTION_KIND, description, &kind));
    (void)snprintf(client->device_kind, sizeof client->device_kind, "%.*s", (int)kind.count,
                   (const char *)kind.items);
    client->options = pn_compile_options_of(vendor);
    client->options.is_for_cpu = strcmp(client->device_kind, "cpu") == 0;
    if (seat->store) client->options.unwanted_flags[1] = vendor->ranks.unwanted_flag;
    return PN_OK;
}

// Code for a CPU is compiled for this very processor, and a home folder may serve many machines.
static void put_processor(pn_text *identity) {
    FILE *file = fopen("/proc/cpuinfo", "r");
    if (!file) return;
    char line[4096];
    while (fgets(line, sizeof line, file) && line[0] != '\n')
        if (strncmp(line, "flags", 5) == 0 || strncmp(line, "Features", 8) == 0)
            pn_put(identity, "%s", line);
    (void)fclose(file);
}

static void put_variable(pn_text *identity, const char *name) {
    const char *flags = getenv(name);
    pn_put(identity, "%s=%s\n", name, flags ? flags : "");
}

static pn_status identify(pn_client *client, const pn_vendor *vendor, const char *path) {
    pn_text *identity = &client->identity;
    pjrt_sequence version;
    struct stat library = {0};
    PN_TRY(ask_for_sequence(client, PJRT_CLIENT_PLATFORM_VERSION, client->client, &version));
    (void)stat(path,
               &library); // some plugins report no real version, but a new build has a new size
    pn_put(identity, "%s %s, API %d, %" PRId64 " bytes, %.*s\n", vendor->name, client->device_kind,
           client->plugin->minor_version, (int64_t)library.st_size, (int)version.count,
           (const char *)version.items);
    put_variable(identity, "XLA_FLAGS");
    if (client->options.is_for_cpu) put_processor(identity);
    void *topology; // optional in PJRT; without it, the device's kind has to do
    if (ask_for_handle(client, PJRT_CLIENT_TOPOLOGY, client->client, &topology) == PN_OK &&
        topology)
        (void)serialize(client, PJRT_TOPOLOGY_SERIALIZE, topology, identity);
    return identity->status;
}

// Neuron reads its variable and looks for its compiler at every compile, and either may change.
void pn_client_put_identity(const pn_client *client, pn_text *key) {
    pn_put_bytes(key, client->identity.data, client->identity.length);
    if (client->vendor->flags_variable) put_variable(key, client->vendor->flags_variable);
    pn_vendor_put_compiler_version(client->vendor, key);
}

static pn_status add_default_flag(const pn_vendor *vendor, const char *flag) {
    if (!flag) return PN_OK;
    const char *given = getenv(vendor->flags_variable);
    pn_text name = {0}, flags = {0};
    pn_put(&name, "%.*s", (int)strcspn(flag, "="), flag);
    pn_put(&flags, "%s%s%s", flag, given ? " " : "", given ? given : "");
    bool succeeds =
        name.status == PN_OK && flags.status == PN_OK &&
        ((given && strstr(given, name.data)) || setenv(vendor->flags_variable, flags.data, 1) == 0);
    pn_text_free(&name);
    pn_text_free(&flags);
    return succeeds ? PN_OK : pn_out_of_memory();
}

pn_status pn_client_open(pn_client *client, const pn_vendor *vendor, const char *path,
                         int device_count, const pn_seat *seat) {
    client->vendor = vendor;
    PN_TRY(add_default_flag(vendor, vendor->default_flag));
    if (seat->store) PN_TRY(add_default_flag(vendor, vendor->ranks.default_flag));
    PN_TRY(pn_plugin_load(path, vendor->wants_exact_sizes, &client->plugin));
    PN_TRY(create(client, vendor, device_count, seat));
    return identify(client, vendor, path);
}

void pn_client_close(pn_client *client) {
    pn_plugin_destroy(client->plugin, PJRT_CLIENT_DESTROY, client->client);
    free(client->plugin);
    pn_text_free(&client->identity);
    *client = (pn_client){0};
}

pn_status pn_client_select(pn_client *client, int device) {
    pjrt_handle id = {0};
    client->device = client->devices[device];
    PN_TRY(ask_for_handle(client, PJRT_DEVICE_DESCRIPTION, client->device, &id.handle));
    PN_TRY(pn_plugin_call(client->plugin, PJRT_DESCRIPTION_ID, &id, "a device has no id"));
    client->device_id = id.code;
    return PN_OK;
}

int pn_client_compute_capability(const pn_client *client) {
    static const char name[] = "compute_capability";
    pjrt_attributes call = {0};
    if (ask_for_handle(client, PJRT_DEVICE_DESCRIPTION, client->device, &call.description) !=
            PN_OK ||
        pn_plugin_call(client->plugin, PJRT_DESCRIPTION_ATTRIBUTES, &call, "no answer") != PN_OK)
        return 0;
    for (const pjrt_option *item = call.items; item < call.items + call.count; item++) {
        if (item->type != PJRT_OPTION_STRING || item->name_length != strlen(name) ||
            memcmp(item->name, name, item->name_length) != 0)
            continue;
        char version[16]; // such as "9.0"
        (void)snprintf(version, sizeof version, "%.*s", (int)item->count, item->string);
        return (int)strtol(version, NULL, 10);
    }
    return 0;
}

bool pn_client_memory(const pn_client *client, pjrt_memory *memory) {
    *memory = (pjrt_memory){.device = client->device};
    return pn_plugin_call(client->plugin, PJRT_DEVICE_MEMORY, memory, "no statistics") == PN_OK;
}

bool pn_client_on_ready(const pn_client *client, pjrt_event *event,
                        void (*callback)(pjrt_error *error, void *context), void *context) {
    pjrt_on_ready call = {.event = event, .callback = callback, .context = context};
    return event &&
           pn_plugin_call(client->plugin, PJRT_EVENT_ON_READY, &call, "no answer") == PN_OK;
}

bool pn_client_is_deleted(const pn_client *client, pjrt_buffer *buffer) {
    pjrt_handle call = {.handle = buffer};
    return pn_plugin_call(client->plugin, PJRT_BUFFER_IS_DELETED, &call, "no answer") == PN_OK &&
           call.flag;
}

bool pn_client_memory_needed(const pn_client *client, pjrt_loaded *loaded, int64_t *bytes) {
    void *executable;
    if (ask_for_handle(client, PJRT_LOADED_EXECUTABLE, loaded, &executable) != PN_OK) return false;
    bool is_known = pn_plugin_memory_needed(client->plugin, executable, bytes);
    pn_plugin_destroy(client->plugin, PJRT_EXECUTABLE_DESTROY, executable);
    return is_known;
}

pn_status pn_client_await(const pn_client *client, pjrt_event *event, const char *doing) {
    if (!event) return PN_OK;
    pn_status status =
        pn_plugin_call(client->plugin, PJRT_EVENT_AWAIT, &(pjrt_handle){.handle = event}, doing);
    pn_plugin_destroy(client->plugin, PJRT_EVENT_DESTROY, event);
    return status;
}

pn_status pn_client_upload(const pn_client *client, const void *data, pn_dtype dtype, int rank,
                           const int64_t *sizes, pjrt_buffer **buffer, pjrt_event **done) {
    static const int types[PN_DTYPE_COUNT] = {
        [PN_BOOL] = 1, [PN_I8] = 2,   [PN_I16] = 3,   [PN_I32] = 4, [PN_I64] = 5,
        [PN_U8] = 6,   [PN_U16] = 7,  [PN_U32] = 8,   [PN_U64] = 9, [PN_F16] = 10,
        [PN_F32] = 11, [PN_F64] = 12, [PN_BF16] = 13,
    };
    pjrt_upload call = {.client = client->client,
                        .data = data,
                        .type = types[dtype],
                        .sizes = sizes,
                        .rank = (size_t)rank,
                        .semantics = done ? PJRT_COPY_UNTIL_DONE : PJRT_COPY_DURING_CALL,
                        .device = client->device};
    PN_TRY(pn_plugin_call(client->plugin, PJRT_CLIENT_UPLOAD, &call, "an upload failed"));
    if (done)
        *done = call.done;
    else
        pn_plugin_destroy(client->plugin, PJRT_EVENT_DESTROY, call.done);
    *buffer = call.buffer;
    return PN_OK;
}

pn_status pn_client_start_download(const pn_client *client, pjrt_buffer *buffer, int rank,
                                   void *data, int64_t bytes, pjrt_event **done) {
    int64_t minor_to_major[PN_MAX_RANK + 1];
    for (int i = 0; i < rank; i++)
        minor_to_major[i] = rank - 1 - i;
    pjrt_layout row_major = pn_untiled_layout(client->plugin, minor_to_major, rank);
    pjrt_download call = {
        .buffer = buffer, .layout = &row_major, .data = data, .bytes = (size_t)bytes};
    PN_TRY(pn_plugin_call(client->plugin, PJRT_BUFFER_DOWNLOAD, &call, "a download failed"));
    *done = call.done;
    return PN_OK;
}

pn_status pn_client_download(const pn_client *client, pjrt_buffer *buffer, int rank, void *data,
                             int64_t bytes) {
    pjrt_event *done;
    PN_TRY(pn_client_start_download(client, buffer, rank, data, bytes, &done));
    return pn_client_await(client, done, "a download failed");
}

bool pn_client_map_for_dma(const pn_client *client, void *data, int64_t bytes) {
    pjrt_sequence call = {.handle = client->client, .items = data, .count = (size_t)bytes};
    return pn_plugin_call(client->plugin, PJRT_CLIENT_DMA_MAP, &call, "no mapping") == PN_OK;
}

void pn_client_unmap_for_dma(const pn_client *client, void *data) {
    pjrt_sequence call = {.handle = client->client, .items = data};
    (void)pn_plugin_call(client->plugin, PJRT_CLIENT_DMA_UNMAP, &call, "no mapping");
}

pn_status pn_client_compile(const pn_client *client, const pn_text *mlir, const pn_text *options,
                            pjrt_loaded **loaded) {
    pjrt_program program = pn_mlir_program(client->plugin, mlir->data, (size_t)mlir->length);
    pjrt_compile call = {.client = client->client,
                         .program = &program,
                         .options = options->data,
                         .options_length = (size_t)options->length};
    PN_TRY(
        pn_plugin_call(client->plugin, PJRT_CLIENT_COMPILE, &call,
                       "the plugin's compiler rejected a graph (PONTE_DUMP writes each one out)"));
    *loaded = call.loaded;
    return PN_OK;
}

pn_status pn_client_serialize(const pn_client *client, pjrt_loaded *loaded, pn_text *bytes) {
    void *executable;
    PN_TRY(ask_for_handle(client, PJRT_LOADED_EXECUTABLE, loaded, &executable));
    pn_status status = serialize(client, PJRT_EXECUTABLE_SERIALIZE, executable, bytes);
    pn_plugin_destroy(client->plugin, PJRT_EXECUTABLE_DESTROY, executable);
    return status;
}

static bool is_loaded_here(const pn_client *client, pjrt_loaded *loaded) {
    pjrt_sequence devices;
    if (ask_for_sequence(client, PJRT_LOADED_DEVICES, loaded, &devices) != PN_OK) return false;
    for (size_t i = 0; i < devices.count; i++)
        if (((pjrt_device *const *)devices.items)[i] == client->device) return true;
    return false;
}

pn_status pn_client_deserialize(const pn_client *client, const pn_text *bytes,
                                const pn_text *options, pjrt_loaded **loaded) {
    pjrt_deserialize call = {.client = client->client,
                             .bytes = bytes->data,
                             .count = (size_t)bytes->length,
                             .options = options->data,
                             .options_length = (size_t)options->length};
    PN_TRY(pn_plugin_call(client->plugin, PJRT_DESERIALIZE_AND_LOAD, &call, "loading failed"));
    if (is_loaded_here(client, call.loaded)) {
        *loaded = call.loaded;
        return PN_OK;
    }
    pn_plugin_destroy(client->plugin, PJRT_LOADED_DESTROY, call.loaded);
    return pn_fail(PN_FAILED, "the plugin loaded an executable on another device");
}

// Naming the device is optional in PJRT, and needed only where the process has other replicas too.
pn_status pn_client_execute(const pn_client *client, pjrt_loaded *loaded, bool has_replicas,
                            int input_count, pjrt_buffer *const *inputs, pjrt_buffer **outputs,
                            pjrt_event **done) {
    pjrt_execute_options options = pn_default_execute_options(client->plugin);
    pjrt_execute call = {.loaded = loaded,
                         .options = &options,
                         .inputs = &inputs,
                         .device_count = 1,
                         .input_count = (size_t)input_count,
                         .outputs = &outputs,
                         .done = done,
                         .device =
                             has_replicas && client->device_count > 1 ? client->device : NULL};
    return pn_plugin_call(client->plugin, PJRT_LOADED_EXECUTE, &call, "a program did not start");
}
