// The softmax inside attention. With a query in each lane, a maximum or a sum over keys runs down a
// column and never crosses lanes.
#include "targets/host/simd/softmax.h"

#include "ponte/kernel/math.h"
#include "targets/host/simd/reals.h"

// e^x for an x that cannot overflow it. A weight too small to be a normal number becomes zero,
// which spares the products that follow from slow subnormal arithmetic.
PN_INLINE pn_vf32 weight_of(pn_vf32 x) {
    enum { BIAS = FLT_MAX_EXP - 1 };
    pn_vu32 exponent;
    x = pn_at_least_f32(x, pn_splat_f32((float)(-BIAS * M_LN2)));
    pn_vf32 p = pn_split_exp_f32(x, BIAS, &exponent);
    pn_vf32 scale = (pn_vf32)(exponent << (FLT_MANT_DIG - 1));
    return pn_fma_f32(scale, p, scale);
}

// The greatest of `peak` and `count` vectors. It may lose a NaN, whose weight still makes the total
// NaN.
PN_INLINE pn_vf32 raise_peak(pn_vf32 peak, const float *x, int64_t count, int64_t stride) {
    int64_t i = count % 2;
    if (i > 0) peak = pn_at_least_f32(peak, pn_load_f32(x));
    for (; i < count; i += 2) {
        pn_vf32 a = pn_load_f32(x + i * stride), b = pn_load_f32(x + (i + 1) * stride);
        peak = pn_at_least_f32(peak, pn_at_least_f32(a, b));
    }
    return peak;
}

// Turns `count` vectors of scores into weights, and gives their sum.
PN_INLINE pn_vf32 weigh(pn_vf32 peak, float *x, int64_t count, int64_t stride) {
    pn_vf32 total = {0};
    for (int64_t i = 0; i < count; i++) {
        pn_vf32 weight = weight_of(pn_load_f32(x + i * stride) - peak);
        pn_store_f32(x + i * stride, weight);
        total += weight;
    }
    return total;
}

static void absorb(pn_query_columns scores, pn_softmax_state state, pn_query_columns sums) {
    for (int64_t j = 0; j < scores.columns; j += PN_LANES_F32) {
        pn_vf32 old_peak = pn_load_f32(state.peaks + j);
        pn_vf32 peak = raise_peak(old_peak, scores.data + j, scores.rows, scores.stride);
        pn_vf32 decay = weight_of(old_peak - peak);
        pn_vf32 total = weigh(peak, scores.data + j, scores.rows, scores.stride);
        pn_store_f32(state.peaks + j, peak);
        pn_store_f32(state.totals + j, pn_fma_f32(pn_load_f32(state.totals + j), decay, total));
        if (!pn_any(decay != 1)) continue;
        for (int64_t i = 0; i < sums.rows; i++) {
            float *sum = sums.data + i * sums.stride + j;
            pn_store_f32(sum, pn_load_f32(sum) * decay);
        }
    }
}

static void finish(pn_softmax_state state, pn_query_columns sums) {
    const pn_vf32 zero = {0};
    for (int64_t j = 0; j < sums.columns; j += PN_LANES_F32) {
        pn_vf32 total = pn_load_f32(state.totals + j), share = 1 / total;
        pn_vf32 logsumexp = pn_load_f32(state.peaks + j) + pn_log_f32(total);
        pn_store_f32(state.peaks + j, pn_select(total == 0, zero, logsumexp));
        for (int64_t i = 0; i < sums.rows; i++) {
            float *sum = sums.data + i * sums.stride + j;
            pn_store_f32(sum, pn_select(total == 0, zero, pn_load_f32(sum) * share));
        }
    }
}

static void expect(float *expected, pn_query_columns out, const float *grad_out) {
    for (int64_t j = 0; j < out.columns; j += PN_LANES_F32) {
        pn_vf32 sum = {0};
        for (int64_t i = 0, at = j; i < out.rows; i++, at += out.stride)
            sum = pn_fma_f32(pn_load_f32(out.data + at), pn_load_f32(grad_out + at), sum);
        pn_store_f32(expected + j, sum);
    }
}

static void differentiate(pn_query_columns scores, float *gradients, const float *logsumexp,
                          const float *expected, float scale) {
    for (int64_t j = 0; j < scores.columns; j += PN_LANES_F32) {
        pn_vf32 shift = pn_load_f32(logsumexp + j), mean = pn_load_f32(expected + j);
        for (int64_t i = 0, at = j; i < scores.rows; i++, at += scores.stride) {
            // A masked key has no weight, even for a query whose logsumexp is NaN.
            pn_vf32 score = pn_load_f32(scores.data + at);
            pn_vf32 probability =
                pn_select(score == -INFINITY, (pn_vf32){0}, weight_of(score - shift));
            pn_store_f32(scores.data + at, probability);
            pn_store_f32(gradients + at,
                         (pn_load_f32(gradients + at) - mean) * scale * probability);
        }
    }
}

static void weigh_run(float *scores, int64_t count, pn_softmax_state state) {
    int64_t vectors = (count - 1) / PN_LANES_F32, rest = count - vectors * PN_LANES_F32;
    float *end = scores + count - rest;
    pn_vf32 last = pn_select(pn_first_bytes(rest * 4), (pn_vf32)pn_load_some(end, rest, 4),
                             pn_splat_f32(-INFINITY));
    pn_vf32 peak = pn_at_least_f32(last, pn_splat_f32(PN_NO_PEAK));
    peak = raise_peak(peak, scores, vectors, PN_LANES_F32);
#pragma GCC unroll 4
    for (int bytes = PN_VECTOR_BYTES / 2; bytes >= 4; bytes /= 2)
        peak = pn_at_least_f32(peak, (pn_vf32)pn_next_lanes((pn_vbits)peak, bytes));
    peak = pn_splat_f32(peak[0]);

    last = weight_of(last - peak);
    pn_store_some(end, (pn_vbits)last, rest, 4);
    pn_vf32 total = weigh(peak, scores, vectors, PN_LANES_F32) + last;
    *state.peaks = peak[0];
    *state.totals = pn_sum_of_lanes(total, PN_F32)[0];
}

// The hash of ir/compounds/attention.c, whose masks these must be.
PN_INLINE pn_vu32 stirred(pn_vu32 x) {
    x *= 0x7feb352d;
    return (x ^ x >> 15) * 0x846ca68b;
}

static void drop(pn_query_columns weights, pn_dropout dropout) {
    const int32_t least_kept = (int32_t)(INT32_MIN + dropout.dropped);
    const float scale = (float)(0x1p32 / (0x1p32 - (double)dropout.dropped));
    for (int64_t i = 0; i < weights.rows; i++) {
        pn_vu32 key = pn_splat_u32((uint32_t)(dropout.first_key + i));
        key = stirred(key ^ key >> 16);
        key ^= key >> 16;
        for (int64_t j = 0; j < weights.columns; j += PN_LANES_F32) {
            float *at = weights.data + i * weights.stride + j;
            pn_vi32 bits = (pn_vi32)stirred(pn_load_u32(dropout.seeds + j) ^ key);
            pn_store_i32(at, (pn_vi32)(pn_load_f32(at) * scale) & (bits >= least_kept));
        }
    }
}

const pn_softmax_loops PN_ISA_TABLE(pn_softmax_loops) = {
    absorb, finish, expect, differentiate, weigh_run, drop,
};
