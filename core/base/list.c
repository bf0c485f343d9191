// Growth for PN_LIST.
#include "base/list.h"

#include <stdlib.h>
#include <string.h>

#include "base/integer.h"
#include "base/status.h"

pn_status pn_list_grow(void *items, int64_t *capacity, int64_t needed, size_t element_bytes) {
    int64_t larger = pn_greatest(needed, 2 * *capacity + 16), bytes;
    void *memory;
    memcpy(&memory, items, sizeof memory);
    if (!pn_multiply(larger, (int64_t)element_bytes, &bytes)) return pn_out_of_memory();
    void *moved = realloc(memory, (size_t)bytes);
    if (!moved) return pn_out_of_memory();
    memcpy(items, &moved, sizeof moved);
    *capacity = larger;
    return PN_OK;
}
