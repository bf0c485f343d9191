// A vector of f32 to and from a half type, whose elements fill the low half of a vector.
#ifndef PN_HOST_SIMD_HALVES_H
#define PN_HOST_SIMD_HALVES_H

#include "ponte/types.h"
#include "targets/host/simd/lanes.h"

PN_INLINE pn_vbits pn_f32_from_half(pn_vbits x, pn_dtype half) {
    if (half == PN_BF16) return (pn_vbits)((pn_vu32)pn_widen(x, 2, 4) << 16);
#if defined(PN_X86)
    return (pn_vbits)PN_X86(cvtph_ps)(pn_low_half(x));
#else
    return (pn_vbits)pn_load_f16(&x);
#endif
}

PN_INLINE pn_vbits pn_half_from_f32(pn_vf32 x, pn_dtype half) {
    if (half == PN_BF16) {
        pn_vu32 bits = (pn_vu32)x, rounded = (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
        return pn_narrow((pn_vbits)pn_select(x != x, pn_splat_u32(0x7fc0), rounded), 4, 2);
    }
#if defined(PN_BUILD_AVX512)
    return pn_from_half(_mm512_maskz_cvtps_ph(UINT16_MAX, x, _MM_FROUND_TO_NEAREST_INT));
#elif defined(PN_BUILD_AVX2)
    return pn_from_half(_mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
#elif defined(PN_BUILD_NEON)
    return pn_from_half((pn_half_bits)vcvt_f16_f32(x));
#else
    return (pn_vbits)(pn_vu16){pn_f16_narrow(x[0]), pn_f16_narrow(x[1]), pn_f16_narrow(x[2]),
                               pn_f16_narrow(x[3])};
#endif
}

#endif
