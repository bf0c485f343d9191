// float16 and bfloat16, one number at a time. Narrowing rounds to nearest, ties to even.
#ifndef PONTE_KERNEL_HALF_H
#define PONTE_KERNEL_HALF_H

#include <stdint.h>
#include <string.h>

static inline uint32_t pn_float_bits(float x) {
    uint32_t bits;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

static inline float pn_float_from_bits(uint32_t bits) {
    float x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

static inline float pn_bf16_widen(uint16_t half) {
    return pn_float_from_bits((uint32_t)half << 16);
}

static inline uint16_t pn_bf16_narrow(float x) {
    uint32_t bits = pn_float_bits(x);
    if (x != x) return 0x7fc0;
    return (uint16_t)((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

static inline float pn_f16_widen(uint16_t half) {
    uint32_t sign = (uint32_t)(half & 0x8000) << 16;
    uint32_t magnitude = (uint32_t)(half & 0x7fff) << 13;
    if ((half & 0x7c00) == 0x7c00) return pn_float_from_bits(sign | 0x7f800000 | magnitude);
    // Scaling moves the exponent to float's bias, and normalises subnormals on the way.
    return pn_float_from_bits(sign | pn_float_bits(pn_float_from_bits(magnitude) * 0x1p112F));
}

static inline uint16_t pn_f16_narrow(float x) {
    uint32_t sign = pn_float_bits(x) >> 16 & 0x8000;
    uint32_t bits = pn_float_bits(x) & 0x7fffffff;
    float magnitude = pn_float_from_bits(bits);
    if (x != x) return 0x7e00;
    if (magnitude >= 65520.0F) return (uint16_t)(sign | 0x7c00);
    // Beside 0.5 a float's last place is float16's smallest subnormal, so the sum rounds for us.
    if (magnitude < 0x1p-14F) return (uint16_t)(sign | (pn_float_bits(magnitude + 0.5F) & 0x7ff));
    return (uint16_t)(sign | (bits - (112U << 23) + 0xfff + (bits >> 13 & 1)) >> 13);
}

#endif
