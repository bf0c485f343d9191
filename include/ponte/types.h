// The vocabulary that every layer shares: statuses, element types and numbers.
#ifndef PONTE_TYPES_H
#define PONTE_TYPES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// What is declared between these has C linkage, and is all that the core's shared library exports.
#ifdef __cplusplus
#define PN_BEGIN_API _Pragma("GCC visibility push(default)") extern "C" {
#define PN_END_API                                                                                 \
    }                                                                                              \
    _Pragma("GCC visibility pop")
#else
#define PN_BEGIN_API _Pragma("GCC visibility push(default)")
#define PN_END_API _Pragma("GCC visibility pop")
#endif

PN_BEGIN_API

enum { PN_MAX_RANK = 12 };

typedef enum pn_status {
    PN_OK,
    PN_REFUSED, // arguments that are wrong, or that no lowering covers; nothing was changed
    PN_OUT_OF_MEMORY,
    PN_BAD_INDEX,
    PN_BAD_SETTING,
    PN_FAILED,
    PN_INTERRUPTED,   // a wait was given up; the work goes on
    PN_NOT_CONVERGED, // a factorization
} pn_status;

// Describes the calling thread's last failure. Valid until that thread fails again.
const char *pn_error_message(void);

typedef enum pn_dtype {
    PN_BOOL,
    PN_U8,
    PN_U16,
    PN_U32,
    PN_U64,
    PN_I8,
    PN_I16,
    PN_I32,
    PN_I64,
    PN_F16,
    PN_BF16,
    PN_F32,
    PN_F64,
    PN_DTYPE_COUNT,

    // Composed dtypes, which only an operator's arguments and results have. Memory and programs
    // know a float8 as a PN_U8, and a complex number as two floats.
    PN_F8_E4M3FN = PN_DTYPE_COUNT,
    PN_F8_E5M2,
    PN_F8_E4M3FNUZ,
    PN_F8_E5M2FNUZ,
    PN_F8_E8M0FNU,
    PN_C64,
    PN_C128,
    PN_COMPOSED_END,
} pn_dtype;

// How exactly a chip must multiply float32 matrices, as in torch.set_float32_matmul_precision.
// No program has PN_UNCHOSEN, which stands for the default.
typedef enum pn_precision { PN_HIGHEST, PN_HIGH, PN_MEDIUM, PN_UNCHOSEN } pn_precision;

// A Python number. `dtype` is PN_BOOL or PN_I64 for `integer`, and PN_F64 for `real`. In an
// argument it may be PN_C128, and `real` is then the real part.
typedef struct pn_number {
    pn_dtype dtype;
    union {
        int64_t integer;
        double real;
    };
} pn_number;

// The number in one element of an array.
pn_number pn_number_decode(const void *element, pn_dtype dtype);

PN_END_API
#endif
