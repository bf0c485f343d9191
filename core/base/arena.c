// A bump allocator over a chain of chunks.
#include "base/arena.h"

#include <stdlib.h>

#include "base/integer.h"
#include "base/status.h"

enum { CHUNK_BYTES = 4096, ALIGNMENT = _Alignof(max_align_t) };

struct pn_arena_chunk {
    struct pn_arena_chunk *previous;
    _Alignas(ALIGNMENT) char bytes[];
};

static pn_status make_room(pn_arena *arena, int64_t bytes) {
    if (arena->chunk && bytes <= arena->capacity - arena->used) return PN_OK;
    int64_t capacity = pn_round_up(pn_greatest(bytes, CHUNK_BYTES), ALIGNMENT);
    struct pn_arena_chunk *chunk = calloc(1, sizeof *chunk + (size_t)capacity);
    if (!chunk) return PN_OUT_OF_MEMORY;
    chunk->previous = arena->chunk;
    *arena = (pn_arena){.chunk = chunk, .capacity = capacity};
    return PN_OK;
}

void *pn_arena_allocate(pn_arena *arena, int64_t count, size_t element_bytes) {
    int64_t bytes;
    if (!pn_multiply(count, (int64_t)element_bytes, &bytes) || bytes < 0 || bytes > INT64_MAX / 2 ||
        make_room(arena, bytes) != PN_OK) {
        (void)pn_out_of_memory();
        return NULL;
    }
    void *memory = arena->chunk->bytes + arena->used;
    arena->used += pn_round_up(bytes, ALIGNMENT);
    return memory;
}

void pn_arena_clear(pn_arena *arena) {
    while (arena->chunk) {
        struct pn_arena_chunk *previous = arena->chunk->previous;
        free(arena->chunk);
        arena->chunk = previous;
    }
    *arena = (pn_arena){0};
}
