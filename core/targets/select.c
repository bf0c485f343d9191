// From PONTE_TARGET to running targets. Only `auto` ever settles for the host.
#include "targets/target.h"

#include <string.h>

#include "base/status.h"
#include "targets/pjrt/discovery.h"
#include "targets/pjrt/hardware.h"
#include "targets/pjrt/pjrt.h"
#include "targets/pjrt/rank.h"
#include "targets/stand_in.h"

// `*vendor` is NULL for the host. For any other, this appends its plugin's path.
static pn_status choose(const char *name, const char *const *folders, const pn_vendor **vendor,
                        pn_text *path) {
    *vendor = pn_vendor_named(name);
    if (*vendor && !pn_vendor_find_library(*vendor, folders, path))
        return pn_fail(PN_FAILED,
                       "PONTE_TARGET is %s, but its PJRT plugin is not installed: "
                       "pip install %s",
                       name, (*vendor)->install);
    if (strcmp(name, "auto") == 0) {
        *vendor = pn_vendor_detect("", folders, path);
    } else if (!*vendor && strcmp(name, "host") != 0) {
        *vendor = pn_vendor_of_library(name);
        pn_put(path, "%s", name);
    }
    return path->status;
}

// The host's devices share its threads and its memory, so one target serves them all.
static pn_status open_host(const pn_target_options *options, pn_targets *targets) {
    PN_TRY(pn_host_open(options, &targets->each[0]));
    pn_stand_in_if_asked(targets->each[0], options);
    for (targets->count = 1; targets->count < options->device_count; targets->count++)
        targets->each[targets->count] = targets->each[0];
    return PN_OK;
}

pn_status pn_targets_open(const char *name, const pn_target_options *options, pn_targets *targets) {
    const pn_vendor *vendor;
    pn_text path = {0};
    pn_status status = choose(name, options->package_folders, &vendor, &path);
    if (status == PN_OK && vendor) pn_vendor_load_dependencies(vendor, options->package_folders);
    if (status == PN_OK)
        status = vendor ? pn_pjrt_open(vendor, path.data, options, targets)
                        : open_host(options, targets);
    pn_text_free(&path);
    return status;
}

// NULL for the host. `*is_found` says whether its plugin is installed.
static const pn_vendor *predict(const char *name, const pn_target_options *options,
                                bool *is_found) {
    const pn_vendor *vendor;
    pn_text path = {0};
    *is_found = choose(name, options->package_folders, &vendor, &path) == PN_OK;
    pn_text_free(&path);
    return vendor;
}

int pn_targets_predict_count(const char *name, const pn_target_options *options) {
    bool is_found;
    const pn_vendor *vendor = predict(name, options, &is_found);
    if (!vendor || vendor->device_count_option) return options->device_count;
    if (!is_found) return 0; // opening it will say what is wrong
    if (pn_rank_has_own_chip(vendor, options)) return pn_rank_device_count(options);
    return pn_hardware_count_devices(&vendor->hardware, "");
}

bool pn_targets_predict_joining(const char *name, const pn_target_options *options) {
    bool is_found;
    const pn_vendor *vendor = predict(name, options, &is_found);
    return vendor && is_found && pn_rank_has_own_chip(vendor, options) &&
           options->collectives != PN_COLLECTIVES_STAGED;
}
