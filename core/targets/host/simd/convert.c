// The loops of PN_CONVERT. Three functions convert a vector of any dtype: to bool, to an integer
// and to a float. Given constant dtypes, each folds to the few instructions of one loop. Bools pass
// through u8 and the half types through f32, which leaves integers and the two wide floats.
#include "base/dtype.h"
#include "base/integer.h"
#include "targets/host/simd/elementwise.h"
#include "targets/host/simd/halves.h"

PN_INLINE pn_vbits f64_from_i32(pn_vbits x) {
#if defined(PN_X86)
    return (pn_vbits)PN_X86(cvtepi32_pd)(pn_low_half(x));
#else
    return pn_convert_up(x, int32_t, pn_vf64);
#endif
}

PN_INLINE pn_vbits resize(pn_vbits x, int from, int to, bool is_signed) {
    if (to <= from) return pn_narrow(x, from, to);
    return is_signed ? pn_widen_signed(x, from, to) : pn_widen(x, from, to);
}

// Only AVX-512 and NEON convert 64-bit integers a vector at a time, but most such integers are
// small. These two take the rest.
PN_INLINE pn_vbits float_from_wide(pn_vbits x, bool is_signed, int size) {
    if (size == 8 && is_signed) return (pn_vbits) __builtin_convertvector((pn_vi64)x, pn_vf64);
    if (size == 8) return (pn_vbits) __builtin_convertvector((pn_vu64)x, pn_vf64);
    if (is_signed) return pn_convert_down(x, pn_vi64, float);
    return pn_convert_down(x, pn_vu64, float);
}

__attribute__((noinline)) static pn_vbits integer_from_large(pn_vbits x, int size, pn_dtype to) {
    int64_t to_size = pn_dtype_size(to);
    pn_vbits integers = {0};
    for (int64_t i = 0; i < PN_VECTOR_BYTES / pn_greatest(size, to_size); i++) {
        double real = size == 4 ? ((pn_vf32)x)[i] : ((pn_vf64)x)[i];
        bool needs_top_bit = to == PN_U64 && real >= 0x1p63 && real < 0x1p64;
        uint64_t word = needs_top_bit ? (uint64_t)real : (uint64_t)pn_real_to_integer(real);
        memcpy((char *)&integers + i * to_size, &word, (size_t)to_size);
    }
    return integers;
}

PN_INLINE pn_vbits float_from_integer(pn_vbits x, int from, bool is_signed, int to) {
    if (from == 4 && !is_signed && to == 4)
        return (pn_vbits) __builtin_convertvector((pn_vu32)x, pn_vf32);
    if (from == 4 && !is_signed)
        return (pn_vbits)((pn_vf64)f64_from_i32((pn_vbits)((pn_vu32)x ^ 1U << 31)) + 0x1p31);
    if (from == 8 && pn_any(((pn_vu64)x + (is_signed ? 1U << 31 : 0)) >> (31 + is_signed) != 0))
        return float_from_wide(x, is_signed, to);
    x = resize(x, from, 4, is_signed);
    return to == 4 ? (pn_vbits) __builtin_convertvector((pn_vi32)x, pn_vf32) : f64_from_i32(x);
}

PN_INLINE pn_vbits integer_from_float(pn_vbits x, int from, pn_dtype to, int to_size) {
    pn_vf32 singles = (pn_vf32)x;
    pn_vf64 doubles = (pn_vf64)x;
    pn_vbits fits = from == 4 ? (pn_vbits)((singles > -0x1p31F) & (singles < 0x1p31F))
                              : (pn_vbits)((doubles > -0x1p31) & (doubles < 0x1p31));
    if (pn_any(~fits)) return integer_from_large(x, from, to);
    x = from == 4 ? (pn_vbits) __builtin_convertvector(singles, pn_vi32)
                  : pn_convert_down(x, pn_vf64, int32_t);
    return resize(x, 4, to_size, true);
}

// Makes `x` an integer, an f32 or an f64, and gives its new size.
PN_INLINE int unpack(pn_vbits *x, pn_dtype from, int size) {
    if (from == PN_BOOL) *x = (pn_vbits)pn_truth(*x);
    if (pn_is_half(from)) *x = pn_f32_from_half(*x, from);
    return pn_is_half(from) ? 4 : size;
}

PN_INLINE pn_vbits to_bool(pn_vbits x, pn_dtype from, int size, pn_dtype to, int to_size) {
    int sign = pn_is_float(from); // shifted out, since -0 is false
    pn_vbits mask = size == 1   ? (pn_vbits)((pn_vu8)x != 0)
                    : size == 2 ? (pn_vbits)((pn_vu16)x << sign != 0)
                    : size == 4 ? (pn_vbits)((pn_vu32)x << sign != 0)
                                : (pn_vbits)((pn_vu64)x << sign != 0);
    return pn_bools_of_mask(mask, size);
}

PN_INLINE pn_vbits to_integer(pn_vbits x, pn_dtype from, int size, pn_dtype to, int to_size) {
    size = unpack(&x, from, size);
    if (pn_is_float(from)) return integer_from_float(x, size, to, to_size);
    return resize(x, size, to_size, from >= PN_I8);
}

PN_INLINE pn_vbits to_float(pn_vbits x, pn_dtype from, int size, pn_dtype to, int to_size) {
    if (from == to) return x;
    size = unpack(&x, from, size);
    if (!pn_is_float(from))
        x = float_from_integer(x, size, from >= PN_I8, to == PN_F64 ? 8 : 4);
    else if (size == 4 && to == PN_F64)
        x = (pn_vbits)pn_widen_f32(x);
    else if (size == 8)
        x = pn_convert_down(x, pn_vf64, float);
    return pn_is_half(to) ? pn_half_from_f32((pn_vf32)x, to) : x;
}

// X(dtype, size, ...)
// clang-format off
#define SOURCES(X, ...)                                                                            \
    X(BOOL, 1, __VA_ARGS__)                                                                        \
    X(U8, 1, __VA_ARGS__) X(U16, 2, __VA_ARGS__) X(U32, 4, __VA_ARGS__) X(U64, 8, __VA_ARGS__)     \
    X(I8, 1, __VA_ARGS__) X(I16, 2, __VA_ARGS__) X(I32, 4, __VA_ARGS__) X(I64, 8, __VA_ARGS__)     \
    X(F16, 2, __VA_ARGS__) X(BF16, 2, __VA_ARGS__) X(F32, 4, __VA_ARGS__) X(F64, 8, __VA_ARGS__)
// clang-format on

// A step's widest lanes: a float passes through 32 bits at least.
#define WIDEST(FROM, from_size, TO, to_size)                                                       \
    (int)pn_greatest(pn_greatest(from_size, to_size),                                              \
                     pn_is_float(PN_##FROM) || pn_is_float(PN_##TO) ? 4 : 1)

#define DEFINE_LOOP(FROM, from_size, TO, to_size, convert)                                         \
    PN_INLINE pn_vbits step_##TO##_##FROM(pn_vbits a, pn_vbits b, pn_vbits c) {                    \
        return convert(a, PN_##FROM, from_size, PN_##TO, to_size);                                 \
    }                                                                                              \
    static void loop_##TO##_##FROM(void *out, const pn_span *in, int64_t count,                    \
                                   const void *upcoming) {                                         \
        int lanes = PN_VECTOR_BYTES / WIDEST(FROM, from_size, TO, to_size);                        \
        pn_run_steps(step_##TO##_##FROM, lanes, to_size, from_size, 0, 0, out, in, count,          \
                     upcoming);                                                                    \
    }
SOURCES(DEFINE_LOOP, BOOL, 1, to_bool)
SOURCES(DEFINE_LOOP, I8, 1, to_integer)
SOURCES(DEFINE_LOOP, I16, 2, to_integer)
SOURCES(DEFINE_LOOP, I32, 4, to_integer)
SOURCES(DEFINE_LOOP, I64, 8, to_integer)
SOURCES(DEFINE_LOOP, U64, 8, to_integer)
SOURCES(DEFINE_LOOP, F16, 2, to_float)
SOURCES(DEFINE_LOOP, BF16, 2, to_float)
SOURCES(DEFINE_LOOP, F32, 4, to_float)
SOURCES(DEFINE_LOOP, F64, 8, to_float)

#define ENTRY(FROM, from_size, TO) [PN_##FROM] = loop_##TO##_##FROM,

// Wrapping gives the same bits for either sign. Only u64 holds floats that i64 cannot.
const pn_convert_loops PN_ISA_TABLE(pn_convert_loops) = {{
    [PN_BOOL] = {SOURCES(ENTRY, BOOL)},
    [PN_U8] = {SOURCES(ENTRY, I8)},
    [PN_U16] = {SOURCES(ENTRY, I16)},
    [PN_U32] = {SOURCES(ENTRY, I32)},
    [PN_U64] = {SOURCES(ENTRY, U64)},
    [PN_I8] = {SOURCES(ENTRY, I8)},
    [PN_I16] = {SOURCES(ENTRY, I16)},
    [PN_I32] = {SOURCES(ENTRY, I32)},
    [PN_I64] = {SOURCES(ENTRY, I64)},
    [PN_F16] = {SOURCES(ENTRY, F16)},
    [PN_BF16] = {SOURCES(ENTRY, BF16)},
    [PN_F32] = {SOURCES(ENTRY, F32)},
    [PN_F64] = {SOURCES(ENTRY, F64)},
}};
