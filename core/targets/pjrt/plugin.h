// A PJRT plugin: a shared library, loaded and checked. The library is never unloaded.
#ifndef PN_PJRT_PLUGIN_H
#define PN_PJRT_PLUGIN_H

#include "targets/pjrt/abi.h"

typedef struct pn_plugin {
    const pjrt_api *api;
    int major_version, minor_version;
    size_t spare_bytes; // added to each structure's size, for the fields of an unknown version
} pn_plugin;

// A plugin that `wants_exact_sizes` refuses a structure that is larger than its own, where others
// refuse only a smaller one. The caller frees `*plugin` with free(), even after a failure.
pn_status pn_plugin_load(const char *path, bool wants_exact_sizes, pn_plugin **plugin);

// Fills in the header of `arguments`, and calls one function. The plugin's error becomes the
// message, after "`doing`: ".
pn_status pn_plugin_call(const pn_plugin *plugin, pjrt_function function, void *arguments,
                         const char *doing);
// Accepts NULL.
void pn_plugin_destroy(const pn_plugin *plugin, pjrt_function destructor, void *handle);
void pn_plugin_destroy_error(const pn_plugin *plugin, pjrt_error *error);
// What a run takes beyond its inputs, with the compiler's temporaries. False if that is unknown.
bool pn_plugin_memory_needed(const pn_plugin *plugin, void *executable, int64_t *bytes);

// The structures that a call's arguments point to. They borrow what they are given.
pjrt_program pn_mlir_program(const pn_plugin *plugin, const char *text, size_t length);
pjrt_layout pn_untiled_layout(const pn_plugin *plugin, const int64_t *minor_to_major, int rank);
pjrt_execute_options pn_default_execute_options(const pn_plugin *plugin);
// The caller sets the value.
pjrt_option pn_named_option(const char *name, int type);

#endif
