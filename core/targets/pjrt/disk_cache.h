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
// Whether there is an entry of that key's name.
bool pn_disk_cache_has(const pn_disk_cache *cache, const pn_text *key);

// The right to make an entry while others wait for it. It owns its descriptors, which are negative
// if it is nobody's. The system lets go of it if its process dies.
typedef struct pn_disk_claim {
    int folder, file;
    char name[64];
} pn_disk_claim;

// Waits until no one else of the cohort has claimed the key. A negative cohort claims nothing.
pn_disk_claim pn_disk_cache_claim(const pn_disk_cache *cache, const pn_text *key, int cohort);
// A second call does nothing.
void pn_disk_cache_unclaim(pn_disk_claim *claim);

// Deletes the least recently used entries beyond `limit_bytes`, and counts the rest.
pn_status pn_disk_cache_trim(const pn_disk_cache *cache, int64_t limit_bytes,
                             pn_cache_usage *usage);

#endif
