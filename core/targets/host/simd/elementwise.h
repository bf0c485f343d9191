// The one loop behind every map and conversion. It feeds a step, which is a function of vectors,
// from runs in memory. A uniform operand becomes a run that does not advance, and the tail goes
// through the same step as the body, so an element's bits cannot depend on where it falls.
#ifndef PN_HOST_SIMD_ELEMENTWISE_H
#define PN_HOST_SIMD_ELEMENTWISE_H

#include "targets/host/simd/lanes.h"
#include "targets/host/simd/loops.h"

typedef pn_vbits pn_step(pn_vbits a, pn_vbits b, pn_vbits c);

typedef struct pn_reader {
    const char *next;
    int64_t advance;
} pn_reader;

PN_INLINE pn_reader pn_start_reading(const pn_span *in, int index, pn_vbits *repeated, int lanes,
                                     int size) {
    if (size == 0) return (pn_reader){0};
    if (!in[index].uniform) return (pn_reader){in[index].data, lanes * size};
    *repeated = pn_load_repeated(in[index].data, size);
    return (pn_reader){(const char *)repeated, 0};
}

PN_INLINE pn_vbits pn_read(pn_reader *reader, int lanes, int size) {
    if (size == 0) return (pn_vbits){0};
    pn_vbits x = pn_load_low(reader->next, lanes * size);
    reader->next += reader->advance;
    return x;
}

PN_INLINE pn_vbits pn_read_tail(pn_reader reader, int64_t count, int size) {
    return size == 0 ? (pn_vbits){0} : pn_load_some(reader.next, count, size);
}

// A step takes `lanes` elements. That and the sizes are constants: an element's bytes, or zero for
// an operand that is absent.
PN_INLINE void pn_run_steps(pn_step *step, int lanes, int out_size, int a_size, int b_size,
                            int c_size, char *out, const pn_span *in, int64_t count,
                            const char *upcoming) {
    pn_vbits repeated[3];
    pn_reader a = pn_start_reading(in, 0, &repeated[0], lanes, a_size);
    pn_reader b = pn_start_reading(in, 1, &repeated[1], lanes, b_size);
    pn_reader c = pn_start_reading(in, 2, &repeated[2], lanes, c_size);
    int64_t tail = count & (lanes - 1);
    const int stride = lanes * (out_size > a_size ? out_size : a_size);
    if (!upcoming) upcoming = out;
#pragma GCC unroll 2
    for (char *end = out + (count - tail) * out_size; out != end; out += lanes * out_size) {
        __builtin_prefetch(upcoming, 0, 2);
        upcoming += stride;
        pn_vbits x = step(pn_read(&a, lanes, a_size), pn_read(&b, lanes, b_size),
                          pn_read(&c, lanes, c_size));
        pn_store_low(out, x, lanes * out_size);
    }
    if (tail == 0) return;
    pn_vbits x = step(pn_read_tail(a, tail, a_size), pn_read_tail(b, tail, b_size),
                      pn_read_tail(c, tail, c_size));
    pn_store_some(out, x, tail, out_size);
}

// Bools are bytes. These choose wider lanes by them, and make them from a mask of such lanes.
PN_INLINE pn_vbits pn_select_by_bools(pn_vbits bools, pn_vbits a, pn_vbits b, int size) {
#if defined(PN_BUILD_AVX512)
    __mmask16 is_true = _mm_test_epi8_mask(pn_low_16(bools), pn_low_16(bools));
    if (size == 4) return _mm512_mask_blend_epi32(is_true, b, a);
    if (size == 8) return _mm512_mask_blend_epi64((__mmask8)is_true, b, a);
#endif
    pn_vbits x = pn_widen(bools, 1, size);
    if (size == 1) return pn_select((pn_vu8)x == 0, b, a);
    if (size == 2) return pn_select((pn_vu16)x == 0, b, a);
    return size == 4 ? pn_select((pn_vu32)x == 0, b, a) : pn_select((pn_vu64)x == 0, b, a);
}

PN_INLINE pn_vbits pn_bools_of_mask(pn_vbits mask, int size) {
    return (pn_vbits)((pn_vu8)pn_narrow(mask, size, 1) & 1);
}

// Each byte as 0 or 1.
PN_INLINE pn_vu8 pn_truth(pn_vbits bools) { return (pn_vu8)((pn_vu8)bools != 0) & 1; }

#endif
