// Appending to a pn_text.
#include "base/text.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/list.h"

static bool make_room(pn_text *text, int64_t more) {
    if (text->status == PN_OK && text->length + more >= text->capacity)
        text->status =
            pn_list_grow((void *)&text->data, &text->capacity, text->length + more + 1, 1);
    return text->status == PN_OK;
}

void pn_put(pn_text *text, const char *format, ...) {
    for (int64_t needed = 0; make_room(text, needed);) {
        va_list arguments;
        va_start(arguments, format);
        int64_t room = text->capacity - text->length;
        needed = vsnprintf(text->data + text->length, (size_t)room, format, arguments);
        va_end(arguments);
        if (needed >= room) continue;
        if (needed > 0) text->length += needed;
        return;
    }
}

void pn_put_bytes(pn_text *text, const void *bytes, int64_t count) {
    if (!make_room(text, count)) return;
    if (count > 0) memcpy(text->data + text->length, bytes, (size_t)count);
    text->length += count;
    text->data[text->length] = '\0';
}

void pn_put_integers(pn_text *text, int count, const int64_t *integers) {
    for (int i = 0; i < count; i++)
        pn_put(text, "%s%" PRId64, i ? ", " : "", integers[i]);
}

void pn_text_free(pn_text *text) {
    free(text->data);
    *text = (pn_text){0};
}
