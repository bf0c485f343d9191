#include "ir/padding.h"

#include <math.h>
#include <string.h>

#include "ir/primitive.h"

bool pn_paddings_are_equal(const pn_padding *x, const pn_padding *y) {
    if (x->count != y->count) return false;
    for (int i = 0; i < x->count; i++) {
        const pn_factor *a = &x->factors[i], *b = &y->factors[i];
        if (a->size != b->size || a->capacity != b->capacity || a->fit != b->fit ||
            a->is_guess != b->is_guess)
            return false;
    }
    return true;
}

typedef struct copying {
    const pn_padding *padding;
    int64_t element_bytes;
    char *dense; // the next element
    bool is_to_padded;
} copying;

static int64_t bytes_from(const copying *c, int first) {
    int64_t bytes = c->element_bytes;
    for (int i = first; i < c->padding->count; i++)
        bytes *= c->padding->factors[i].capacity;
    return bytes;
}

static void copy_factor(copying *c, int i, char *padded) {
    const pn_factor *factor = &c->padding->factors[i];
    int64_t step = bytes_from(c, i + 1), inner = c->padding->count - 1 - i;
    if (inner > 1 || (inner == 1 && factor[1].fit != PN_EXACT)) {
        for (int64_t entry = 0; entry < factor->size; entry++)
            copy_factor(c, i + 1, padded + entry * step);
        return;
    }
    size_t bytes = (size_t)(factor->size * step);
    memcpy(c->is_to_padded ? padded : c->dense, c->is_to_padded ? c->dense : padded, bytes);
    c->dense += bytes;
}

static void poison(pn_dtype dtype, int64_t bytes, char *array) {
    int64_t size = pn_dtype_size(dtype), words[2];
    for (int i = 0; i < 2; i++) {
        pn_number extreme = pn_fold_identity(i ? PN_FOLD_MAX : PN_FOLD_MIN, dtype);
        words[i] = pn_number_encode(pn_is_float(dtype) ? pn_real(NAN) : extreme, dtype);
    }
    for (int i = 0; i < 2 && i * size < bytes; i++)
        memcpy(array + i * size, &words[i], (size_t)size);
    for (int64_t done = 2 * size; done < bytes; done *= 2)
        memcpy(array + done, array, (size_t)(done < bytes - done ? done : bytes - done));
}

void pn_add_padding(const pn_padding *padding, pn_dtype dtype, const void *dense, void *padded) {
    copying c = {padding, pn_dtype_size(dtype), (char *)dense, true};
    poison(dtype, bytes_from(&c, 0), padded);
    copy_factor(&c, 0, padded);
}

void pn_strip_padding(const pn_padding *padding, pn_dtype dtype, const void *padded, void *dense) {
    copy_factor(&(copying){padding, pn_dtype_size(dtype), dense, false}, 0, (char *)padded);
}
