// Small integer helpers.
#ifndef PN_BASE_INTEGER_H
#define PN_BASE_INTEGER_H

#include <stdbool.h>
#include <stdint.h>

#define PN_LENGTH(array) ((int)(sizeof(array) / sizeof((array)[0])))

static inline int64_t pn_least(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t pn_greatest(int64_t a, int64_t b) { return a > b ? a : b; }
static inline int64_t pn_divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }
static inline int64_t pn_round_up(int64_t a, int64_t b) { return pn_divide_up(a, b) * b; }

static inline bool pn_has_bit(uint64_t mask, int bit) { return mask >> bit & 1; }

// For sizes that are known to fit, such as those of a value.
static inline int64_t pn_product(const int64_t *sizes, int count) {
    int64_t product = 1;
    for (int i = 0; i < count; i++)
        product *= sizes[i];
    return product;
}

// False when the product overflows.
static inline bool pn_multiply(int64_t a, int64_t b, int64_t *product) {
    return !__builtin_mul_overflow(a, b, product);
}

#endif
