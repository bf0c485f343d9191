// The host's caching allocator. A block is shared by counting references, from any thread.
#ifndef PN_HOST_MEMORY_H
#define PN_HOST_MEMORY_H

#include <stdatomic.h>

#include "ponte/device.h"

typedef struct pn_block {
    void *data; // aligned to 64 bytes
    atomic_int references;
    int size_class;
    struct pn_block *next_free;
} pn_block;

// The caller owns the one reference to `*block`. Its contents are undefined.
pn_status pn_block_create(int64_t count, int64_t element_bytes, pn_block **block);
pn_block *pn_block_retain(pn_block *block);
// Accepts NULL.
void pn_block_release(pn_block *block);

static inline bool pn_block_is_shared(pn_block *block) {
    return atomic_load_explicit(&block->references, memory_order_acquire) > 1;
}

// Blocks in use and cached blocks together stay within `bytes`.
void pn_memory_set_limit(int64_t bytes);
void pn_memory_empty_cache(void);
void pn_memory_measure(pn_memory_usage *usage, bool resets_peak);

#endif
