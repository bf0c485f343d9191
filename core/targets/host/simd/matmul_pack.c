// Copies that put a matrix into the layout and dtype that the micro-kernel reads. A source that is
// dense along either axis moves a vector at a time, and so does one that takes every second column,
// as strided convolutions do; any other moves an element at a time.
#include "base/integer.h"
#include "targets/host/simd/lanes.h"
#include "targets/host/simd/matmul.h"
#include "targets/host/simd/reals.h"

// A quad is four floats. Every instruction set shuffles cheaply within quads, and moves whole quads
// for free while loading, so a transposition is a load of quads and then four-by-four shuffles.
enum { QUAD = 4, QUAD_BYTES = 16 };

#if PN_VECTOR_BYTES == 64
#define EACH_QUAD(X) X(0), X(4), X(8), X(12)
#elif PN_VECTOR_BYTES == 32
#define EACH_QUAD(X) X(0), X(4)
#else
#define EACH_QUAD(X) X(0)
#endif
#define LOW_HALVES(i) i, i + PN_LANES_F32, i + 1, i + 1 + PN_LANES_F32
#define HIGH_HALVES(i) LOW_HALVES(i + 2)
#define ALTERNATE(i) (2 * (i) + (2 * (i) >= PN_LANES_F32))
#define ALTERNATES(i) ALTERNATE(i), ALTERNATE(i + 1), ALTERNATE(i + 2), ALTERNATE(i + 3)

PN_INLINE pn_vf32 zip_low(pn_vf32 a, pn_vf32 b) {
    return __builtin_shufflevector(a, b, EACH_QUAD(LOW_HALVES));
}

PN_INLINE pn_vf32 zip_high(pn_vf32 a, pn_vf32 b) {
    return __builtin_shufflevector(a, b, EACH_QUAD(HIGH_HALVES));
}

// Every second element. The two loads overlap by one, so that neither passes the last that is used.
PN_INLINE pn_vf32 load_alternate(const char *from, pn_dtype dtype) {
    pn_vf32 low = pn_load_reals(from, dtype);
    pn_vf32 high = pn_load_reals(from + (PN_LANES_F32 - 1) * pn_stored_size(dtype), dtype);
    return __builtin_shufflevector(low, high, EACH_QUAD(ALTERNATES));
}

PN_INLINE pn_vf32 load_quads(const char *from, int64_t stride) {
#if PN_VECTOR_BYTES == 64
    __m256 low = _mm256_loadu2_m128((const float *)(from + stride), (const float *)from);
    __m256 high =
        _mm256_loadu2_m128((const float *)(from + 3 * stride), (const float *)(from + 2 * stride));
    return _mm512_insertf32x8(_mm512_castps256_ps512(low), high, 1);
#elif PN_VECTOR_BYTES == 32
    return _mm256_loadu2_m128((const float *)(from + stride), (const float *)from);
#else
    return pn_load_f32(from);
#endif
}

// The next 16 bytes of each of PN_LANES_F32 columns, as four rows of 32-bit words.
PN_INLINE void load_transposed(pn_vf32 rows[QUAD], const char *from, int64_t stride) {
    pn_vf32 x[QUAD];
    for (int i = 0; i < QUAD; i++)
        x[i] = load_quads(from + i * stride, QUAD * stride);
    pn_vf32 even_low = zip_low(x[0], x[2]), even_high = zip_high(x[0], x[2]);
    pn_vf32 odd_low = zip_low(x[1], x[3]), odd_high = zip_high(x[1], x[3]);
    rows[0] = zip_low(even_low, odd_low);
    rows[1] = zip_high(even_low, odd_low);
    rows[2] = zip_low(even_high, odd_high);
    rows[3] = zip_high(even_high, odd_high);
}

// Writes one row of transposed words, which is two rows of the matrix if they hold halves, and
// four if they hold bytes.
PN_INLINE void store_words(char *to, int64_t to_stride, pn_vf32 words, pn_dtype dtype) {
    pn_vu32 pairs = (pn_vu32)words;
    if (dtype == PN_F32) {
        pn_store_f32(to, words);
    } else if (dtype == PN_I8) {
        for (int i = 0; i < 4; i++)
            pn_store_f32(to + i * to_stride,
                         __builtin_convertvector((pn_vi32)(pairs << (24 - 8 * i)) >> 24, pn_vf32));
    } else if (dtype == PN_BF16) {
        pn_store_u32(to, pairs << 16);
        pn_store_u32(to + to_stride, pairs & 0xffff0000);
    } else {
        typedef uint16_t halves __attribute__((vector_size(PN_VECTOR_BYTES / 2)));
        halves first = __builtin_convertvector(pairs, halves);
        halves second = __builtin_convertvector(pairs >> 16, halves);
        pn_store_f32(to, pn_load_f16(&first));
        pn_store_f32(to + to_stride, pn_load_f16(&second));
    }
}

// From here on, strides count bytes.
typedef struct transfer {
    char *to;
    const char *from;
    int64_t to_stride, row_stride, column_stride;
} transfer;

PN_INLINE void copy_elements(transfer t, int64_t first_row, int64_t rows, int64_t columns,
                             pn_dtype dtype) {
    for (int64_t i = first_row; i < rows; i++)
        for (int64_t j = 0; j < columns; j++)
            pn_widen_real(t.to + i * t.to_stride + j * pn_widened_size(dtype),
                          t.from + i * t.row_stride + j * t.column_stride, dtype);
}

PN_INLINE void copy_vector(char *to, const char *from, int64_t column, int step, pn_dtype dtype) {
    from += column * step * pn_stored_size(dtype);
    pn_store_reals(to + column * pn_widened_size(dtype),
                   step == 1 ? pn_load_reals(from, dtype) : load_alternate(from, dtype));
}

// Columns are `step` elements apart, 1 or 2. The last vector of a row overlaps the one before it.
PN_INLINE void copy_rows(transfer t, int64_t rows, int64_t columns, int step, pn_dtype dtype) {
    int64_t last = columns - pn_lanes(dtype);
    for (int64_t i = 0; i < rows; i++) {
        char *to = t.to + i * t.to_stride;
        const char *from = t.from + i * t.row_stride;
        for (int64_t j = 0; j < last; j += pn_lanes(dtype))
            copy_vector(to, from, j, step, dtype);
        copy_vector(to, from, last, step, dtype);
    }
}

// The same, for rows of f32 that are shorter than a vector, as those of a small image are.
PN_INLINE void copy_short_rows(transfer t, int64_t rows, int64_t columns, int step) {
    int64_t span = (columns - 1) * step + 1, beyond = span - (PN_LANES_F32 - 1);
    for (int64_t i = 0; i < rows; i++) {
        const char *from = t.from + i * t.row_stride;
        pn_vf32 x = (pn_vf32)pn_load_some(from, pn_least(span, PN_LANES_F32), 4), high = {0};
        if (beyond > 0) high = (pn_vf32)pn_load_some(from + (PN_LANES_F32 - 1) * 4, beyond, 4);
        if (step == 2) x = __builtin_shufflevector(x, high, EACH_QUAD(ALTERNATES));
        pn_store_some(t.to + i * t.to_stride, (pn_vbits)x, columns, 4);
    }
}

PN_INLINE void copy_dense_columns(transfer t, int64_t rows, int64_t columns, pn_dtype dtype) {
    int64_t size = pn_stored_size(dtype), height = QUAD_BYTES / size;
    int64_t whole_rows = rows - rows % height;
    for (int64_t next = 0; next < columns; next += PN_LANES_F32) {
        int64_t j = pn_least(next, columns - PN_LANES_F32);
        for (int64_t i = 0; i < whole_rows; i += height) {
            pn_vf32 words[QUAD];
            load_transposed(words, t.from + j * t.column_stride + i * size, t.column_stride);
            char *to = t.to + i * t.to_stride + j * pn_widened_size(dtype);
            for (int w = 0; w < QUAD; w++)
                store_words(to + w * (height / QUAD) * t.to_stride, t.to_stride, words[w], dtype);
        }
    }
    copy_elements(t, whole_rows, rows, columns, dtype);
}

PN_INLINE void copy_as(void *to, int64_t to_stride, pn_matrix from, int64_t rows, int64_t columns,
                       pn_dtype dtype) {
    int64_t size = pn_stored_size(dtype);
    transfer t = {to, from.data, to_stride * pn_widened_size(dtype), from.row_stride * size,
                  from.column_stride * size};
    bool fills_a_vector = columns >= pn_lanes(dtype);
    bool is_short = columns > 0 && !fills_a_vector && dtype == PN_F32;
    if (fills_a_vector && from.column_stride == 1)
        copy_rows(t, rows, columns, 1, dtype);
    else if (fills_a_vector && from.row_stride == 1 && dtype != PN_F64)
        copy_dense_columns(t, rows, columns, dtype);
    else if (fills_a_vector && from.column_stride == 2 && dtype != PN_F64)
        copy_rows(t, rows, columns, 2, dtype);
    else if (is_short && from.column_stride == 1)
        copy_short_rows(t, rows, columns, 1);
    else if (is_short && from.column_stride == 2)
        copy_short_rows(t, rows, columns, 2);
    else
        copy_elements(t, 0, rows, columns, dtype);
}

static void copy(void *to, int64_t to_stride, pn_matrix from, int64_t rows, int64_t columns){
    PN_WITH_REAL_DTYPE(from.dtype, copy_as, to, to_stride, from, rows, columns)}

// A few rows at a time across all the panels, so that the source is read nearly in order.
PN_INLINE
    void pack_dense_rows(char *panels, pn_matrix b, int64_t depth, int64_t count, pn_dtype dtype) {
    enum { BAND = 8 };
    int64_t size = pn_stored_size(dtype), lanes = pn_lanes(dtype);
    for (int64_t band = 0; band < depth; band += BAND)
        for (int64_t panel = 0; panel < count; panel++)
            for (int64_t i = band; i < pn_least(band + BAND, depth); i++) {
                int64_t first = i * b.row_stride + panel * PN_PANEL_VECTORS * lanes;
                for (int v = 0; v < PN_PANEL_VECTORS; v++)
                    copy_vector(panels + (panel * depth + i) * PN_PANEL_BYTES,
                                (const char *)b.data + first * size, v * lanes, 1, dtype);
            }
}

static void pack(void *panels, pn_matrix b, int64_t depth, int64_t columns) {
    int64_t width = PN_PANEL_VECTORS * pn_lanes(b.dtype), panel = 0;
    if (b.column_stride == 1) {
        panel = columns / width;
        PN_WITH_REAL_DTYPE(b.dtype, pack_dense_rows, panels, b, depth, panel)
    }
    for (; panel * width < columns; panel++) {
        char *to = (char *)panels + panel * depth * PN_PANEL_BYTES;
        int64_t count = pn_least(width, columns - panel * width);
        if (count < width) memset(to, 0, (size_t)(depth * PN_PANEL_BYTES));
        copy(to, width, pn_matrix_from(b, 0, panel * width), depth, count);
    }
}

static void pair_dense_rows(transfer t, int64_t pairs, int64_t columns) {
    for (int64_t i = 0; i < pairs; i++)
        for (int64_t next = 0; next < columns; next += PN_LANES_F32) {
            int64_t j = pn_least(next, columns - PN_LANES_F32);
            const char *from = t.from + 2 * i * t.row_stride + j * t.column_stride;
            pn_vu32 even = (pn_vu32)pn_load_bf16(from) >> 16;
            pn_store_u32(t.to + i * t.to_stride + j * 4,
                         even | (pn_vu32)pn_load_bf16(from + t.row_stride));
        }
}

static void pack_pairs(void *panel, pn_matrix b, int64_t depth, int64_t columns) {
    char *to = panel;
    if (columns < PN_PANEL_VECTORS * PN_LANES_F32)
        memset(to, 0, (size_t)(depth / 2 * PN_PANEL_BYTES));
    transfer t = {to, b.data, PN_PANEL_BYTES, 2 * b.row_stride, 2 * b.column_stride};
    int64_t pairs = 0;
    if (columns >= PN_LANES_F32 && b.column_stride == 1) {
        pairs = depth / 2;
        pair_dense_rows(t, pairs, columns);
    } else if (columns >= PN_LANES_F32 && b.row_stride == 1) {
        pairs = depth / 2; // each is already a word, and moves as a float does
        copy_dense_columns((transfer){to, t.from, t.to_stride, 4, t.column_stride}, pairs, columns,
                           PN_F32);
    }
    if (depth % 2) memset(to + depth / 2 * t.to_stride, 0, PN_PANEL_BYTES);
    for (int64_t k = 2 * pairs; k < depth; k++)
        for (int64_t j = 0; j < columns; j++)
            memcpy(to + k / 2 * t.to_stride + j * 4 + k % 2 * 2,
                   t.from + k * t.row_stride + j * t.column_stride, 2);
}

// In the low half of each lane. The floats are not NaN, unless a quiet one.
PN_INLINE pn_vu32 narrowed(const char *floats, bool makes_integers) {
    pn_vu32 bits = pn_load_u32(floats);
    if (makes_integers) return (pn_vu32) __builtin_convertvector((pn_vf32)bits, pn_vi32) & 0xffff;
    return (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

static void pair_up(void *panel, const void *floats, int64_t depth, bool makes_integers) {
    for (int64_t k = 0; k < depth; k += 2)
        for (int at = 0; at < PN_PANEL_BYTES; at += PN_VECTOR_BYTES) {
            const char *from = (const char *)floats + k * PN_PANEL_BYTES + at;
            pn_vu32 pairs = narrowed(from, makes_integers);
            if (k + 1 < depth) pairs |= narrowed(from + PN_PANEL_BYTES, makes_integers) << 16;
            pn_store_u32((char *)panel + k / 2 * PN_PANEL_BYTES + at, pairs);
        }
}

const pn_pack_loops PN_ISA_TABLE(pn_pack_loops) = {copy, pack, pack_pairs, pair_up};
