// The functions of two vectors that no instruction computes. Each has a quick way for ordinary
// operands, and gives libm the lanes that hold any others. No lane's result depends on another.
#ifndef PN_HOST_SIMD_BINARY_MATH_H
#define PN_HOST_SIMD_BINARY_MATH_H

#include "ponte/kernel/math.h"
#include "targets/host/simd/lanes.h"

// (atan(t) / t - 1) / t^2 in t^2, for |t| <= tan(pi / 8), fitted as those of math.h are.
static const float pn_atan_terms_f32[] = {-0x1.555548p-2F, 0x1.999128p-3F, -0x1.23ae5ap-3F,
                                          0x1.b194ecp-4F, -0x1.f062aep-5F};
static const double pn_atan_terms_f64[] = {
    -0x1.555555555553bp-2, 0x1.99999999954ecp-3, -0x1.249249229b088p-3, 0x1.c71c70dfd428bp-4,
    -0x1.745cf83c70f44p-4, 0x1.3b110f02f05b2p-4, -0x1.10eb4ea9a167bp-4, 0x1.df09b7a3e46e2p-5,
    -0x1.9cbb391a02d56p-5, 0x1.379d633b41bdcp-5, -0x1.24f5be7dff754p-6};

#define PN_DEFINE_BINARY_MATH(t, real, V, BITS, LIMIT, libm)                                       \
    __attribute__((noinline, unused)) static V pn_mend_##t(real (*function)(real, real), V a, V b, \
                                                           BITS is_ordinary, V y) {                \
        for (size_t i = 0; i < sizeof a / sizeof a[0]; i++)                                        \
            if (!is_ordinary[i]) y[i] = function(a[i], b[i]);                                      \
        return y;                                                                                  \
    }                                                                                              \
                                                                                                   \
    /* A rounded quotient is at most one too large, and either way the remainder is exact. */      \
    PN_INLINE V pn_fmod_##t(V a, V b) {                                                            \
        V x = pn_abs_##t(a), y = pn_abs_##t(b), quotient = pn_floor_##t(x / y);                    \
        V rest = pn_fma_##t(-quotient, y, x);                                                      \
        rest = pn_with_sign_##t(pn_select(rest < 0, rest + y, rest), a);                           \
        BITS is_ordinary =                                                                         \
            (BITS)((quotient < (PN_HAS_FMA ? 1 / LIMIT##_EPSILON : 0)) & (y <= LIMIT##_MAX));      \
        return pn_any(~is_ordinary) ? pn_mend_##t(fmod##libm, a, b, is_ordinary, rest) : rest;     \
    }                                                                                              \
                                                                                                   \
    /* Mirrors take the point to within an eighth of a half turn of an axis or of a diagonal. */   \
    PN_INLINE V pn_atan2_##t(V a, V b) {                                                           \
        V x = pn_abs_##t(b), y = pn_abs_##t(a), zero = {0};                                        \
        V least = pn_at_most_##t(x, y), most = pn_at_least_##t(x, y);                              \
        BITS is_diagonal = (BITS)(least > most * (real)(M_SQRT2 - 1));                             \
        V slope = pn_select(is_diagonal, least - most, least) /                                    \
                  pn_select(most == 0, zero + 1, pn_select(is_diagonal, least + most, most));      \
        V square = slope * slope;                                                                  \
        V terms =                                                                                  \
            pn_polynomial_##t(pn_atan_terms_##t, sizeof pn_atan_terms_##t / sizeof(real), square); \
        V angle = pn_fma_##t(terms, square * slope, slope);                                        \
        V quarters = pn_select(is_diagonal, zero + (real)0.5, zero);                               \
        BITS is_steep = (BITS)(y > x), is_behind = (BITS)(pn_sign_##t(b) != 0);                    \
        quarters = pn_select(is_steep, 1 - quarters, quarters);                                    \
        quarters = pn_select(is_behind, 2 - quarters, quarters);                                   \
        angle = pn_select(is_steep ^ is_behind, -angle, angle);                                    \
        angle = pn_fma_##t(quarters, zero + pn_half_pi_parts_##t[1], angle);                       \
        angle = pn_with_sign_##t(pn_fma_##t(quarters, zero + pn_half_pi_parts_##t[0], angle), a);  \
        BITS is_ordinary = (BITS)(x + y <= LIMIT##_MAX);                                           \
        return pn_any(~is_ordinary) ? pn_mend_##t(atan2##libm, a, b, is_ordinary, angle) : angle;  \
    }                                                                                              \
                                                                                                   \
    /* The nearest whole power is taken out in two factors, which are exact even near the limits.  \
     */                                                                                            \
    PN_INLINE V pn_exp2_##t(V x) {                                                                 \
        const real bias = LIMIT##_MAX_EXP - 1, rounder = (real)1.5 / LIMIT##_EPSILON + 2 * bias;   \
        x = pn_at_least_##t(x, pn_splat_##t(-bias - LIMIT##_MANT_DIG - 1));                        \
        x = pn_at_most_##t(x, pn_splat_##t(bias + 2));                                             \
        V rounded = x + rounder, rest = x - (rounded - rounder), r = rest * (real)M_LN2;           \
        V first = (V)((BITS)rounded >> 1 << (LIMIT##_MANT_DIG - 1));                               \
        V second = (V)(((BITS)rounded << (LIMIT##_MANT_DIG - 1)) - (BITS)first);                   \
        V terms = pn_polynomial_##t(pn_exp_terms_##t, sizeof pn_exp_terms_##t / sizeof(real), r);  \
        V p = pn_fma_##t(rest, pn_splat_##t((real)M_LN2), terms * r * r);                          \
        return pn_fma_##t(first, p, first) * second;                                               \
    }
PN_DEFINE_BINARY_MATH(f32, float, pn_vf32, pn_vu32, FLT, f)
PN_DEFINE_BINARY_MATH(f64, double, pn_vf64, pn_vu64, DBL, )

typedef struct pn_halves {
    pn_vbits low, high;
} pn_halves;

PN_INLINE pn_halves pn_halves_of(pn_vbits x) {
    return (pn_halves){x, pn_next_lanes(x, PN_VECTOR_BYTES / 2)};
}

PN_INLINE pn_vbits pn_pow_of_half(pn_vbits x, pn_vbits y) {
    pn_vf64 zero = {0}, logarithm = pn_log_of_normal_f64(pn_widen_f32(x), zero, zero);
    return pn_convert_down(pn_exp_f64(pn_widen_f32(y) * logarithm), pn_vf64, float);
}

// Doubles have the digits that a large exponent uses up.
PN_INLINE pn_vf32 pn_any_power_f32(pn_vf32 a, pn_vf32 b) {
    pn_vf32 y, magnitude = pn_abs_f32(a);
    pn_halves bases = pn_halves_of((pn_vbits)magnitude), exponents = pn_halves_of((pn_vbits)b);
    y = (pn_vf32)pn_join_halves(pn_pow_of_half(bases.low, exponents.low),
                                pn_pow_of_half(bases.high, exponents.high));
    y = pn_select(a == 0, pn_select(b > 0, magnitude, pn_splat_f32(INFINITY)), y);
    pn_vi32 is_whole = b == pn_round_f32(b), is_odd = is_whole & (b / 2 != pn_round_f32(b / 2));
    y = pn_select(is_odd, pn_with_sign_f32(y, a), y);
    y = pn_select((a < 0) & ~is_whole, pn_splat_f32(NAN), y);
    pn_vu32 is_ordinary =
        (pn_vu32)((magnitude <= FLT_MAX) & (pn_abs_f32(b) <= FLT_MAX) & (pn_abs_f32(b) >= FLT_MIN));
    return pn_any(~is_ordinary) ? pn_mend_f32(powf, a, b, is_ordinary, y) : y;
}

PN_INLINE pn_vf64 pn_any_power_f64(pn_vf64 a, pn_vf64 b) {
    return pn_mend_f64(pow, a, b, (pn_vu64){0}, a);
}

// A base of two, as exp2, ldexp and the logarithms have, needs no logarithm.
#define PN_DEFINE_POW(t)                                                                           \
    PN_INLINE pn_v##t pn_pow_##t(pn_v##t a, pn_v##t b) {                                           \
        if (!pn_any(a != 2)) return pn_exp2_##t(b);                                                \
        pn_v##t y = pn_any_power_##t(a, b);                                                        \
        return pn_any(a == 2) ? pn_select(a == 2, pn_exp2_##t(b), y) : y;                          \
    }
PN_DEFINE_POW(f32)
PN_DEFINE_POW(f64)

// Integer quotients truncate, wrap, and are zero for a zero divisor.

__attribute__((noinline, unused)) static pn_vi64 pn_divide_by_lane(pn_vi64 a, pn_vi64 b) {
    for (int i = 0; i < PN_LANES_F64; i++)
        a[i] = b[i] == 0 ? 0 : b[i] == -1 ? (int64_t)(0 - (uint64_t)a[i]) : a[i] / b[i];
    return a;
}

// A double's quotient cannot round up to a whole number unless the dividend has 53 bits.
PN_INLINE pn_vi64 pn_divide_i64(pn_vi64 a, pn_vi64 b) {
    const uint64_t limit = (uint64_t)1 << 52;
    if (pn_any((pn_vu64)a + limit >= 2 * limit)) return pn_divide_by_lane(a, b);
    pn_vf64 quotient =
        __builtin_convertvector(a, pn_vf64) / __builtin_convertvector(b | (b == 0), pn_vf64);
    return __builtin_convertvector(quotient, pn_vi64) & (b != 0);
}

PN_INLINE pn_vbits pn_divide_half(pn_vbits a, pn_vbits b) {
    pn_vf64 quotient =
        (pn_vf64)pn_convert_up(a, int32_t, pn_vf64) / (pn_vf64)pn_convert_up(b, int32_t, pn_vf64);
    return pn_convert_down(quotient, pn_vf64, int32_t);
}

PN_INLINE pn_vi32 pn_divide_i32(pn_vi32 a, pn_vi32 b) {
    pn_vi32 divisor = pn_select((b == 0) | (b == -1), pn_splat_i32(1), b);
    pn_halves x = pn_halves_of((pn_vbits)a), y = pn_halves_of((pn_vbits)divisor);
    pn_vu32 quotient =
        (pn_vu32)pn_join_halves(pn_divide_half(x.low, y.low), pn_divide_half(x.high, y.high));
    return (pn_vi32)pn_select(b == -1, -quotient, quotient) & (b != 0);
}

#endif
