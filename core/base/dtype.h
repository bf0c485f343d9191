// What each element type is, and how one number is stored as it.
#ifndef PN_BASE_DTYPE_H
#define PN_BASE_DTYPE_H

#include "ponte/types.h"

const char *pn_dtype_name(pn_dtype dtype);

static inline int64_t pn_dtype_size(pn_dtype dtype) {
    static const uint8_t sizes[PN_COMPOSED_END] = {
        [PN_BOOL] = 1,        [PN_U8] = 1,         [PN_U16] = 2,     [PN_U32] = 4,
        [PN_U64] = 8,         [PN_I8] = 1,         [PN_I16] = 2,     [PN_I32] = 4,
        [PN_I64] = 8,         [PN_F16] = 2,        [PN_BF16] = 2,    [PN_F32] = 4,
        [PN_F64] = 8,         [PN_F8_E4M3FN] = 1,  [PN_F8_E5M2] = 1, [PN_F8_E4M3FNUZ] = 1,
        [PN_F8_E5M2FNUZ] = 1, [PN_F8_E8M0FNU] = 1, [PN_C64] = 8,     [PN_C128] = 16,
    };
    return sizes[dtype];
}

static inline bool pn_is_float(pn_dtype dtype) { return dtype >= PN_F16 && dtype <= PN_F64; }
static inline bool pn_is_half(pn_dtype dtype) { return dtype == PN_F16 || dtype == PN_BF16; }
static inline bool pn_is_integer(pn_dtype dtype) { return dtype >= PN_U8 && dtype <= PN_I64; }
static inline bool pn_is_unsigned(pn_dtype dtype) { return dtype >= PN_U8 && dtype <= PN_U64; }
static inline bool pn_is_composed(pn_dtype dtype) { return dtype >= PN_DTYPE_COUNT; }
static inline bool pn_is_complex(pn_dtype dtype) { return dtype >= PN_C64; }
static inline bool pn_is_float8(pn_dtype dtype) { return pn_is_composed(dtype) && dtype < PN_C64; }

// What a composed dtype is made of. Any other maps to itself.
static inline pn_dtype pn_part_dtype(pn_dtype dtype) {
    if (pn_is_complex(dtype)) return dtype == PN_C64 ? PN_F32 : PN_F64;
    return pn_is_composed(dtype) ? PN_U8 : dtype;
}

// The type that arithmetic on `dtype` is done in: bool, i32, i64, f32 or f64. PN_U64 has none,
// and maps to itself.
pn_dtype pn_math_dtype(pn_dtype dtype);

static inline pn_number pn_integer(int64_t integer) {
    return (pn_number){.dtype = PN_I64, .integer = integer};
}
static inline pn_number pn_real(double real) { return (pn_number){.dtype = PN_F64, .real = real}; }
static inline double pn_number_real(pn_number number) {
    return number.dtype == PN_F64 ? number.real : (double)number.integer;
}

// Truncates. NaN and reals out of range give INT64_MIN.
static inline int64_t pn_real_to_integer(double real) {
    return real >= -0x1p63 && real < 0x1p63 ? (int64_t)real : INT64_MIN;
}

// The bytes of `number` converted to `dtype`, at the start of a word whose rest is zero.
int64_t pn_number_encode(pn_number number, pn_dtype dtype);

#endif
