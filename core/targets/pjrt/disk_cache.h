// Executables on disk, shared by any number of processes. It is only ever a shortcut: whatever goes
// wrong with it is a miss, never an error. Any thread may use it. It borrows `folder`.
#ifndef PN_PJRT_DISK_CACHE_H
#define PN_PJRT_DISK_CACHE_H

#include <stdatomic.h>

#include "base/text.h"
#include "ponte/cache.h"

typedef struct pn_disk_cache {
    const char *folder; // NULL for no cache
    int64_t limit_bytes;
    _Atomic int64_t allowance; // how much may be stored before the total is measured again
} pn_disk_cache;

#define PN_DISK_CACHE_BYTES ((int64_t)4 << 30)

// On a hit, `payload` holds what was stored under exactly this key. The caller frees it.
bool pn_disk_cache_load(const pn_disk_cache *cache, const pn_text *key, pn_text *payload);
void pn_disk_cache_store(pn_disk_cache *cache, const pn_text *key, const pn_text *payload);

// Deletes the least recently used entries beyond `limit_bytes`, and counts the rest.
pn_status pn_disk_cache_trim(const pn_disk_cache *cache, int64_t limit_bytes,
                             pn_cache_usage *usage);

#endif
