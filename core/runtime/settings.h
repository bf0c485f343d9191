// The PONTE_* environment variables. Letter case and surrounding spaces do not matter, and an empty
// variable counts as unset.
#ifndef PN_RUNTIME_SETTINGS_H
#define PN_RUNTIME_SETTINGS_H

#include "base/folder.h"
#include "targets/target.h"

typedef struct pn_settings {
    pn_eager_mode eager_mode;
    pn_fallback_policy fallback;
    pn_collective_policy collectives;
    pn_membership job;
    const pn_chip *emulated; // or NULL
    bool never_pads;
    int threads, device_count;
    int64_t machine_bytes, limit_bytes; // the user's limit, or zero
    unsigned narrowable_dtypes;
    char target[PN_PATH_BYTES];                                   // a name in lower case, or a path
    char dump_folder[PN_PATH_BYTES], cache_folder[PN_PATH_BYTES]; // empty for none
} pn_settings;

pn_status pn_settings_read(pn_settings *settings, int default_threads);
// Single settings. `target` and `folder` have PN_PATH_BYTES.
pn_status pn_settings_target(char *target);
pn_status pn_settings_device_count(int *count);
pn_membership pn_settings_job(void);
pn_status pn_settings_threads(int *threads); // which it leaves alone if the variable is unset
pn_status pn_settings_cache_folder(char *folder);

#endif
