// The PONTE_* environment variables. Letter case and surrounding spaces do not matter, and an empty
// variable counts as unset.
#ifndef PN_RUNTIME_SETTINGS_H
#define PN_RUNTIME_SETTINGS_H

#include "ponte/device.h"

enum { PN_PATH_BYTES = 4096 };

typedef struct pn_settings {
    pn_eager_mode eager_mode;
    pn_fallback_policy fallback;
    int threads;
    int64_t memory_bytes;
    char dump_folder[PN_PATH_BYTES]; // empty for none
} pn_settings;

pn_status pn_settings_read(pn_settings *settings, int default_threads);

#endif
