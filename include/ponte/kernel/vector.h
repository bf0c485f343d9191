// The vector types that every SIMD kernel is written over, once for all instruction sets. They use
// the vector extension of GCC and Clang, so the ordinary operators work on them. The build forbids
// implicit contraction: a fused multiply-add happens only where pn_fma_* is written.
#ifndef PONTE_KERNEL_VECTOR_H
#define PONTE_KERNEL_VECTOR_H

#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "ponte/kernel/half.h"

// The build defines one PN_BUILD_* for each compilation.
#if defined(PN_BUILD_AVX512)
#include <immintrin.h>
#define PN_X86(intrinsic) _mm512_##intrinsic
#define PN_VECTOR_BYTES 64
#define PN_VECTOR_REGISTERS 32
#elif defined(PN_BUILD_AVX2)
#include <immintrin.h>
#define PN_X86(intrinsic) _mm256_##intrinsic
#define PN_VECTOR_BYTES 32
#define PN_VECTOR_REGISTERS 16
#elif defined(PN_BUILD_NEON)
#include <arm_neon.h>
#define PN_VECTOR_BYTES 16
#define PN_VECTOR_REGISTERS 32
#else
#define PN_VECTOR_BYTES 16
#define PN_VECTOR_REGISTERS 16
#endif

#define PN_INLINE static inline __attribute__((always_inline))

enum { PN_LANES_F32 = PN_VECTOR_BYTES / 4, PN_LANES_F64 = PN_VECTOR_BYTES / 8 };

// A vector whose lanes have no particular type.
typedef long long pn_vbits __attribute__((vector_size(PN_VECTOR_BYTES)));

// Defines pn_vNAME, with pn_load_NAME, pn_store_NAME and pn_splat_NAME.
#define PN_DEFINE_VECTOR(name, element)                                                            \
    typedef element pn_v##name __attribute__((vector_size(PN_VECTOR_BYTES)));                      \
    typedef element pn_unaligned_##name                                                            \
        __attribute__((vector_size(PN_VECTOR_BYTES), aligned(1), may_alias));                      \
    PN_INLINE pn_v##name pn_load_##name(const void *from) {                                        \
        return *(const pn_unaligned_##name *)from;                                                 \
    }                                                                                              \
    PN_INLINE void pn_store_##name(void *to, pn_v##name x) { *(pn_unaligned_##name *)to = x; }     \
    PN_INLINE pn_v##name pn_splat_##name(element x) { return x - (pn_v##name){0}; }

PN_DEFINE_VECTOR(f32, float)
PN_DEFINE_VECTOR(f64, double)
PN_DEFINE_VECTOR(i32, int32_t)
PN_DEFINE_VECTOR(i64, int64_t)
PN_DEFINE_VECTOR(u8, uint8_t)
PN_DEFINE_VECTOR(u16, uint16_t)
PN_DEFINE_VECTOR(u32, uint32_t)
PN_DEFINE_VECTOR(u64, uint64_t)

// A mask is what a comparison gives: each lane all ones or all zeros.
#define pn_select(mask, a, b)                                                                      \
    ((__typeof__(a))pn_select_bits((pn_vbits)(mask), (pn_vbits)(a), (pn_vbits)(b)))
#define pn_any(mask) pn_any_bits((pn_vbits)(mask))

PN_INLINE pn_vbits pn_select_bits(pn_vbits mask, pn_vbits a, pn_vbits b) {
#if defined(PN_BUILD_AVX2)
    return _mm256_blendv_epi8(b, a, mask);
#else
    return (a & mask) | (b & ~mask);
#endif
}

PN_INLINE bool pn_any_bits(pn_vbits mask) {
#if defined(PN_BUILD_AVX512)
    return _mm512_movepi8_mask(mask) != 0;
#elif defined(PN_BUILD_AVX2)
    return _mm256_movemask_epi8(mask) != 0;
#else
    return (mask[0] | mask[1]) != 0;
#endif
}

#if defined(PN_X86) || defined(PN_BUILD_NEON)
enum { PN_HAS_FMA = true };
#else
enum { PN_HAS_FMA = false };
#endif

// a * b + c, which rounds twice unless PN_HAS_FMA.
PN_INLINE pn_vf32 pn_fma_f32(pn_vf32 a, pn_vf32 b, pn_vf32 c) {
#if defined(PN_X86)
    return PN_X86(fmadd_ps)(a, b, c);
#elif defined(PN_BUILD_NEON)
    return vfmaq_f32(c, a, b);
#else
    return a * b + c;
#endif
}

PN_INLINE pn_vf64 pn_fma_f64(pn_vf64 a, pn_vf64 b, pn_vf64 c) {
#if defined(PN_X86)
    return PN_X86(fmadd_pd)(a, b, c);
#elif defined(PN_BUILD_NEON)
    return vfmaq_f64(c, a, b);
#else
    return a * b + c;
#endif
}

// What every instruction set does in one step. pn_at_least and pn_at_most keep a NaN in `x`, and
// want none in `bound`. pn_round goes to even.
#if defined(PN_BUILD_AVX512)
#define PN_X86_ROUND(suffix, x, mode) _mm512_roundscale_##suffix(x, _MM_FROUND_TO_##mode)
#elif defined(PN_BUILD_AVX2)
#define PN_X86_ROUND(suffix, x, mode) _mm256_round_##suffix(x, _MM_FROUND_TO_##mode)
#endif

#if defined(PN_X86)
#define PN_DEFINE_FLOAT_STEPS(t, V, x86, libm)                                                     \
    PN_INLINE V pn_sqrt_##t(V x) { return PN_X86(sqrt_##x86)(x); }                                 \
    PN_INLINE V pn_floor_##t(V x) { return PN_X86_ROUND(x86, x, NEG_INF); }                        \
    PN_INLINE V pn_ceil_##t(V x) { return PN_X86_ROUND(x86, x, POS_INF); }                         \
    PN_INLINE V pn_round_##t(V x) { return PN_X86_ROUND(x86, x, NEAREST_INT); }                    \
    PN_INLINE V pn_at_least_##t(V x, V bound) { return PN_X86(max_##x86)(bound, x); }              \
    PN_INLINE V pn_at_most_##t(V x, V bound) { return PN_X86(min_##x86)(bound, x); }
#elif defined(PN_BUILD_NEON)
#define PN_DEFINE_FLOAT_STEPS(t, V, x86, libm)                                                     \
    PN_INLINE V pn_sqrt_##t(V x) { return vsqrtq_##t(x); }                                         \
    PN_INLINE V pn_floor_##t(V x) { return vrndmq_##t(x); }                                        \
    PN_INLINE V pn_ceil_##t(V x) { return vrndpq_##t(x); }                                         \
    PN_INLINE V pn_round_##t(V x) { return vrndnq_##t(x); }                                        \
    PN_INLINE V pn_at_least_##t(V x, V bound) { return vmaxq_##t(x, bound); }                      \
    PN_INLINE V pn_at_most_##t(V x, V bound) { return vminq_##t(x, bound); }
#else
#define PN_DEFINE_BY_LANE(name, V, function)                                                       \
    PN_INLINE V name(V x) {                                                                        \
        for (size_t i = 0; i < sizeof x / sizeof x[0]; i++)                                        \
            x[i] = function(x[i]);                                                                 \
        return x;                                                                                  \
    }
#define PN_DEFINE_FLOAT_STEPS(t, V, x86, libm)                                                     \
    PN_DEFINE_BY_LANE(pn_sqrt_##t, V, sqrt##libm)                                                  \
    PN_DEFINE_BY_LANE(pn_floor_##t, V, floor##libm)                                                \
    PN_DEFINE_BY_LANE(pn_ceil_##t, V, ceil##libm)                                                  \
    PN_DEFINE_BY_LANE(pn_round_##t, V, rint##libm)                                                 \
    PN_INLINE V pn_at_least_##t(V x, V bound) { return pn_select(x < bound, bound, x); }           \
    PN_INLINE V pn_at_most_##t(V x, V bound) { return pn_select(x > bound, bound, x); }
#endif

PN_DEFINE_FLOAT_STEPS(f32, pn_vf32, ps, f)
PN_DEFINE_FLOAT_STEPS(f64, pn_vf64, pd, )

// The greater and the lesser of two vectors. A NaN in either is kept.
#if defined(PN_BUILD_AVX512)
#define PN_DEFINE_FLOAT_EXTREMES(t, V, x86)                                                        \
    PN_INLINE V pn_max_##t(V a, V b) {                                                             \
        return _mm512_mask_max_##x86(b, _mm512_cmpord_##x86##_mask(b, b), b, a);                   \
    }                                                                                              \
    PN_INLINE V pn_min_##t(V a, V b) {                                                             \
        return _mm512_mask_min_##x86(b, _mm512_cmpord_##x86##_mask(b, b), b, a);                   \
    }
#else
#define PN_DEFINE_FLOAT_EXTREMES(t, V, x86)                                                        \
    PN_INLINE V pn_max_##t(V a, V b) { return pn_select(b != b, b, pn_at_least_##t(a, b)); }       \
    PN_INLINE V pn_min_##t(V a, V b) { return pn_select(b != b, b, pn_at_most_##t(a, b)); }
#endif
#define PN_DEFINE_INTEGER_EXTREMES(t, V)                                                           \
    PN_INLINE V pn_max_##t(V a, V b) { return pn_select(b > a, b, a); }                            \
    PN_INLINE V pn_min_##t(V a, V b) { return pn_select(a > b, b, a); }

PN_DEFINE_FLOAT_EXTREMES(f32, pn_vf32, ps)
PN_DEFINE_FLOAT_EXTREMES(f64, pn_vf64, pd)
PN_DEFINE_INTEGER_EXTREMES(i32, pn_vi32)
PN_DEFINE_INTEGER_EXTREMES(i64, pn_vi64)

// Each of these widens PN_LANES_F32 elements.
PN_INLINE pn_vf32 pn_load_bf16(const void *from) {
#if defined(PN_BUILD_AVX512)
    return (pn_vf32)((pn_vu32)_mm512_cvtepu16_epi32(_mm256_loadu_si256(from)) << 16);
#elif defined(PN_BUILD_AVX2)
    return (pn_vf32)((pn_vu32)_mm256_cvtepu16_epi32(_mm_loadu_si128(from)) << 16);
#else
    uint16_t halves __attribute__((vector_size(PN_VECTOR_BYTES / 2)));
    memcpy(&halves, from, sizeof halves);
    return (pn_vf32)(__builtin_convertvector(halves, pn_vu32) << 16);
#endif
}

PN_INLINE pn_vf32 pn_load_f16(const void *from) {
#if defined(PN_BUILD_AVX512)
    return _mm512_cvtph_ps(_mm256_loadu_si256(from));
#elif defined(PN_BUILD_AVX2)
    return _mm256_cvtph_ps(_mm_loadu_si128(from));
#elif defined(PN_BUILD_NEON)
    return vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(from)));
#else
    const uint16_t *halves = from;
    return (pn_vf32){pn_f16_widen(halves[0]), pn_f16_widen(halves[1]), pn_f16_widen(halves[2]),
                     pn_f16_widen(halves[3])};
#endif
}

#endif
