// A plugin's compiler, with a description of its chip in place of a client.
#include "ponte/ahead.h"

#include <stdlib.h>
#include <string.h>

#include "base/integer.h"
#include "base/status.h"
#include "targets/pjrt/discovery.h"
#include "targets/pjrt/plugin.h"

struct pn_chip_compiler {
    pn_plugin *plugin;
    void *topology;
};

static pn_status create_topology(pn_chip_compiler *compiler, const pn_topology *chip) {
    pjrt_option options[PN_LENGTH(chip->options)];
    pjrt_topology_create call = {
        .name = chip->name, .name_length = strlen(chip->name), .options = options};
    for (int i = 0; i < PN_LENGTH(options) && chip->options[i][0]; i++, call.option_count++) {
        options[i] = pn_named_option(chip->options[i][0], PJRT_OPTION_STRING);
        options[i].string = chip->options[i][1];
        options[i].count = strlen(options[i].string);
    }
    PN_TRY(pn_plugin_call(compiler->plugin, PJRT_TOPOLOGY_CREATE, &call,
                          "the plugin does not know the chip"));
    compiler->topology = call.topology;
    return PN_OK;
}

static pn_status load(pn_chip_compiler *compiler, const pn_vendor *vendor,
                      const char *const *folders, pn_text *path) {
    const pn_topology *chip = &vendor->absent_chip;
    if (!chip->name)
        return pn_fail(PN_REFUSED, "Ponte cannot use the %s plugin without a chip", vendor->name);
    if (!pn_vendor_find_library(vendor, folders, path))
        return pn_fail(PN_REFUSED, "its compiler is not installed: pip install %s",
                       vendor->install);
    PN_TRY(path->status);
    for (int i = 0; i < PN_LENGTH(chip->variables) && chip->variables[i][0]; i++)
        if (setenv(chip->variables[i][0], chip->variables[i][1], 1) != 0) return pn_out_of_memory();
    pn_vendor_load_dependencies(vendor, folders);
    PN_TRY(pn_plugin_load(path->data, vendor->wants_exact_sizes, &compiler->plugin));
    return create_topology(compiler, chip);
}

pn_status pn_chip_compiler_open(const pn_chip *chip, const char *const *package_folders,
                                pn_chip_compiler **compiler) {
    pn_chip_compiler *made = calloc(1, sizeof *made);
    if (!made) return pn_out_of_memory();
    pn_text path = {0};
    pn_status status = load(made, pn_vendor_of(chip), package_folders, &path);
    pn_text_free(&path);
    if (status == PN_OK) {
        *compiler = made;
        return PN_OK;
    }
    free(made->plugin);
    free(made);
    return status;
}

pn_status pn_compile_for_chip(const pn_chip_compiler *compiler, const char *module,
                              size_t module_bytes, const char *options, size_t options_bytes,
                              int64_t *bytes_needed) {
    pjrt_program program = pn_mlir_program(compiler->plugin, module, module_bytes);
    pjrt_compile_for_topology call = {.topology = compiler->topology,
                                      .program = &program,
                                      .options = options,
                                      .options_length = options_bytes};
    PN_TRY(pn_plugin_call(compiler->plugin, PJRT_COMPILE_FOR_TOPOLOGY, &call, "refused"));
    if (!pn_plugin_memory_needed(compiler->plugin, call.executable, bytes_needed))
        *bytes_needed = -1;
    pn_plugin_destroy(compiler->plugin, PJRT_EXECUTABLE_DESTROY, call.executable);
    return PN_OK;
}
