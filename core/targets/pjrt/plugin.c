// Loading a plugin, and calling it.
#include "targets/pjrt/plugin.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/integer.h"
#include "base/status.h"

static bool has_room_for(const pjrt_api *api, size_t functions) {
    return api->header.struct_size >= sizeof *api + functions * sizeof api->functions[0];
}

static pn_status check_version(const char *path, const pjrt_api *api) {
    if (!api || api->header.struct_size < sizeof *api)
        return pn_fail(PN_FAILED, "%s gave no PJRT function table", path);
    if (api->major_version != PJRT_MAJOR_VERSION || api->minor_version < PJRT_OLDEST_MINOR_VERSION)
        return pn_fail(PN_FAILED,
                       "%s has PJRT API version %d.%d; Ponte needs %d.%d or a later %d.x", path,
                       api->major_version, api->minor_version, PJRT_MAJOR_VERSION,
                       PJRT_OLDEST_MINOR_VERSION, PJRT_MAJOR_VERSION);
    // It put a new function in the middle, which 0.57 moved to the end.
    if (api->minor_version == 56)
        return pn_fail(
            PN_FAILED,
            "%s has PJRT API version 0.56, whose functions are out of order; install a later one",
            path);
    if (!has_room_for(api, PJRT_FUNCTIONS_NEEDED))
        return pn_fail(PN_FAILED, "%s has a PJRT function table too short for its version", path);
    return PN_OK;
}

static pn_status load(const char *path, bool wants_exact_sizes, pn_plugin *plugin) {
    if (access(path, F_OK) != 0) return pn_fail(PN_FAILED, "there is no PJRT plugin at %s", path);
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!library) return pn_fail(PN_FAILED, "the PJRT plugin does not load: %s", dlerror());
    const pjrt_api *(*get_api)(void);
    void *symbol = dlsym(library, "GetPjrtApi");
    if (!symbol) {
        dlclose(library);
        return pn_fail(PN_FAILED, "%s is not a PJRT plugin: it does not export GetPjrtApi", path);
    }
    memcpy((void *)&get_api, (const void *)&symbol, sizeof get_api);
    const pjrt_api *api = get_api();
    PN_TRY(check_version(path, api));
    bool needs_room = api->minor_version > PJRT_NEWEST_MINOR_VERSION && !wants_exact_sizes;
    *plugin = (pn_plugin){api, api->major_version, api->minor_version,
                          .spare_bytes = needs_room ? sizeof(pjrt_room) : 0};
    return pn_plugin_call(plugin, PJRT_PLUGIN_INITIALIZE, &(pjrt_handle){0},
                          "the PJRT plugin did not initialize");
}

// As it loads, XLA reads how much to log, and by default that is its every step.
pn_status pn_plugin_load(const char *path, bool wants_exact_sizes, pn_plugin **plugin) {
    *plugin = calloc(1, sizeof **plugin);
    if (!*plugin) return pn_out_of_memory();
    const char *level = "TF_CPP_MIN_LOG_LEVEL", *warnings_and_errors = "1";
    bool is_ours = !getenv(level) && setenv(level, warnings_and_errors, 0) == 0;
    pn_status status = load(path, wants_exact_sizes, *plugin);
    if (is_ours) (void)unsetenv(level);
    return status;
}

static pjrt_header header_for(const pn_plugin *plugin, size_t size) {
    return (pjrt_header){size + plugin->spare_bytes};
}

static void *with_header(const pn_plugin *plugin, pjrt_function function, pjrt_header *arguments) {
    *arguments = header_for(plugin, pjrt_arguments_size(function, plugin->minor_version));
    return arguments;
}

static pjrt_error *call(const pn_plugin *plugin, pjrt_function function, void *arguments) {
    pjrt_error *(*callee)(void *) = (pjrt_error * (*)(void *)) plugin->api->functions[function];
    return callee(with_header(plugin, function, arguments));
}

// The two functions that cannot fail return nothing.
static void call_infallible(const pn_plugin *plugin, pjrt_function function, void *arguments) {
    ((void (*)(void *))plugin->api->functions[function])(with_header(plugin, function, arguments));
}

void pn_plugin_destroy_error(const pn_plugin *plugin, pjrt_error *error) {
    if (error) call_infallible(plugin, PJRT_ERROR_DESTROY, &(pjrt_handle){.handle = error});
}

pn_status pn_plugin_call(const pn_plugin *plugin, pjrt_function function, void *arguments,
                         const char *doing) {
    if (!has_room_for(plugin->api, function + 1) || !plugin->api->functions[function])
        return pn_fail(PN_FAILED, "%s: the plugin lacks PJRT function %d", doing, function);
    pjrt_error *error = call(plugin, function, arguments);
    if (!error) return PN_OK;
    pjrt_sequence message = {.handle = error};
    pjrt_handle code = {.handle = error};
    call_infallible(plugin, PJRT_ERROR_MESSAGE, &message);
    pn_plugin_destroy_error(plugin, call(plugin, PJRT_ERROR_CODE, &code));
    bool is_exhausted = code.code == PJRT_RESOURCE_EXHAUSTED;
    pn_set_error_message("%s%s: %.*s", is_exhausted ? "out of memory; " : "", doing,
                         (int)pn_least((int64_t)message.count, PN_MESSAGE_BYTES),
                         (const char *)message.items);
    pn_plugin_destroy_error(plugin, error);
    return is_exhausted ? PN_OUT_OF_MEMORY : PN_FAILED;
}

void pn_plugin_destroy(const pn_plugin *plugin, pjrt_function destructor, void *handle) {
    if (!handle) return;
    pn_plugin_destroy_error(plugin, call(plugin, destructor, &(pjrt_handle){.handle = handle}));
}

pjrt_program pn_mlir_program(const pn_plugin *plugin, const char *text, size_t length) {
    return (pjrt_program){header_for(plugin, PJRT_SIZE(pjrt_program, format_length)), .code = text,
                          .code_length = length, .format = "mlir", .format_length = 4};
}

pjrt_layout pn_untiled_layout(const pn_plugin *plugin, const int64_t *minor_to_major, int rank) {
    size_t tiled_size = PJRT_SIZE(pjrt_layout, tile_count) - offsetof(pjrt_layout, tiled_header);
    return (pjrt_layout){header_for(plugin, PJRT_SIZE(pjrt_layout, kind)),
                         .tiled_header = {tiled_size}, .minor_to_major = minor_to_major,
                         .rank = (size_t)rank};
}

pjrt_execute_options pn_default_execute_options(const pn_plugin *plugin) {
    size_t size = pjrt_execute_options_size(plugin->minor_version);
    return (pjrt_execute_options){header_for(plugin, size)};
}

pjrt_option pn_named_option(const char *name, int type) {
    return (pjrt_option){.header = {PJRT_SIZE(pjrt_option, count)},
                         .name = name,
                         .name_length = strlen(name),
                         .type = type,
                         .count = 1};
}

bool pn_plugin_memory_needed(const pn_plugin *plugin, void *executable, int64_t *bytes) {
    pjrt_executable_memory call = {.executable = executable};
    pn_status status = pn_plugin_call(plugin, PJRT_EXECUTABLE_MEMORY, &call, "no statistics");
    *bytes = call.output_bytes - call.aliased_bytes + call.temporary_bytes;
    return status == PN_OK && call.output_bytes > 0;
}
