// The vector types that every SIMD kernel is written over, once for all instruction sets. They use
// the vector extension of GCC and Clang, so the ordinary operators work on them. The build forbids
// implicit contraction: a fused multiply-add happens only where pn_fma_* is written.
#ifndef PN_HOST_SIMD_VECTOR_H
#define PN_HOST_SIMD_VECTOR_H

#include <stdint.h>
#include <string.h>

#include "base/half.h"

// The build defines one PN_BUILD_* for each compilation.
#if defined(PN_BUILD_AVX512)
#include <immintrin.h>
#define PN_VECTOR_BYTES 64
#define PN_VECTOR_REGISTERS 32
#elif defined(PN_BUILD_AVX2)
#include <immintrin.h>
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
PN_DEFINE_VECTOR(u32, uint32_t)
PN_DEFINE_VECTOR(u64, uint64_t)

// a * b + c. The portable build rounds twice.
PN_INLINE pn_vf32 pn_fma_f32(pn_vf32 a, pn_vf32 b, pn_vf32 c) {
#if defined(PN_BUILD_AVX512)
    return _mm512_fmadd_ps(a, b, c);
#elif defined(PN_BUILD_AVX2)
    return _mm256_fmadd_ps(a, b, c);
#elif defined(PN_BUILD_NEON)
    return vfmaq_f32(c, a, b);
#else
    return a * b + c;
#endif
}

PN_INLINE pn_vf64 pn_fma_f64(pn_vf64 a, pn_vf64 b, pn_vf64 c) {
#if defined(PN_BUILD_AVX512)
    return _mm512_fmadd_pd(a, b, c);
#elif defined(PN_BUILD_AVX2)
    return _mm256_fmadd_pd(a, b, c);
#elif defined(PN_BUILD_NEON)
    return vfmaq_f64(c, a, b);
#else
    return a * b + c;
#endif
}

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
