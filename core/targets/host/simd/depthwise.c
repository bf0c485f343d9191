// A lane is a channel, and several pixels share each weight that is loaded.
#include "targets/host/simd/depthwise.h"

#include "targets/host/simd/reals.h"

enum { MOST_PIXELS = 8, FEWER_PIXELS = 2 };

PN_INLINE void sum_windows(const pn_pixels *p, int64_t first, int pixels, int64_t channel,
                           int64_t some, pn_dtype dtype) {
    const int64_t size = pn_stored_size(dtype);
    pn_vf32 sums[MOST_PIXELS] = {0};
    for (int64_t down = 0; down < p->taps_down; down++) {
        const char *x =
            (const char *)p->x + (first * p->pixel_step + down * p->down_step + channel) * size;
        const float *weights = p->weights + down * p->weights_down_step + channel;
        for (int64_t across = 0; across < p->taps_across; across++) {
            pn_vf32 weight = pn_load_floats(weights + across * p->channels, some);
#pragma GCC unroll 8
            for (int i = 0; i < pixels; i++)
                sums[i] = pn_fma_f32(
                    weight,
                    pn_load_some_reals(x + (across * p->across_step + i * p->pixel_step) * size,
                                       some, dtype),
                    sums[i]);
        }
    }
#pragma GCC unroll 8
    for (int i = 0; i < pixels; i++)
        pn_store_floats(p->out + (first + i) * p->channels + channel, sums[i], some);
}

PN_INLINE void sum_pixels(const pn_pixels *p, int64_t first, int pixels, pn_dtype dtype) {
    int64_t channel = 0;
    for (; channel + PN_LANES_F32 <= p->channels; channel += PN_LANES_F32)
        sum_windows(p, first, pixels, channel, PN_LANES_F32, dtype);
    if (channel < p->channels) sum_windows(p, first, pixels, channel, p->channels - channel, dtype);
}

PN_INLINE void convolve_as(const pn_pixels *pixels, pn_dtype dtype) {
    const pn_pixels p = *pixels; // a copy, which no store can be thought to change
    int64_t first = 0;
    for (; first + MOST_PIXELS <= p.count; first += MOST_PIXELS)
        sum_pixels(&p, first, MOST_PIXELS, dtype);
    for (; first + FEWER_PIXELS <= p.count; first += FEWER_PIXELS)
        sum_pixels(&p, first, FEWER_PIXELS, dtype);
    if (first < p.count) sum_pixels(&p, first, 1, dtype);
}

static void convolve(const pn_pixels *p) {
    switch (p->dtype) {
    case PN_F16: convolve_as(p, PN_F16); break;
    case PN_BF16: convolve_as(p, PN_BF16); break;
    default: convolve_as(p, PN_F32); break;
    }
}

const pn_depthwise_loops PN_ISA_TABLE(pn_depthwise_loops) = {convolve};
