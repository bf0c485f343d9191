// Vectors of either f32 or f64, so that a matrix loop is written once for both. Every function
// takes the dtype that the data is stored in, as a constant, and inlining leaves one branch of it.
// Int8 is read as f32. A product of pairs of int16 keeps its sums of int32 in these vectors too.
#ifndef PN_HOST_SIMD_REALS_H
#define PN_HOST_SIMD_REALS_H

#include "ponte/types.h"
#include "targets/host/isa.h"
#include "targets/host/simd/lanes.h"

enum {
    // Six rows of these take three quarters of the registers; the rest hold the factors.
    PN_PANEL_VECTORS = PN_VECTOR_REGISTERS / 8,
    PN_PANEL_BYTES = PN_PANEL_VECTORS * PN_VECTOR_BYTES,
};

typedef pn_vf32 pn_reals;

// Keeps a vector in a register, and its computation where it was written.
#if defined(PN_X86)
#define PN_PIN(x) __asm__ volatile("" : "+v"(x))
#else
#define PN_PIN(x) (void)(x)
#endif

PN_INLINE int64_t pn_stored_size(pn_dtype dtype) {
    return dtype == PN_F64 ? 8 : dtype == PN_F32 || dtype == PN_I32 ? 4 : dtype == PN_I8 ? 1 : 2;
}
PN_INLINE pn_dtype pn_widened(pn_dtype dtype) {
    return dtype == PN_F64 ? PN_F64 : dtype == PN_I16 || dtype == PN_I32 ? PN_I32 : PN_F32;
}
PN_INLINE int64_t pn_widened_size(pn_dtype dtype) { return pn_stored_size(pn_widened(dtype)); }
PN_INLINE int64_t pn_lanes(pn_dtype dtype) { return PN_VECTOR_BYTES / pn_widened_size(dtype); }

PN_INLINE pn_vi32 pn_load_i8(const void *from) {
#if defined(PN_BUILD_AVX2)
    // One instruction, where GCC would load first and then widen from a register.
    pn_vi32 x;
    __asm__("vpmovsxbd %1, %0" : "=x"(x) : "m"(*(const int8_t (*)[PN_LANES_F32])from));
    return x;
#else
    return (pn_vi32)pn_widen_signed(pn_load_low(from, PN_LANES_F32), 1, 4);
#endif
}

PN_INLINE pn_reals pn_load_reals(const void *from, pn_dtype dtype) {
    if (dtype == PN_I8) return __builtin_convertvector(pn_load_i8(from), pn_vf32);
    if (dtype == PN_BF16) return pn_load_bf16(from);
    return dtype == PN_F16 ? pn_load_f16(from) : pn_load_f32(from);
}

// Touches only so many elements, which are at most a vector.
PN_INLINE pn_reals pn_load_some_reals(const void *from, int64_t count, pn_dtype dtype) {
    if (count == pn_lanes(dtype)) return pn_load_reals(from, dtype);
    pn_vbits bits = pn_load_some(from, count, (int)pn_stored_size(dtype));
    return pn_load_reals(&bits, dtype);
}

PN_INLINE void pn_store_reals(void *to, pn_reals x) { pn_store_f32(to, x); }

// One element, already widened, in every lane.
PN_INLINE pn_reals pn_broadcast_real(const void *from, pn_dtype dtype) {
    if (dtype == PN_F64) return (pn_reals)pn_splat_f64(*(const double *)from);
    float x; // as a pair of bfloat16, it may not be aligned
    memcpy(&x, from, sizeof x);
    return pn_splat_f32(x);
}

PN_INLINE pn_reals pn_add_reals(pn_reals a, pn_reals b, pn_dtype dtype) {
    if (dtype == PN_I32) return (pn_reals)((pn_vu32)a + (pn_vu32)b);
    return dtype == PN_F64 ? (pn_reals)((pn_vf64)a + (pn_vf64)b) : a + b;
}

// In the first lane.
PN_INLINE pn_reals pn_sum_of_lanes(pn_reals x, pn_dtype dtype) {
#pragma GCC unroll 4
    for (int bytes = PN_VECTOR_BYTES / 2; bytes >= 4; bytes /= 2)
        if (bytes >= pn_widened_size(dtype))
            x = pn_add_reals(x, (pn_reals)pn_next_lanes((pn_vbits)x, bytes), dtype);
    return x;
}

// In each lane, the sum of the products of two pairs of int16, which stand for int8.
PN_INLINE pn_vu32 pn_dot_pairs(pn_vbits a, pn_vbits b) {
#if defined(PN_X86)
    return (pn_vu32)PN_X86(madd_epi16)(a, b);
#else
    pn_vu32 products = (pn_vu32)((pn_vu16)a * (pn_vu16)b);
    return (pn_vu32)(((pn_vi32)(products << 16) >> 16) + ((pn_vi32)products >> 16));
#endif
}

PN_INLINE pn_reals pn_fma_reals(pn_reals a, pn_reals b, pn_reals c, pn_dtype dtype) {
    if (dtype == PN_F64) return (pn_reals)pn_fma_f64((pn_vf64)a, (pn_vf64)b, (pn_vf64)c);
    return pn_fma_f32(a, b, c);
}

PN_INLINE void pn_widen_real(void *to, const void *from, pn_dtype dtype) {
    if (dtype == PN_BF16)
        *(float *)to = pn_bf16_widen(*(const uint16_t *)from);
    else if (dtype == PN_I8)
        *(float *)to = *(const int8_t *)from;
    else if (dtype == PN_F16)
        *(float *)to = pn_f16_widen(*(const uint16_t *)from);
    else
        memcpy(to, from, (size_t)pn_stored_size(dtype));
}

// One element, already widened.
PN_INLINE void pn_store_or_add_real(void *to, const void *from, bool adds, pn_dtype dtype) {
    if (dtype == PN_F64)
        *(double *)to = adds ? *(double *)to + *(const double *)from : *(const double *)from;
    else
        *(float *)to = adds ? *(float *)to + *(const float *)from : *(const float *)from;
}

// Calls an inline function with a floating dtype or PN_I8, made constant, as its last argument.
#define PN_WITH_REAL_DTYPE(dtype, function, ...)                                                   \
    switch (dtype) {                                                                               \
    case PN_I8: function(__VA_ARGS__, PN_I8); break;                                               \
    case PN_F16: function(__VA_ARGS__, PN_F16); break;                                             \
    case PN_BF16: function(__VA_ARGS__, PN_BF16); break;                                           \
    case PN_F32: function(__VA_ARGS__, PN_F32); break;                                             \
    default: function(__VA_ARGS__, PN_F64); break;                                                 \
    }

#endif
