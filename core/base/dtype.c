// Element types, and the conversion of single numbers to and from them.
#include "base/dtype.h"

#include "ponte/kernel/half.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "elements sit in a word's low bytes");

const char *pn_dtype_name(pn_dtype dtype) {
    static const char *const names[PN_COMPOSED_END] = {
        "bool",   "u8",         "u16",        "u32",       "u64", "i8",   "i16",
        "i32",    "i64",        "f16",        "bf16",      "f32", "f64",  "f8e4m3fn",
        "f8e5m2", "f8e4m3fnuz", "f8e5m2fnuz", "f8e8m0fnu", "c64", "c128",
    };
    return names[dtype];
}

pn_dtype pn_math_dtype(pn_dtype dtype) {
    if (pn_is_half(dtype)) return PN_F32;
    if (dtype == PN_U32) return PN_I64;
    return pn_is_integer(dtype) && pn_dtype_size(dtype) < 4 ? PN_I32 : dtype;
}

int64_t pn_number_encode(pn_number number, pn_dtype dtype) {
    bool is_real = number.dtype == PN_F64;
    double real = pn_number_real(number);
    float single = is_real ? (float)real : (float)number.integer;
    int64_t word = 0;
    switch (dtype) {
    case PN_BOOL: return real != 0;
    case PN_F16: return pn_f16_narrow(single);
    case PN_BF16: return pn_bf16_narrow(single);
    case PN_F32: return pn_float_bits(single);
    case PN_F64: memcpy(&word, &real, sizeof word); return word;
    default: {
        int64_t integer = is_real ? pn_real_to_integer(real) : number.integer;
        memcpy(&word, &integer, (size_t)pn_dtype_size(dtype));
        return word;
    }
    }
}

pn_number pn_number_decode(const void *element, pn_dtype dtype) {
    union {
        int8_t i8;
        int16_t i16;
        int32_t i32;
        int64_t i64;
        uint16_t half;
        float f32;
        double f64;
    } as = {.i64 = 0};
    memcpy(&as, element, (size_t)pn_dtype_size(dtype));
    switch (dtype) {
    case PN_BOOL: return (pn_number){.dtype = PN_BOOL, .integer = as.i64 != 0};
    case PN_I8: return pn_integer(as.i8);
    case PN_I16: return pn_integer(as.i16);
    case PN_I32: return pn_integer(as.i32);
    case PN_F16: return pn_real(pn_f16_widen(as.half));
    case PN_BF16: return pn_real(pn_bf16_widen(as.half));
    case PN_F32: return pn_real(as.f32);
    case PN_F64: return pn_real(as.f64);
    default: return pn_integer(as.i64);
    }
}
