// Moving lanes about: part of a vector to and from memory, lanes to another width, one half onto
// the other. Nothing here looks at what a lane means, only at its size in bytes. Sizes are meant to
// be constants, so that each call folds to an instruction or two. Where a vector is not full, its
// elements sit in the low lanes.
#ifndef PN_HOST_SIMD_LANES_H
#define PN_HOST_SIMD_LANES_H

#include "ponte/kernel/vector.h"

// 0, 1, 2, ... in bytes.
PN_INLINE pn_vu8 pn_byte_positions(void) {
#if PN_VECTOR_BYTES == 64
    const pn_vu64 words = {0, 1, 2, 3, 4, 5, 6, 7};
#elif PN_VECTOR_BYTES == 32
    const pn_vu64 words = {0, 1, 2, 3};
#else
    const pn_vu64 words = {0, 1};
#endif
    return (pn_vu8)(words * 0x0808080808080808 + 0x0706050403020100);
}

// A mask of the first `bytes` bytes.
PN_INLINE pn_vbits pn_first_bytes(int64_t bytes) {
    typedef int8_t vi8 __attribute__((vector_size(PN_VECTOR_BYTES)));
    return (pn_vbits)((vi8)pn_byte_positions() < (int8_t)bytes);
}

PN_INLINE void pn_copy_both_ends(char *to, const char *from, int64_t bytes, size_t end) {
    memcpy(to, from, end);
    memcpy(to + bytes - end, from + bytes - end, end);
}

// memcpy for 1 to 64 bytes, without the call.
PN_INLINE void pn_copy_short(void *to, const void *from, int64_t bytes) {
    if (bytes >= 32)
        pn_copy_both_ends(to, from, bytes, 32);
    else if (bytes >= 16)
        pn_copy_both_ends(to, from, bytes, 16);
    else if (bytes >= 8)
        pn_copy_both_ends(to, from, bytes, 8);
    else if (bytes >= 4)
        pn_copy_both_ends(to, from, bytes, 4);
    else if (bytes >= 2)
        pn_copy_both_ends(to, from, bytes, 2);
    else
        memcpy(to, from, 1);
}

// Half a vector, and on x86 its first 16 bytes. The way back fills the rest with zeros.
typedef long long pn_half_bits __attribute__((vector_size(PN_VECTOR_BYTES / 2)));
#if defined(PN_BUILD_AVX512)
PN_INLINE pn_half_bits pn_low_half(pn_vbits x) { return _mm512_castsi512_si256(x); }
PN_INLINE pn_vbits pn_from_half(pn_half_bits x) { return _mm512_zextsi256_si512(x); }
PN_INLINE __m128i pn_low_16(pn_vbits x) { return _mm512_castsi512_si128(x); }
PN_INLINE pn_vbits pn_from_16(__m128i x) { return _mm512_zextsi128_si512(x); }
#elif defined(PN_BUILD_AVX2)
PN_INLINE pn_half_bits pn_low_half(pn_vbits x) { return _mm256_castsi256_si128(x); }
PN_INLINE pn_vbits pn_from_half(pn_half_bits x) { return _mm256_zextsi128_si256(x); }
PN_INLINE __m128i pn_low_16(pn_vbits x) { return pn_low_half(x); }
PN_INLINE pn_vbits pn_from_16(__m128i x) { return pn_from_half(x); }
#else
PN_INLINE pn_half_bits pn_low_half(pn_vbits x) { return (pn_half_bits){x[0]}; }
PN_INLINE pn_vbits pn_from_half(pn_half_bits x) { return (pn_vbits){x[0]}; }
#endif

// The low halves of both, side by side.
PN_INLINE pn_vbits pn_join_halves(pn_vbits low, pn_vbits high) {
#if defined(PN_BUILD_AVX512)
    return _mm512_inserti64x4(low, pn_low_half(high), 1);
#elif defined(PN_BUILD_AVX2)
    return _mm256_inserti128_si256(low, pn_low_half(high), 1);
#else
    return (pn_vbits){low[0], high[0]};
#endif
}

// Converts, as a cast would, the low half of `x` to lanes twice as wide, or all of it to lanes half
// as wide.
#define PN_HALF_OF(element) element __attribute__((vector_size(PN_VECTOR_BYTES / 2)))
#define pn_convert_up(x, from_element, to_vector)                                                  \
    ((pn_vbits) __builtin_convertvector((PN_HALF_OF(from_element))pn_low_half(x), to_vector))
#define pn_convert_down(x, from_vector, to_element)                                                \
    pn_from_half((pn_half_bits) __builtin_convertvector((from_vector)(x), PN_HALF_OF(to_element)))

// `bytes` is a constant power of two. The other lanes are zero.
PN_INLINE pn_vbits pn_load_low(const void *from, int bytes) {
    if (bytes == PN_VECTOR_BYTES) return (pn_vbits)pn_load_u8(from);
#if defined(PN_BUILD_AVX512)
    if (bytes == 32) return pn_from_half(_mm256_loadu_si256(from));
#endif
#if defined(PN_X86)
    if (bytes == 16) return pn_from_16(_mm_loadu_si128(from));
#endif
    long long word = 0;
    memcpy(&word, from, (size_t)bytes);
    return (pn_vbits){word};
}

PN_INLINE void pn_store_low(void *to, pn_vbits x, int bytes) {
    if (bytes == PN_VECTOR_BYTES)
        pn_store_u8(to, (pn_vu8)x);
    else if (bytes <= 8)
        memcpy(to, &(long long){x[0]}, (size_t)bytes);
#if defined(PN_X86)
    else if (bytes == 16)
        _mm_storeu_si128(to, pn_low_16(x));
    else
        memcpy(to, (pn_half_bits[]){pn_low_half(x)}, sizeof(pn_half_bits));
#endif
}

// Where the two loads overlap, they bring the same bits to the same places.
PN_INLINE long long pn_load_both_ends(const uint8_t *from, int64_t bytes, int end) {
    uint64_t low = 0, high = 0;
    memcpy(&low, from, (size_t)end);
    memcpy(&high, from + bytes - end, (size_t)end);
    return (long long)(low | high << 8 * (bytes - end));
}

// 1 to 8 bytes.
PN_INLINE long long pn_load_short_word(const uint8_t *from, int64_t bytes) {
    if (bytes >= 4) return pn_load_both_ends(from, bytes, 4);
    return bytes >= 2 ? pn_load_both_ends(from, bytes, 2) : pn_load_both_ends(from, bytes, 1);
}

// These two are out of line, since a copy in each of several hundred loops would crowd the cache.
__attribute__((noinline, unused)) static pn_vbits pn_load_tail(const uint8_t *from, int64_t bytes) {
    if (bytes <= 8) return (pn_vbits){pn_load_short_word(from, bytes)};
    if (bytes <= 16 || PN_VECTOR_BYTES == 16)
        return (pn_vbits){pn_load_short_word(from, 8), pn_load_short_word(from + 8, bytes - 8)};
    pn_vbits x = {0};
    memcpy(&x, from, (size_t)bytes);
    return x;
}

__attribute__((noinline, unused)) static void pn_store_tail(void *to, const pn_vbits *x,
                                                            int64_t bytes) {
    pn_copy_short(to, x, bytes);
}

// These touch only `count` elements: at least one, and at most a vector. The other lanes are zero.
PN_INLINE pn_vbits pn_load_some(const void *from, int64_t count, int size) {
#if defined(PN_BUILD_AVX512)
    return _mm512_maskz_loadu_epi8(UINT64_MAX >> (64 - count * size), from);
#else
#if defined(PN_BUILD_AVX2)
    if (size >= 4) return _mm256_maskload_epi32(from, pn_first_bytes(count * size));
#endif
    return pn_load_tail(from, count * size);
#endif
}

PN_INLINE void pn_store_some(void *to, pn_vbits x, int64_t count, int size) {
#if defined(PN_BUILD_AVX512)
    _mm512_mask_storeu_epi8(to, UINT64_MAX >> (64 - count * size), x);
#else
#if defined(PN_BUILD_AVX2)
    if (size >= 4) {
        _mm256_maskstore_epi32(to, pn_first_bytes(count * size), x);
        return;
    }
#endif
    pn_store_tail(to, &x, count * size);
#endif
}

PN_INLINE pn_vf32 pn_load_floats(const float *from, int64_t count) {
    return count == PN_LANES_F32 ? pn_load_f32(from) : (pn_vf32)pn_load_some(from, count, 4);
}

PN_INLINE void pn_store_floats(float *to, pn_vf32 x, int64_t count) {
    if (count == PN_LANES_F32)
        pn_store_f32(to, x);
    else
        pn_store_some(to, (pn_vbits)x, count, 4);
}

PN_INLINE pn_vf32 pn_gather_floats(const float *from, pn_vi32 offsets) {
    pn_vf32 x = {0};
#pragma GCC unroll 16
    for (int i = 0; i < PN_LANES_F32; i++)
        x[i] = from[offsets[i]];
    return x;
}

// One element in every lane.
PN_INLINE pn_vbits pn_load_repeated(const void *from, int size) {
    uint64_t word = 0;
    memcpy(&word, from, (size_t)size);
    if (size == 1) return (pn_vbits)pn_splat_u8((uint8_t)word);
    if (size == 2) return (pn_vbits)pn_splat_u16((uint16_t)word);
    if (size == 4) return (pn_vbits)pn_splat_u32((uint32_t)word);
    return (pn_vbits)pn_splat_u64(word);
}

// Extends lanes with zeros, from one size to a size that is no smaller.
PN_INLINE pn_vbits pn_widen(pn_vbits x, int from, int to) {
#if defined(PN_X86)
    if (from == 1 && to == 2) return PN_X86(cvtepu8_epi16)(pn_low_half(x));
    if (from == 1 && to == 4) return PN_X86(cvtepu8_epi32)(pn_low_16(x));
    if (from == 1 && to == 8) return PN_X86(cvtepu8_epi64)(pn_low_16(x));
    if (from == 2 && to == 4) return PN_X86(cvtepu16_epi32)(pn_low_half(x));
    if (from == 2 && to == 8) return PN_X86(cvtepu16_epi64)(pn_low_16(x));
    if (from == 4 && to == 8) return PN_X86(cvtepu32_epi64)(pn_low_half(x));
#else
    if (from <= 1 && to > 1) x = pn_convert_up(x, uint8_t, pn_vu16);
    if (from <= 2 && to > 2) x = pn_convert_up(x, uint16_t, pn_vu32);
    if (from <= 4 && to > 4) x = pn_convert_up(x, uint32_t, pn_vu64);
#endif
    return x;
}

// Keeps the low bytes of each lane. Lanes beyond those of the result hold nothing useful.
PN_INLINE pn_vbits pn_narrow(pn_vbits x, int from, int to) {
#if defined(PN_BUILD_AVX512)
    if (from == 2 && to == 1) return pn_from_half(_mm512_cvtepi16_epi8(x));
    if (from == 4 && to == 1) return pn_from_16(_mm512_cvtepi32_epi8(x));
    if (from == 8 && to == 1) return pn_from_16(_mm512_cvtepi64_epi8(x));
    if (from == 4 && to == 2) return pn_from_half(_mm512_cvtepi32_epi16(x));
    if (from == 8 && to == 2) return pn_from_16(_mm512_cvtepi64_epi16(x));
    if (from == 8 && to == 4) return pn_from_half(_mm512_cvtepi64_epi32(x));
#elif defined(PN_BUILD_AVX2)
    if (from == to) return x;
    // Bytes move only within each half, so pack the halves and then join them.
    pn_vu8 at = pn_byte_positions() & 15;
    at = at / (uint8_t)to * (uint8_t)from + at % (uint8_t)to;
    x = _mm256_shuffle_epi8(x, (pn_vbits)at);
    if (from == 2 * to) return _mm256_permute4x64_epi64(x, 2 << 2);
    __m128i low = pn_low_16(x), high = _mm256_extracti128_si256(x, 1);
    x = pn_from_16(from == 4 * to ? _mm_unpacklo_epi32(low, high) : _mm_unpacklo_epi16(low, high));
#else
    if (from > 4 && to <= 4) x = pn_convert_down(x, pn_vu64, uint32_t);
    if (from > 2 && to <= 2) x = pn_convert_down(x, pn_vu32, uint16_t);
    if (from > 1 && to <= 1) x = pn_convert_down(x, pn_vu16, uint8_t);
#endif
    return x;
}

// As pn_widen, but extends the sign.
PN_INLINE pn_vbits pn_widen_signed(pn_vbits x, int from, int to) {
#if defined(PN_X86)
    if (from == 1 && to == 2) return PN_X86(cvtepi8_epi16)(pn_low_half(x));
    if (from == 1 && to == 4) return PN_X86(cvtepi8_epi32)(pn_low_16(x));
#endif
    uint64_t sign = (uint64_t)1 << (8 * from - 1);
    x = pn_widen(x, from, to);
    if (from == to) return x;
    if (to == 2) return (pn_vbits)(((pn_vu16)x ^ (uint16_t)sign) - (uint16_t)sign);
    if (to == 4) return (pn_vbits)(((pn_vu32)x ^ (uint32_t)sign) - (uint32_t)sign);
    return (pn_vbits)(((pn_vu64)x ^ sign) - sign);
}

// The low half of `x`, from f32.
PN_INLINE pn_vf64 pn_widen_f32(pn_vbits x) {
#if defined(PN_X86)
    return PN_X86(cvtps_pd)((PN_HALF_OF(float))pn_low_half(x));
#elif defined(PN_BUILD_NEON)
    return vcvt_f64_f32((float32x2_t)pn_low_half(x));
#else
    return (pn_vf64)pn_convert_up(x, float, pn_vf64);
#endif
}

// Brings the lanes from byte `bytes` to byte `2 * bytes` down to the start: a step of a reduction.
PN_INLINE pn_vbits pn_next_lanes(pn_vbits x, int bytes) {
    if (bytes < 8) return (pn_vbits)((pn_vu64)x >> 8 * bytes);
#if defined(PN_BUILD_AVX512)
    if (bytes == 32) return _mm512_shuffle_i64x2(x, x, 0x4e);
    if (bytes == 16) return _mm512_shuffle_i64x2(x, x, 0xb1);
#elif defined(PN_BUILD_AVX2)
    if (bytes == 16) return pn_from_16(_mm256_extracti128_si256(x, 1));
#endif
#if defined(PN_X86)
    return PN_X86(unpackhi_epi64)(x, x);
#else
    return (pn_vbits){x[1], x[1]};
#endif
}

// The even lanes of `low`, and then the odd lanes of `high`. A lane has less than 8 bytes.
PN_INLINE pn_vbits pn_evens_then_odds(pn_vbits low, pn_vbits high, int size) {
#if defined(PN_BUILD_AVX512)
    const pn_vi32 sources = {0, 2, 4, 6, 8, 10, 12, 14, 17, 19, 21, 23, 25, 27, 29, 31};
    if (size == 4) return _mm512_permutex2var_epi32(low, (pn_vbits)sources, high);
#endif
    high = (pn_vbits)((pn_vu64)high >> 8 * size);
    return pn_join_halves(pn_narrow(low, 2 * size, size), pn_narrow(high, 2 * size, size));
}

typedef struct pn_zipped {
    pn_vbits low, high;
} pn_zipped;

// Within each group of 16 bytes, alternates the lanes of `a` and `b`.
PN_INLINE pn_zipped pn_zip(pn_vbits a, pn_vbits b, int size) {
#if defined(PN_X86)
#define PN_ZIP(bits) (pn_zipped){PN_X86(unpacklo_epi##bits)(a, b), PN_X86(unpackhi_epi##bits)(a, b)}
#elif defined(PN_BUILD_NEON)
#define PN_ZIP(bits)                                                                               \
    (pn_zipped) {                                                                                  \
        (pn_vbits) vzip1q_u##bits((pn_vu##bits)a, (pn_vu##bits)b),                                 \
            (pn_vbits)vzip2q_u##bits((pn_vu##bits)a, (pn_vu##bits)b)                               \
    }
#endif
#if defined(PN_ZIP)
    return size == 1 ? PN_ZIP(8) : size == 2 ? PN_ZIP(16) : size == 4 ? PN_ZIP(32) : PN_ZIP(64);
#undef PN_ZIP
#else
    if (size == 8) return (pn_zipped){{a[0], b[0]}, {a[1], b[1]}};
    pn_vu64 low = (pn_vu64)pn_widen(b, size, 2 * size) << 8 * size;
    pn_vu64 high = (pn_vu64)pn_widen(pn_next_lanes(b, 8), size, 2 * size) << 8 * size;
    return (pn_zipped){pn_widen(a, size, 2 * size) | (pn_vbits)low,
                       pn_widen(pn_next_lanes(a, 8), size, 2 * size) | (pn_vbits)high};
#endif
}

// 16 bytes from each of several places, `step` bytes apart.
PN_INLINE pn_vbits pn_load_groups(const char *from, int64_t step) {
#if defined(PN_BUILD_AVX512)
    __m256i low = _mm256_loadu2_m128i((const void *)(from + step), (const void *)from);
    __m256i high =
        _mm256_loadu2_m128i((const void *)(from + 3 * step), (const void *)(from + 2 * step));
    return _mm512_inserti64x4(_mm512_castsi256_si512(low), high, 1);
#elif defined(PN_BUILD_AVX2)
    return _mm256_loadu2_m128i((const void *)(from + step), (const void *)from);
#else
    return (pn_vbits)pn_load_u8(from);
#endif
}

// Reads 16 bytes from each of as many rows as a vector has lanes, `step` bytes apart, and gives
// their 16 / size columns.
PN_INLINE void pn_load_columns(pn_vbits *columns, const char *from, int64_t step, int size) {
    const int count = 16 / size;
#pragma GCC unroll 16
    for (int i = 0; i < count; i++)
        columns[i] = pn_load_groups(from + i * step, count * step);
#pragma GCC unroll 4
    for (int round = 0; round < __builtin_ctz(count); round++) {
        pn_zipped pairs[8];
#pragma GCC unroll 8
        for (int i = 0; i < count / 2; i++)
            pairs[i] = pn_zip(columns[i], columns[i + count / 2], size);
#pragma GCC unroll 8
        for (int i = 0; i < count / 2; i++) {
            columns[2 * i] = pairs[i].low;
            columns[2 * i + 1] = pairs[i].high;
        }
    }
}

#endif
