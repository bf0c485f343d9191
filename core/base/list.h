// A growable array of any element type. It owns `items`; a zeroed list is empty.
#ifndef PN_BASE_LIST_H
#define PN_BASE_LIST_H

#include "ponte/types.h"

#define PN_LIST(element)                                                                           \
    struct {                                                                                       \
        element *items;                                                                            \
        int64_t count, capacity;                                                                   \
    }

// Makes room for `more` elements after the last. On failure the list is unchanged.
#define pn_list_reserve(list, more)                                                                \
    ((list)->count + (more) <= (list)->capacity                                                    \
         ? PN_OK                                                                                   \
         : pn_list_grow(&(list)->items, &(list)->capacity, (list)->count + (more),                 \
                        sizeof((list)->items[0])))

// `items` is the address of the list's pointer.
pn_status pn_list_grow(void *items, int64_t *capacity, int64_t needed, size_t element_bytes);

#endif
