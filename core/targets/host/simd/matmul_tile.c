// The micro-kernel. A tile of the result stays in registers while the whole depth goes by: each
// step loads one row of a panel and broadcasts one element from each of six rows. That leaves the
// integer and load units half idle, so the same loop also prefetches what the caller wants next,
// at a pace that spreads it over the whole product, and memory traffic hides behind arithmetic.
#include "base/integer.h"
#include "targets/host/simd/lanes.h"
#include "targets/host/simd/prefetcher.h"
#include "targets/host/simd/reals.h"

enum { STEPS_PER_BEAT = 8, HALF_TILE_ROWS = PN_TILE_ROWS / 2 };

_Static_assert(PN_PANEL_VECTORS *PN_VECTOR_BYTES <= PN_MAX_PANEL_BYTES,
               "callers size buffers by this");

// Strides count bytes.
typedef struct tile {
    const char *a, *b;
    char *c;
    int64_t a_row_stride, a_step, b_step, c_stride;
    int64_t depth, columns;
    bool accumulates;
    pn_prefetcher ahead;
} tile;

typedef pn_reals tile_sums[PN_TILE_ROWS][PN_PANEL_VECTORS];

// Two pointers and one stride reach six rows in x86's addressing modes.
typedef struct factors {
    const char *upper, *lower, *b;
} factors;

// With factors of PN_BF16 or PN_I16, each lane of `a` and `b` holds two steps of the depth.
PN_INLINE pn_reals add_product(pn_reals a, pn_reals b, pn_reals sum, pn_dtype dtype,
                               bool has_vnni) {
#if defined(PN_BUILD_AVX512)
    // Not the intrinsics, which would need another build of every table for one instruction.
    if (dtype == PN_BF16) {
        __asm__("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
        return sum;
    }
    if (has_vnni) {
        __asm__("vpdpwssd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
        return sum;
    }
#endif
    if (dtype == PN_I16) return (pn_reals)((pn_vu32)sum + pn_dot_pairs((pn_vbits)a, (pn_vbits)b));
    return pn_fma_reals(a, b, sum, dtype);
}

PN_INLINE void step(tile_sums sums, factors *at, const tile *t, int rows, int vectors,
                    pn_dtype dtype, bool has_vnni) {
    pn_reals b[PN_PANEL_VECTORS];
#pragma GCC unroll 4
    for (int v = 0; v < vectors; v++)
        b[v] = pn_load_reals(at->b + v * PN_VECTOR_BYTES, pn_widened(dtype));
#pragma GCC unroll 6
    for (int r = 0; r < rows; r++) {
        const char *half = r < HALF_TILE_ROWS ? at->upper : at->lower;
        pn_reals a = pn_broadcast_real(half + r % HALF_TILE_ROWS * t->a_row_stride, dtype);
#pragma GCC unroll 4
        for (int v = 0; v < vectors; v++)
            sums[r][v] = add_product(a, b[v], sums[r][v], dtype, has_vnni);
    }
    at->upper += t->a_step;
    at->lower += t->a_step;
    at->b += t->b_step;
    // Hides the pointers from the optimiser, which would keep one for each row and run out.
    __asm__("" : "+r"(at->upper), "+r"(at->lower), "+r"(at->b));
}

// The last vector of each row may be partial.
PN_INLINE void store_sums(const tile *t, tile_sums sums, bool adds, bool is_partial, int rows,
                          int vectors, pn_dtype dtype) {
    const int size = (int)pn_stored_size(dtype);
    int64_t some = t->columns - (vectors - 1) * pn_lanes(dtype), stride = t->c_stride;
    char *c = t->c;
#pragma GCC unroll 6
    for (int r = 0; r < rows; r++)
#pragma GCC unroll 4
        for (int v = 0; v < vectors; v++) {
            char *at = c + r * stride + v * PN_VECTOR_BYTES;
            pn_reals sum = sums[r][v];
            if (is_partial && v == vectors - 1) {
                if (adds) sum = pn_add_reals((pn_reals)pn_load_some(at, some, size), sum, dtype);
                pn_store_some(at, (pn_vbits)sum, some, size);
            } else {
                pn_store_reals(at, adds ? pn_add_reals(pn_load_reals(at, dtype), sum, dtype) : sum);
            }
        }
}

PN_INLINE void multiply_tile(tile *t, int rows, int vectors, pn_dtype factor_dtype, bool has_vnni) {
    const pn_dtype dtype = pn_widened(factor_dtype);
    tile_sums sums;
#pragma GCC unroll 6
    for (int r = 0; r < rows; r++) {
        for (int at = 0; at < vectors * PN_VECTOR_BYTES; at += PN_CACHE_LINE)
            __builtin_prefetch(t->c + r * t->c_stride + at, 1);
#pragma GCC unroll 4
        for (int v = 0; v < vectors; v++)
            sums[r][v] = (pn_reals){0};
    }
    factors at = {t->a, t->a + (rows > HALF_TILE_ROWS ? HALF_TILE_ROWS * t->a_row_stride : 0),
                  t->b};
    pn_prefetcher ahead = t->ahead;
    int64_t left = t->depth;
    for (; left >= STEPS_PER_BEAT; left -= STEPS_PER_BEAT) {
        pn_prefetch_one_beat(&ahead);
#pragma GCC unroll 4
        for (int i = 0; i < STEPS_PER_BEAT; i++)
            step(sums, &at, t, rows, vectors, factor_dtype, has_vnni);
    }
    for (; left > 0; left--)
        step(sums, &at, t, rows, vectors, factor_dtype, has_vnni);
    t->ahead = ahead;

    if (t->columns < vectors * pn_lanes(dtype))
        store_sums(t, sums, t->accumulates, true, rows, vectors, dtype);
    else if (t->accumulates)
        store_sums(t, sums, true, false, rows, vectors, dtype);
    else
        store_sums(t, sums, false, false, rows, vectors, dtype);
}

#if PN_VECTOR_REGISTERS == 32
#define EACH_WIDTH(X, ...) X(1, __VA_ARGS__) X(2, __VA_ARGS__) X(3, __VA_ARGS__) X(4, __VA_ARGS__)
#else
#define EACH_WIDTH(X, ...) X(1, __VA_ARGS__) X(2, __VA_ARGS__)
#endif
// clang-format off
#define EACH_SHAPE(X, ...)                                                                         \
    EACH_WIDTH(X, 1, __VA_ARGS__) EACH_WIDTH(X, 2, __VA_ARGS__) EACH_WIDTH(X, 3, __VA_ARGS__)      \
    EACH_WIDTH(X, 4, __VA_ARGS__) EACH_WIDTH(X, 5, __VA_ARGS__) EACH_WIDTH(X, 6, __VA_ARGS__)
// clang-format on

typedef void (*const tile_kernels[PN_TILE_ROWS][PN_PANEL_VECTORS])(tile *);

#define DEFINE_KERNEL(vectors, rows, name, ...)                                                    \
    static void tile_##rows##x##vectors##_##name(tile *t) {                                        \
        multiply_tile(t, rows, vectors, __VA_ARGS__);                                              \
    }
#define LIST_KERNEL(vectors, rows, name)                                                           \
    [(rows) - 1][(vectors) - 1] = tile_##rows##x##vectors##_##name,
#define DEFINE_KERNELS(name, dtype, has_vnni)                                                      \
    EACH_SHAPE(DEFINE_KERNEL, name, dtype, has_vnni)                                               \
    static tile_kernels name##_kernels = {EACH_SHAPE(LIST_KERNEL, name)}

DEFINE_KERNELS(f32, PN_F32, false);
DEFINE_KERNELS(f64, PN_F64, false);
DEFINE_KERNELS(i16, PN_I16, false);
#if defined(PN_BUILD_AVX512)
DEFINE_KERNELS(vnni, PN_I16, true);
DEFINE_KERNELS(bf16, PN_BF16, false);
#endif

static tile_kernels *kernels_for(pn_dtype dtype) {
#if defined(PN_BUILD_AVX512)
    if (dtype == PN_BF16) return &bf16_kernels;
    if (dtype == PN_I16 && pn_isa_current() >= PN_ISA_AVX512_VNNI) return &vnni_kernels;
#endif
    return dtype == PN_I16 ? &i16_kernels : dtype == PN_F64 ? &f64_kernels : &f32_kernels;
}

// The last two tiles share their rows evenly: a very low one has too few sums to hide their
// latency.
static int64_t next_height(int64_t rows_left) {
    if (rows_left <= PN_TILE_ROWS) return rows_left;
    return rows_left < 2 * PN_TILE_ROWS ? (rows_left + 1) / 2 : PN_TILE_ROWS;
}

static void multiply(const pn_matmul *p, const pn_upcoming *upcoming, pn_dtype factor_dtype,
                     int64_t b_step, int64_t panel_stride) {
    int64_t size = pn_widened_size(factor_dtype), width = PN_PANEL_BYTES / size;
    int64_t panels = pn_divide_up(p->columns * size, PN_PANEL_BYTES);
    int64_t beats = pn_divide_up(p->rows, PN_TILE_ROWS) * panels * (p->depth / STEPS_PER_BEAT);
    tile_kernels *kernels = kernels_for(factor_dtype);
    tile t = {
        .a_row_stride = p->a.row_stride * pn_stored_size(factor_dtype),
        .a_step = p->a.column_stride * size,
        .b_step = b_step,
        .c_stride = p->c.row_stride * size,
        .depth = p->depth,
        .accumulates = p->accumulates,
        .ahead = pn_prefetcher_for(upcoming, beats),
    };
    for (int64_t row = 0, height; row < p->rows; row += height) {
        height = next_height(p->rows - row);
        t.a = (const char *)p->a.data + row * t.a_row_stride;
        for (int64_t panel = 0; panel < panels; panel++) {
            t.b = (const char *)p->b.data + panel * panel_stride;
            t.c = (char *)p->c.data + row * t.c_stride + panel * PN_PANEL_BYTES;
            t.columns = pn_least(width, p->columns - panel * width);
            (*kernels)[height - 1][(t.columns * size - 1) / PN_VECTOR_BYTES](&t);
        }
    }
}

static void multiply_packed(const pn_matmul *p, const pn_upcoming *upcoming) {
    multiply(p, upcoming, p->c.dtype, PN_PANEL_BYTES, p->depth * PN_PANEL_BYTES);
}

static void multiply_in_place(const pn_matmul *p, const pn_upcoming *upcoming) {
    multiply(p, upcoming, p->c.dtype, p->b.row_stride * pn_dtype_size(p->c.dtype), PN_PANEL_BYTES);
}

static void multiply_pairs(const pn_matmul *p, const pn_upcoming *upcoming) {
    pn_matmul pairs = *p;
    pairs.depth /= 2;
    multiply(&pairs, upcoming, p->a.dtype, PN_PANEL_BYTES, pairs.depth * PN_PANEL_BYTES);
}

const pn_tile_loops PN_ISA_TABLE(pn_tile_loops) = {PN_PANEL_BYTES, multiply_packed,
                                                   multiply_in_place, multiply_pairs};
