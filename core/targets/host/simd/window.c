// A lane is a window. Which of them win is unpredictable, so nothing branches on it.
#include "targets/host/simd/window.h"

#include "targets/host/simd/lanes.h"

PN_INLINE void challenge_some(double *best, int64_t *found, const void *image, int64_t first,
                              int64_t step, int64_t count, pn_dtype dtype) {
    const bool is_whole = count == PN_LANES_F64;
    pn_vf64 x = {0};
    pn_vi64 lanes;
#pragma GCC unroll 8
    for (int i = 0; i < PN_LANES_F64; i++)
        lanes[i] = i;
    if (is_whole && step == 1) {
        x = dtype == PN_F32
                ? pn_widen_f32(pn_load_low((const float *)image + first, PN_VECTOR_BYTES / 2))
                : pn_load_f64((const double *)image + first);
    } else {
#pragma GCC unroll 8
        for (int i = 0; i < PN_LANES_F64; i++) {
            int64_t at = first + (i < count ? i : 0) * step;
            x[i] = dtype == PN_F32 ? ((const float *)image)[at] : ((const double *)image)[at];
        }
    }
    pn_vf64 held = is_whole ? pn_load_f64(best) : (pn_vf64)pn_load_some(best, count, 8);
    pn_vi64 place = is_whole ? pn_load_i64(found) : (pn_vi64)pn_load_some(found, count, 8);
    pn_vi64 wins = (x > held) | (x != x) | (place < 0);
    held = pn_select(wins, x, held);
    place = pn_select(wins, (pn_vi64)((pn_vu64)lanes * (uint64_t)step + (uint64_t)first), place);
    if (is_whole) {
        pn_store_f64(best, held);
        pn_store_i64(found, place);
    } else {
        pn_store_some(best, (pn_vbits)held, count, 8);
        pn_store_some(found, (pn_vbits)place, count, 8);
    }
}

#define DEFINE_CHALLENGE(T)                                                                        \
    static void challenge_##T(double *best, int64_t *found, const void *image, int64_t first,      \
                              int64_t step, int64_t count) {                                       \
        int64_t i = 0;                                                                             \
        for (; i + PN_LANES_F64 <= count; i += PN_LANES_F64)                                       \
            challenge_some(best + i, found + i, image, first + i * step, step, PN_LANES_F64,       \
                           PN_##T);                                                                \
        if (i < count)                                                                             \
            challenge_some(best + i, found + i, image, first + i * step, step, count - i, PN_##T); \
    }
DEFINE_CHALLENGE(F32)
DEFINE_CHALLENGE(F64)

const pn_window_loops PN_ISA_TABLE(pn_window_loops) = {
    {[PN_F32] = challenge_F32, [PN_F64] = challenge_F64}};
