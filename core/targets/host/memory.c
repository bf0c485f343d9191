// A caching allocator. Sizes round up to one of eight classes between powers of two, and a released
// block waits on its class's stack, so the next request gets memory that is mapped and still warm.
// The cache only fills the gap between what is in use and the most that ever was, plus some slack,
// so a stream of new shapes cannot grow it.
#include "targets/host/memory.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "base/integer.h"
#include "base/status.h"

enum {
    ALIGNMENT = 64,
    SMALLEST_POWER = 8,
    LARGEST_POWER = 48,
    STEP_BITS = 3,
    STEPS = 1 << STEP_BITS,
    CLASS_COUNT = STEPS * (LARGEST_POWER - SMALLEST_POWER) + 1,
    // From here up, blocks bypass malloc, which would keep them when freed. Each is a whole number
    // of pages, even of 64 kB.
    MAPPED_BYTES = STEPS * (64 << 10),
    HUGE_PAGE_BYTES = 2 << 20,
    REGION_BYTES = 64 << 20,
    SLACK_BYTES = 32 << 20,
};

static struct {
    pthread_mutex_t lock;
    pn_block *free[CLASS_COUNT];
    uint64_t last_used[CLASS_COUNT], clock;
    int64_t in_use, cached, peak, peak_reserved, limit;
    char *region; // mapped, and not yet given to a block
    int64_t region_bytes;
} heap = {.lock = PTHREAD_MUTEX_INITIALIZER, .limit = (int64_t)1 << LARGEST_POWER};

static int64_t class_bytes(int size_class) {
    return (int64_t)(STEPS + size_class % STEPS)
           << (SMALLEST_POWER - STEP_BITS + size_class / STEPS);
}

static int class_for(int64_t bytes) {
    if (bytes <= class_bytes(0)) return 0;
    int power = 63 - __builtin_clzll((uint64_t)bytes - 1);
    return STEPS * (power - SMALLEST_POWER - 1) + (int)((bytes - 1) >> (power - STEP_BITS)) + 1;
}

static void release_unused_region(void) {
    if (heap.region_bytes > 0) (void)munmap(heap.region, (size_t)heap.region_bytes);
    heap.region_bytes = 0;
}

static bool map_region(int64_t bytes) {
    release_unused_region();
    bytes = pn_round_up(bytes, HUGE_PAGE_BYTES) + HUGE_PAGE_BYTES;
    char *data =
        mmap(NULL, (size_t)bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (data == MAP_FAILED) return false; // NOLINT(performance-no-int-to-ptr)
#ifdef MADV_HUGEPAGE
    (void)madvise(data, (size_t)bytes, MADV_HUGEPAGE);
#endif
    int64_t skipped = (int64_t)(-(uintptr_t)data % HUGE_PAGE_BYTES);
    if (skipped > 0) (void)munmap(data, (size_t)skipped);
    heap.region = data + skipped;
    heap.region_bytes = bytes - skipped;
    return true;
}

// Mapped blocks lie end to end, so that even those smaller than a huge page are made of them.
static void *system_allocate(int64_t bytes) {
    if (bytes < MAPPED_BYTES)
        return aligned_alloc(ALIGNMENT, (size_t)pn_round_up(bytes, ALIGNMENT));
    if (bytes > heap.region_bytes && !map_region(pn_greatest(bytes, REGION_BYTES))) return NULL;
    heap.region += bytes;
    heap.region_bytes -= bytes;
    return heap.region - bytes;
}

static void drop_cached(int size_class) {
    pn_block *block = heap.free[size_class];
    int64_t bytes = class_bytes(size_class);
    heap.free[size_class] = block->next_free;
    heap.cached -= bytes;
    if (bytes < MAPPED_BYTES)
        free(block->data);
    else
        (void)munmap(block->data, (size_t)bytes);
    free(block);
}

// Drops blocks, from the classes that were asked for longest ago.
static void shrink_cache(int64_t bytes) {
    while (heap.cached > pn_greatest(bytes, 0)) {
        int stalest = -1;
        for (int i = 0; i < CLASS_COUNT; i++)
            if (heap.free[i] && (stalest < 0 || heap.last_used[i] < heap.last_used[stalest]))
                stalest = i;
        if (stalest < 0) return;
        drop_cached(stalest);
    }
}

static pn_block *new_block(int size_class) {
    int64_t bytes = class_bytes(size_class), wanted = heap.in_use + bytes;
    if (wanted > heap.limit) return NULL;
    int64_t peak = pn_greatest(heap.peak, wanted);
    shrink_cache(pn_least(heap.limit, peak + peak / 4 + SLACK_BYTES) - wanted);
    pn_block *block = malloc(sizeof *block);
    if (!block) return NULL;
    block->size_class = size_class;
    block->data = system_allocate(bytes);
    if (!block->data) {
        shrink_cache(0);
        block->data = system_allocate(bytes);
    }
    if (block->data) return block;
    free(block);
    return NULL;
}

static pn_block *take_block(int size_class) {
    heap.last_used[size_class] = ++heap.clock;
    pn_block *block = heap.free[size_class];
    if (block) {
        heap.free[size_class] = block->next_free;
        heap.cached -= class_bytes(size_class);
    } else if (!(block = new_block(size_class))) {
        return NULL;
    }
    heap.in_use += class_bytes(size_class);
    heap.peak = pn_greatest(heap.peak, heap.in_use);
    heap.peak_reserved = pn_greatest(heap.peak_reserved, heap.in_use + heap.cached);
    atomic_init(&block->references, 1);
    return block;
}

pn_status pn_block_create(int64_t count, int64_t element_bytes, pn_block **block) {
    int64_t bytes;
    if (!pn_multiply(count, element_bytes, &bytes)) bytes = INT64_MAX;
    pthread_mutex_lock(&heap.lock);
    *block = bytes <= heap.limit ? take_block(class_for(bytes)) : NULL;
    int64_t in_use = heap.in_use, limit = heap.limit;
    pthread_mutex_unlock(&heap.lock);
    if (*block) return PN_OK;
    return pn_over_memory_limit(bytes, in_use, limit);
}

pn_block *pn_block_retain(pn_block *block) {
    atomic_fetch_add_explicit(&block->references, 1, memory_order_relaxed);
    return block;
}

void pn_block_release(pn_block *block) {
    if (!block || atomic_fetch_sub_explicit(&block->references, 1, memory_order_acq_rel) > 1)
        return;
    pthread_mutex_lock(&heap.lock);
    block->next_free = heap.free[block->size_class];
    heap.free[block->size_class] = block;
    heap.in_use -= class_bytes(block->size_class);
    heap.cached += class_bytes(block->size_class);
    pthread_mutex_unlock(&heap.lock);
}

void pn_memory_set_limit(int64_t bytes) {
    pthread_mutex_lock(&heap.lock);
    heap.limit = pn_least(bytes, (int64_t)1 << LARGEST_POWER);
    shrink_cache(heap.limit - heap.in_use);
    pthread_mutex_unlock(&heap.lock);
}

void pn_memory_empty_cache(void) {
    pthread_mutex_lock(&heap.lock);
    shrink_cache(0);
    release_unused_region();
    pthread_mutex_unlock(&heap.lock);
}

void pn_memory_measure(pn_memory_usage *usage, bool resets_peak) {
    pthread_mutex_lock(&heap.lock);
    if (resets_peak) {
        heap.peak = heap.in_use;
        heap.peak_reserved = heap.in_use + heap.cached;
    }
    *usage =
        (pn_memory_usage){heap.in_use, heap.peak, heap.in_use + heap.cached, heap.peak_reserved};
    pthread_mutex_unlock(&heap.lock);
}
