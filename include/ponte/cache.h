// The cache of executables on disk. These need no device.
#ifndef PONTE_CACHE_H
#define PONTE_CACHE_H

#include "ponte/types.h"

PN_BEGIN_API

typedef struct pn_cache_usage {
    char folder[4096]; // empty if there is nowhere to keep a cache
    int64_t entries, bytes, limit_bytes;
} pn_cache_usage;

pn_status pn_cache_measure(pn_cache_usage *usage);
// `usage` is what is left.
pn_status pn_cache_clear(pn_cache_usage *usage);

PN_END_API
#endif
