// A growing string, which owns `data`. Zeroed, it is empty. A failure to grow is sticky.
#ifndef PN_BASE_TEXT_H
#define PN_BASE_TEXT_H

#include "ponte/types.h"

typedef struct pn_text {
    char *data; // ends with a zero byte, once anything has been added
    int64_t length, capacity;
    pn_status status;
} pn_text;

__attribute__((format(printf, 2, 3))) void pn_put(pn_text *text, const char *format, ...);
void pn_put_bytes(pn_text *text, const void *bytes, int64_t count);
// "1, 2, 3"
void pn_put_integers(pn_text *text, int count, const int64_t *integers);
void pn_text_free(pn_text *text);

#endif
