// A word of 32 bits holds eight codes in a row, all of one group, so a lane works through a word.
// Codes are never moved between lanes: packing transposes whole words, and streaming moves the left
// factor to meet them. Streaming does not shift a code down either. It takes the code times the
// power of 16 at which it lies, and that has been divided out of the left factor beforehand.
#include "targets/host/simd/int4.h"

#include "base/integer.h"
#include "ir/primitive.h"
#include "targets/host/simd/lanes.h"
#include "targets/host/simd/reals.h"

enum {
    WORD_CODES = 8,
    HALF_CODES = WORD_CODES / 2, // higher powers would not convert to floats exactly
    SPAN = WORD_CODES * PN_LANES_F32,
    // Of an arranged row, for each span: a vector for each code of a word, and then their sum.
    SPAN_FLOATS = SPAN + PN_LANES_F32,
    // Neighbouring columns that are taken together. Arithmetic bounds this loop, so one stream from
    // memory is enough.
    BAND = 4,
    AHEAD_BYTES = 2048,
};

PN_INLINE pn_vf32 floats_of(pn_vu32 codes) {
    return __builtin_convertvector((pn_vi32)codes, pn_vf32);
}
PN_INLINE pn_vf32 steps_of(pn_vu32 ranges) { return (pn_vf32)(ranges << 16); }
PN_INLINE pn_vf32 least_of(pn_vu32 ranges) { return (pn_vf32)(ranges & 0xffff0000); }

// A shortest group of each of a vector's columns, whose codes are `stride` bytes apart.
PN_INLINE void unpack_group(char *to, const char *codes, int64_t stride, pn_vu32 ranges) {
    pn_vbits words[PN_SHORTEST_GROUP / WORD_CODES];
    pn_load_columns(words, codes, stride, 4);
#pragma GCC unroll 32
    for (int k = 0; k < PN_SHORTEST_GROUP; k++) {
        pn_vu32 code = (pn_vu32)words[k / WORD_CODES] >> 4 * (k % WORD_CODES) & 15;
        pn_store_f32(to + k * PN_PANEL_BYTES,
                     pn_fma_f32(floats_of(code), steps_of(ranges), least_of(ranges)));
    }
}

// One vector of a panel's width. It may have fewer columns than lanes, or none.
static void pack_vector(char *to, const pn_matmul *p, int64_t first) {
    int64_t count = pn_least(PN_LANES_F32, p->columns - first), stride = p->b.column_stride;
    int64_t groups = pn_groups_in_column(p);
    int shift = __builtin_ctzll((uint64_t)p->group);
    for (int64_t k = 0; k < p->depth;
         k += PN_SHORTEST_GROUP, to += PN_SHORTEST_GROUP * PN_PANEL_BYTES) {
        const char *codes = (const char *)p->b.data + k / 2;
        pn_vu32 ranges = {0};
        if (count == PN_LANES_F32) {
#pragma GCC unroll 16
            for (int j = 0; j < PN_LANES_F32; j++)
                ranges[j] = p->ranges[(first + j) * groups + (k >> shift)];
            unpack_group(to, codes + first * stride, stride, ranges);
            continue;
        }
        char some[PN_LANES_F32][PN_SHORTEST_GROUP / 2] = {0};
        for (int64_t j = 0; j < count; j++) {
            ranges[j] = p->ranges[(first + j) * groups + (k >> shift)];
            memcpy(some[j], codes + (first + j) * stride, sizeof some[j]);
        }
        unpack_group(to, (const char *)some, sizeof some[0], ranges);
    }
}

static void pack(void *panels, const pn_matmul *p) {
    char *panel = panels;
    for (int64_t j = 0; j < p->columns; panel += p->depth * PN_PANEL_BYTES)
        for (int v = 0; v < PN_PANEL_VECTORS; v++, j += PN_LANES_F32)
            pack_vector(panel + v * PN_VECTOR_BYTES, p, j);
}

static int64_t arranged_length(int64_t depth) { return pn_divide_up(depth, SPAN) * SPAN_FLOATS; }

static void arrange(float *to, const float *row, int64_t depth) {
    for (int64_t k = 0; k < depth; k += SPAN, to += SPAN_FLOATS) {
        float span[SPAN] = {0};
        const float *from = row + k;
        if (k + SPAN > depth) from = memcpy(span, from, (size_t)(depth - k) * sizeof *from);
        pn_vf32 sum = {0};
        for (int half = 0; half < 2; half++) {
            pn_vbits x[HALF_CODES];
            pn_load_columns(x, (const char *)(from + half * HALF_CODES), WORD_CODES * 4, 4);
            for (int i = 0; i < HALF_CODES; i++) {
                pn_store_f32(to + (half * HALF_CODES + i) * PN_LANES_F32,
                             (pn_vf32)x[i] * (1 / (float)(1 << 4 * i)));
                sum += (pn_vf32)x[i];
            }
        }
        pn_store_f32(to + SPAN, sum);
    }
}

// Each lane's, where a span has room for `groups` and the column has `left` more.
PN_INLINE pn_vu32 ranges_of_span(const pn_range *ranges, int groups, int64_t left) {
    pn_vu32 each = pn_splat_u32(ranges[0]);
#pragma GCC unroll 4
    for (int i = 1; i < groups; i++)
        if (i < left)
            each = pn_select(pn_first_bytes(i * PN_VECTOR_BYTES / groups), each,
                             pn_splat_u32(ranges[i]));
    return each;
}

// Where each column of a band has its codes and its ranges.
typedef struct band {
    const char *codes;
    const pn_range *ranges;
    int64_t codes_stride, ranges_stride;
    int count, groups_in_span;
} band;

// Of `length` steps of the depth, in `groups`. The columns take turns, so that no sum waits for the
// one before it.
PN_INLINE void add_span(pn_vf32 *totals, const float *x, band b, int64_t length, int64_t groups) {
    pn_vu32 words[BAND];
    pn_vf32 sums[BAND];
#pragma GCC unroll 4
    for (int j = 0; j < b.count; j++) {
        const char *codes = b.codes + j * b.codes_stride;
        __builtin_prefetch(codes + BAND * b.codes_stride + AHEAD_BYTES);
        words[j] = length == SPAN ? pn_load_u32(codes)
                                  : (pn_vu32)pn_load_some(codes, length / WORD_CODES, 4);
    }
#pragma GCC unroll 8
    for (int i = 0; i < WORD_CODES; i++) {
        pn_vf32 factor = pn_load_f32(x + i * PN_LANES_F32);
#pragma GCC unroll 4
        for (int j = 0; j < b.count; j++) {
            if (i == HALF_CODES) words[j] >>= 16;
            pn_vf32 code = floats_of(words[j] & 15U << 4 * (i % HALF_CODES));
            sums[j] = i == 0 ? code * factor : pn_fma_f32(code, factor, sums[j]);
            PN_PIN(sums[j]);
        }
    }
#pragma GCC unroll 4
    for (int j = 0; j < b.count; j++) {
        const pn_range *own = b.ranges + j * b.ranges_stride;
        __builtin_prefetch(own + BAND * b.ranges_stride + AHEAD_BYTES / 16);
        pn_vu32 ranges = ranges_of_span(own, b.groups_in_span, groups);
        totals[j] = pn_fma_f32(pn_load_f32(x + SPAN), least_of(ranges), totals[j]);
        totals[j] = pn_fma_f32(sums[j], steps_of(ranges), totals[j]);
    }
}

// `count` elements of a row of c.
PN_INLINE void dot_band(const pn_matmul *p, int64_t row, int64_t column, int count,
                        int groups_in_span) {
    const int64_t groups = pn_groups_in_column(p), stride = p->b.column_stride;
    const int shift = groups_in_span > 1 ? __builtin_ctz(SPAN / groups_in_span)
                                         : __builtin_ctzll((uint64_t)p->group);
    const float *x = (const float *)p->a.data + row * p->a.row_stride;
    const pn_range *ranges = p->ranges + column * groups;
    band b = {
        (const char *)p->b.data + column * stride, ranges, stride, groups, count, groups_in_span};
    pn_vf32 totals[BAND] = {0};
    int64_t k = 0;
    for (; k + SPAN <= p->depth; x += SPAN_FLOATS, b.codes += SPAN / 2) {
        add_span(totals, x, b, SPAN, groups_in_span);
        k += SPAN;
        b.ranges = ranges + (k >> shift);
    }
    if (k < p->depth) add_span(totals, x, b, p->depth - k, (p->depth - k) >> shift);
#pragma GCC unroll 4
    for (int j = 0; j < count; j++)
        ((float *)p->c.data)[row * p->c.row_stride + column + j] =
            pn_sum_of_lanes(totals[j], PN_F32)[0];
}

PN_INLINE void dot_columns_with(const pn_matmul *product, int groups_in_span) {
    const pn_matmul p = *product; // a copy, which no store can be thought to change
    int64_t column = 0;
    for (; column + BAND <= p.columns; column += BAND)
        for (int64_t row = 0; row < p.rows; row++)
            dot_band(&p, row, column, BAND, groups_in_span);
    for (; column < p.columns; column++)
        for (int64_t row = 0; row < p.rows; row++)
            dot_band(&p, row, column, 1, groups_in_span);
}

static void dot_columns(const pn_matmul *p) {
    if (p->group >= SPAN)
        dot_columns_with(p, 1);
    else if (p->group == SPAN / 2)
        dot_columns_with(p, 2);
    else
        dot_columns_with(p, SPAN / PN_SHORTEST_GROUP);
}

const pn_int4_loops PN_ISA_TABLE(pn_int4_loops) = {pack, arranged_length, arrange, dot_columns};
