// From PONTE_TARGET to a running target. Only `auto` ever settles for the host.
#include "targets/target.h"

#include <string.h>

#include "base/status.h"
#include "targets/pjrt/pjrt.h"

static pn_status open_named(const pn_vendor *vendor, const pn_target_options *options,
                            pn_text *path, pn_target **target) {
    if (!pn_vendor_find_library(vendor, options->package_folders, path))
        return pn_fail(PN_FAILED,
                       "PONTE_TARGET is %s, but its PJRT plugin is not installed: "
                       "pip install %s",
                       vendor->name, vendor->install);
    PN_TRY(path->status);
    return pn_pjrt_open(vendor, path->data, options, target);
}

static pn_status open_detected(const pn_target_options *options, pn_text *path,
                               pn_target **target) {
    const pn_vendor *vendor = pn_vendor_detect("", options->package_folders, path);
    PN_TRY(path->status);
    return vendor ? pn_pjrt_open(vendor, path->data, options, target)
                  : pn_host_open(options, target);
}

pn_status pn_target_open(const char *name, const pn_target_options *options, pn_target **target) {
    if (strcmp(name, "host") == 0) return pn_host_open(options, target);
    const pn_vendor *vendor = pn_vendor_named(name);
    if (!vendor && strcmp(name, "auto") != 0)
        return pn_pjrt_open(pn_vendor_of_library(name), name, options, target);
    pn_text path = {0};
    pn_status status =
        vendor ? open_named(vendor, options, &path, target) : open_detected(options, &path, target);
    pn_text_free(&path);
    return status;
}
