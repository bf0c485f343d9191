// Memory for things that die together. The arena owns all that it hands out; zeroed, it is empty.
#ifndef PN_BASE_ARENA_H
#define PN_BASE_ARENA_H

#include "ponte/types.h"

typedef struct pn_arena {
    struct pn_arena_chunk *chunk;
    int64_t used, capacity;
} pn_arena;

// Zeroed memory, aligned for any type. NULL, with the error message set, if there is none.
void *pn_arena_allocate(pn_arena *arena, int64_t count, size_t element_bytes);
void pn_arena_clear(pn_arena *arena);

#define pn_arena_new(arena, type, count) ((type *)pn_arena_allocate(arena, count, sizeof(type)))

#endif
