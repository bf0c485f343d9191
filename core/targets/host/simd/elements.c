#include "targets/host/simd/elements.h"

#include <string.h>

#include "base/dtype.h"
#include "base/integer.h"

static inline int64_t clamped(int64_t index, int64_t size) {
    return pn_greatest(0, pn_least(index, size - 1));
}

#define DEFINE_MOVES(bytes)                                                                        \
    static void gather_##bytes(void *out, const void *table, int64_t size, const int64_t *indices, \
                               int64_t count) {                                                    \
        _Pragma("GCC unroll 4") for (int64_t i = 0; i < count; i++)                                \
            memcpy((char *)out + i * (bytes),                                                      \
                   (const char *)table + clamped(indices[i], size) * (bytes), bytes);              \
    }                                                                                              \
    static void replace_##bytes(void *table, int64_t size, const int64_t *indices,                 \
                                const void *updates, int64_t count) {                              \
        _Pragma("GCC unroll 4") for (int64_t i = 0; i < count; i++)                                \
            memcpy((char *)table + clamped(indices[i], size) * (bytes),                            \
                   (const char *)updates + i * (bytes), bytes);                                    \
    }
DEFINE_MOVES(1)
DEFINE_MOVES(2)
DEFINE_MOVES(4)
DEFINE_MOVES(8)

// Of what is there and what comes. Sums and products of integers are unsigned, so that they wrap.
#define SUM(a, b) ((a) + (b))
#define PRODUCT(a, b) ((a) * (b))
#define MAX(a, b) ((a) != (a) || (a) > (b) ? (a) : (b))
#define MIN(a, b) ((a) != (a) || (a) < (b) ? (a) : (b))

// X(fold, dtype, its type, the type that a scan carries)
#define ON_FLOATS(X, FOLD) X(FOLD, F32, float, double) X(FOLD, F64, double, double)
#define WRAPPING(X, FOLD) X(FOLD, I32, uint32_t, uint32_t) X(FOLD, I64, uint64_t, uint64_t)
#define ORDERED(X, FOLD)                                                                           \
    X(FOLD, I32, int32_t, int32_t) X(FOLD, I64, int64_t, int64_t) X(FOLD, BOOL, uint8_t, bool)
// clang-format off
#define FOLDS(X)                                                                                   \
    ON_FLOATS(X, SUM) ON_FLOATS(X, PRODUCT) ON_FLOATS(X, MAX) ON_FLOATS(X, MIN)                    \
    WRAPPING(X, SUM) WRAPPING(X, PRODUCT) ORDERED(X, MAX) ORDERED(X, MIN)
// clang-format on

// NOLINTBEGIN(bugprone-macro-parentheses,misc-redundant-expression)
#define DEFINE_FOLDS(FOLD, T, type, wide)                                                          \
    static void fold_in_##FOLD##_##T(void *table, int64_t size, const int64_t *indices,            \
                                     const void *updates, int64_t count) {                         \
        for (int64_t i = 0; i < count; i++) {                                                      \
            type *at = (type *)table + clamped(indices[i], size);                                  \
            *at = (type)(wide)FOLD(*at, ((const type *)updates)[i]);                               \
        }                                                                                          \
    }                                                                                              \
    static void scan_##FOLD##_##T(void *out, const void *x, int64_t rows, int64_t length) {        \
        int64_t word = pn_number_encode(pn_fold_identity(PN_FOLD_##FOLD, PN_##T), PN_##T);         \
        type identity;                                                                             \
        memcpy(&identity, &word, sizeof identity);                                                 \
        for (int64_t first = 0; first < rows * length; first += length) {                          \
            wide carried = identity;                                                               \
            for (int64_t i = first; i < first + length; i++) {                                     \
                wide next = ((const type *)x)[i];                                                  \
                carried = FOLD(carried, next);                                                     \
                ((type *)out)[i] = (type)carried;                                                  \
            }                                                                                      \
        }                                                                                          \
    }
FOLDS(DEFINE_FOLDS)
// NOLINTEND(bugprone-macro-parentheses,misc-redundant-expression)

#define ENTRIES(FOLD, T, type, wide)                                                               \
    .fold_in[PN_FOLD_##FOLD][PN_##T] = fold_in_##FOLD##_##T,                                       \
    .scan[PN_FOLD_##FOLD][PN_##T] = scan_##FOLD##_##T,

const pn_element_loops PN_ISA_TABLE(pn_element_loops) = {
    .gather = {[1] = gather_1, [2] = gather_2, [4] = gather_4, [8] = gather_8},
    .replace = {[1] = replace_1, [2] = replace_2, [4] = replace_4, [8] = replace_8},
    FOLDS(ENTRIES)};
