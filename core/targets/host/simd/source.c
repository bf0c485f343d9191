// The loops that fill a run without computing on another: positions, random bits, and elements
// fetched through strides.
#include "base/integer.h"
#include "targets/host/simd/lanes.h"
#include "targets/host/simd/loops.h"

PN_INLINE pn_vu64 lane_positions(void) { return ((pn_vu64)pn_byte_positions() & 0xff) / 8; }

static void iota(int64_t *out, int64_t first, int64_t count) {
    pn_vu64 positions = lane_positions() + (uint64_t)first;
    for (; count >= PN_LANES_F64; count -= PN_LANES_F64, out += PN_LANES_F64) {
        pn_store_u64(out, positions);
        positions += (uint64_t)PN_LANES_F64;
    }
    if (count > 0) pn_store_some(out, (pn_vbits)positions, count, 8);
}

// Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011). Each 64-bit lane works on its own block, and
// keeps a word in its low half; the high half is never read.
enum { PHILOX_ROUNDS = 10, PHILOX_CHAINS = 2, PHILOX_WORDS = PHILOX_CHAINS * PN_LANES_F64 * 4 };

PN_INLINE pn_vu64 multiply_words(pn_vu64 a, uint32_t b) {
#if defined(PN_X86)
    return (pn_vu64)PN_X86(mul_epu32)((pn_vbits)a, (pn_vbits)pn_splat_u64(b));
#elif defined(PN_BUILD_NEON)
    return vmull_n_u32(vmovn_u64(a), b);
#else
    return (a & UINT32_MAX) * b;
#endif
}

PN_INLINE pn_vbits join_words(pn_vu64 low, pn_vu64 high) {
    return (pn_vbits)((low & UINT32_MAX) | high << 32);
}

// The PHILOX_WORDS words that start at block `counter`.
static void philox(uint32_t *out, uint64_t seed, uint64_t counter) {
    // Blocks take lanes in the order that pn_zip undoes.
    pn_vu64 order = lane_positions() / 2 + lane_positions() % 2 * (uint64_t)(PN_LANES_F64 / 2);
    pn_vu64 words[PHILOX_CHAINS][4];
    for (int i = 0; i < PHILOX_CHAINS; i++, counter += PN_LANES_F64) {
        words[i][0] = order + counter;
        words[i][1] = words[i][0] >> 32;
        words[i][2] = words[i][3] = (pn_vu64){0};
    }
    pn_vu64 keys[2] = {pn_splat_u64(seed), pn_splat_u64(seed >> 32)};
#pragma GCC unroll 10
    for (int round = 0; round < PHILOX_ROUNDS; round++) {
        for (int i = 0; i < PHILOX_CHAINS; i++) {
            pn_vu64 *w = words[i];
            pn_vu64 first = multiply_words(w[0], 0xd2511f53),
                    second = multiply_words(w[2], 0xcd9e8d57);
            w[0] = second >> 32 ^ (w[1] ^ keys[0]);
            w[1] = second;
            w[2] = first >> 32 ^ (w[3] ^ keys[1]);
            w[3] = first;
        }
        keys[0] += 0x9e3779b9;
        keys[1] += 0xbb67ae85;
    }
    for (int i = 0; i < PHILOX_CHAINS; i++, out += 2 * PN_LANES_F32) {
        const pn_vu64 *w = words[i];
        pn_zipped blocks = pn_zip(join_words(w[0], w[1]), join_words(w[2], w[3]), 8);
        pn_store_u32(out, (pn_vu32)blocks.low);
        pn_store_u32(out + PN_LANES_F32, (pn_vu32)blocks.high);
    }
}

static void random_bits(uint32_t *out, uint64_t seed, uint64_t counter, int64_t first,
                        int64_t count) {
    while (count > 0) {
        int64_t skipped = first % 4, taken = pn_least(count, PHILOX_WORDS - skipped);
        uint32_t words[PHILOX_WORDS];
        philox(taken == PHILOX_WORDS ? out : words, seed, counter + (uint64_t)(first / 4));
        if (taken < PHILOX_WORDS) memcpy(out, words + skipped, (size_t)taken * sizeof *out);
        out += taken;
        first += taken;
        count -= taken;
    }
}

PN_INLINE char *element(pn_plane plane, int64_t row, int64_t column, int size) {
    return (char *)plane.data + (row * plane.row_stride + column * plane.stride) * size;
}

PN_INLINE pn_plane flipped(pn_plane plane) {
    return (pn_plane){plane.data, plane.stride, plane.row_stride};
}

PN_INLINE void move_singly(pn_plane to, pn_plane from, int64_t rows, int64_t length, int size) {
    for (int64_t row = 0; row < rows; row++)
#pragma GCC unroll 4
        for (int64_t column = 0; column < length; column++)
            memcpy(element(to, row, column, size), element(from, row, column, size), (size_t)size);
}

// The compiler makes vectors of this, since the stride is a constant.
PN_INLINE void reverse_rows(pn_plane to, pn_plane from, int64_t rows, int64_t length, int size) {
    for (int64_t row = 0; row < rows; row++) {
        char *restrict out = element(to, row, 0, size);
        const char *restrict in = element(from, row, 0, size);
        for (int64_t i = 0; i < length; i++)
            memcpy(out + i * size, in - i * size, (size_t)size);
    }
}

// Every second element, as one part of complex numbers is.
PN_INLINE void take_alternates(pn_plane to, pn_plane from, int64_t rows, int64_t length, int size) {
    const int64_t lanes = PN_VECTOR_BYTES / size;
    for (int64_t row = 0; row < rows; row++) {
        char *out = element(to, row, 0, size);
        const char *in = element(from, row, 0, size);
        int64_t i = 0;
        for (; i + lanes <= length; i += lanes) {
            __builtin_prefetch(in + 2 * (i + length) * size);
            __builtin_prefetch(in + 2 * (i + length) * size + PN_VECTOR_BYTES);
            // The second load ends at the last element that is wanted, since no more may exist.
            pn_vbits low = (pn_vbits)pn_load_u8(in + 2 * i * size);
            pn_vbits high = (pn_vbits)pn_load_u8(in + (2 * i + lanes - 1) * size);
            pn_store_u8(out + i * size, (pn_vu8)pn_evens_then_odds(low, high, size));
        }
        for (; i < length; i++)
            memcpy(out + i * size, in + 2 * i * size, (size_t)size);
    }
}

// Both planes have dense rows.
static void copy_rows(char *to, int64_t to_step, const char *from, int64_t from_step, int64_t rows,
                      int64_t bytes) {
    // Up to here, a call to the library costs more than its better copy saves.
    enum { LONGEST_INLINE = 512 };
    int64_t last = bytes - PN_VECTOR_BYTES;
    for (int64_t row = 0; row < rows; row++) {
        char *out = to + row * to_step;
        const char *in = from + row * from_step;
        if (bytes <= 64) {
            pn_copy_short(out, in, bytes);
        } else if (bytes <= LONGEST_INLINE) {
            for (int64_t at = 0; at < last; at += PN_VECTOR_BYTES)
                pn_store_u8(out + at, pn_load_u8(in + at));
            pn_store_u8(out + last, pn_load_u8(in + last));
        } else {
            memcpy(out, in, (size_t)bytes);
        }
    }
}

// Each dense row of `to` repeats one element.
PN_INLINE void fill_rows(pn_plane to, pn_plane from, int64_t rows, int64_t length, int size) {
    int64_t bytes = length * size;
    for (int64_t row = 0; row < rows; row++) {
        char *out = element(to, row, 0, size);
        pn_vu8 x = (pn_vu8)pn_load_repeated(element(from, row, 0, size), size);
        if (bytes < PN_VECTOR_BYTES) {
            pn_store_some(out, (pn_vbits)x, length, size);
            continue;
        }
        for (int64_t at = 0; at < bytes - PN_VECTOR_BYTES; at += PN_VECTOR_BYTES)
            pn_store_u8(out + at, x);
        pn_store_u8(out + bytes - PN_VECTOR_BYTES, x);
    }
}

// `to` has dense rows, and a column of `from` has a constant `step` of 1 or 2. Both are at least
// one block, and the last block each way overlaps its neighbour. Rows go in bands, so that a cache
// line of `from` is used whole. With a step of 2, it reads the element after each column.
PN_INLINE void transpose(pn_plane to, pn_plane from, int64_t rows, int64_t length, int size,
                         int step) {
    const int64_t height = 16 / size / step, width = PN_VECTOR_BYTES / size,
                  band = 64 / size / step;
    for (int64_t top = 0; top < rows; top += band) {
        for (int64_t left = 0; left < length; left += width) {
            for (int64_t column = left; column < left + width && from.stride * size > 64; column++)
                __builtin_prefetch(element(from, top + band, column, size), 0, 2);
            for (int64_t next = top; next < pn_least(top + band, rows); next += height) {
                int64_t row = pn_least(next, rows - height),
                        column = pn_least(left, length - width);
                pn_vbits block[16];
                pn_load_columns(block, element(from, row, column, size), from.stride * size, size);
#pragma GCC unroll 16
                for (int i = 0; i < height; i++)
                    pn_store_u8(element(to, row + i, column, size), (pn_vu8)block[i * step]);
            }
        }
    }
}

// Nothing need follow the last row, so that one goes singly.
PN_INLINE void transpose_alternates(pn_plane to, pn_plane from, int64_t rows, int64_t length,
                                    int size) {
    transpose(to, from, rows - 1, length, size, 2);
    to.data = element(to, rows - 1, 0, size);
    from.data = element(from, rows - 1, 0, size);
    move_singly(to, from, 1, length, size);
}

PN_INLINE void move(pn_plane to, pn_plane from, int64_t rows, int64_t length, int size) {
    enum { SHORTEST_RUN = 4 }; // that repays a loop of its own
    if (rows == 0 || length == 0) return;
    if (length == 1 || (to.stride != 1 && to.row_stride == 1 && rows > 1)) {
        int64_t columns = length;
        to = flipped(to);
        from = flipped(from);
        length = rows;
        rows = columns;
    }
    bool holds_a_block = rows >= 16 / size && length >= PN_VECTOR_BYTES / size;
    if (to.stride == 1 && from.stride == 1)
        copy_rows(to.data, to.row_stride * size, from.data, from.row_stride * size, rows,
                  length * size);
    else if (to.stride == 1 && from.stride == 0)
        fill_rows(to, from, rows, length, size);
    else if (to.stride == 1 && from.row_stride == 1 && holds_a_block)
        transpose(to, from, rows, length, size, 1);
    else if (to.stride == 1 && from.row_stride == 2 && holds_a_block && size >= 4)
        transpose_alternates(to, from, rows, length, size);
    else if (to.stride == 1 && from.stride == 2 && size < 8)
        take_alternates(to, from, rows, length, size);
    else if (to.stride == 1 && from.stride == -1)
        reverse_rows(to, from, rows, length, size);
    else if (length <= SHORTEST_RUN && rows > length)
        move_singly(flipped(to), flipped(from), length, rows, size);
    else
        move_singly(to, from, rows, length, size);
}

// The steps are constants, so that the compiler makes vectors of this.
PN_INLINE void alternate(char *restrict to, const char *even, int even_step, const char *odd,
                         int odd_step, int64_t count, int size) {
    for (int64_t i = 0; i < count; i++) {
        memcpy(to + 2 * i * size, even + i * even_step * size, (size_t)size);
        memcpy(to + (2 * i + 1) * size, odd + i * odd_step * size, (size_t)size);
    }
}

PN_INLINE void interleave(char *to, const pn_span *in, int64_t count, const char *upcoming,
                          int size) {
    for (int64_t at = 0; upcoming && at < 2 * count * size; at += PN_CACHE_LINE)
        __builtin_prefetch(upcoming + at, 0, 2);
    if (in[0].uniform)
        alternate(to, in[0].data, 0, in[1].data, !in[1].uniform, count, size);
    else if (in[1].uniform)
        alternate(to, in[0].data, 1, in[1].data, 0, count, size);
    else
        alternate(to, in[0].data, 1, in[1].data, 1, count, size);
}

#define DEFINE_MOVE(size)                                                                          \
    static void interleave_##size(void *to, const pn_span *in, int64_t count,                      \
                                  const void *upcoming) {                                          \
        interleave(to, in, count, upcoming, size);                                                 \
    }                                                                                              \
    static void move_##size(const pn_plane *to, const pn_plane *from, int64_t rows,                \
                            int64_t length) {                                                      \
        move(*to, *from, rows, length, size);                                                      \
    }
DEFINE_MOVE(1)
DEFINE_MOVE(2)
DEFINE_MOVE(4)
DEFINE_MOVE(8)

const pn_source_loops PN_ISA_TABLE(pn_source_loops) = {
    .iota = iota,
    .random_bits = random_bits,
    .move = {[1] = move_1, [2] = move_2, [4] = move_4, [8] = move_8},
    .interleave = {[1] = interleave_1, [2] = interleave_2, [4] = interleave_4, [8] = interleave_8},
};
