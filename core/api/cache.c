// The `ponte cache` command's view of the disk cache.
#include "ponte/cache.h"

#include "base/status.h"
#include "runtime/settings.h"
#include "targets/pjrt/disk_cache.h"

_Static_assert(sizeof((pn_cache_usage){0}).folder == PN_PATH_BYTES, "room for any setting");

static pn_status trim_to(int64_t bytes, pn_cache_usage *usage) {
    PN_TRY(pn_settings_cache_folder(usage->folder));
    usage->limit_bytes = PN_DISK_CACHE_BYTES;
    return pn_disk_cache_trim(&(pn_disk_cache){usage->folder[0] ? usage->folder : NULL}, bytes,
                              usage);
}

pn_status pn_cache_measure(pn_cache_usage *usage) { return trim_to(INT64_MAX, usage); }

pn_status pn_cache_clear(pn_cache_usage *usage) { return trim_to(0, usage); }
