// Four registers hold two by two tiles of the result, and the other four hold the factors' tiles.
// At an edge the registers are made smaller, so no load or store goes past it. They are configured
// at each call, since the thread may have run another library's kernels in between.
#include "targets/host/kernels/amx.h"

#include "targets/host/simd/prefetcher.h"

// The layout that `ldtilecfg` reads. A register of no rows and no bytes must not be used.
typedef struct tile_shapes {
    _Alignas(64) uint8_t palette;
    uint8_t reserved[15];
    uint16_t row_bytes[16];
    uint8_t rows[16];
} tile_shapes;

// Register 2i + j is tile [i, j] of c, 4 + i is tile i of `a`, and 6 + j is tile j of b. A test
// gives a model of the instructions.
#if !defined(TILE_LOAD) && defined(__x86_64__)
#define TILE_CONFIGURE(shapes) __asm__ volatile("ldtilecfg %0" : : "m"(shapes))
#define TILE_RELEASE() __asm__ volatile("tilerelease")
#define TILE_ZERO(t) __asm__ volatile("tilezero %tmm" #t)
#define TILE_LOAD(t, from, stride)                                                                 \
    __asm__ volatile("tileloadd (%0,%1,1), %%tmm" #t : : "r"(from), "r"(stride) : "memory")
#define TILE_STORE(t, to, stride)                                                                  \
    __asm__ volatile("tilestored %%tmm" #t ", (%0,%1,1)" : : "r"(to), "r"(stride) : "memory")
#define TILE_ADD_PRODUCT(c, a, b) __asm__ volatile("tdpbf16ps %tmm" #b ", %tmm" #a ", %tmm" #c)
#endif

#if defined(TILE_LOAD)

// Strides count bytes. A second tile may have no rows, or no columns.
typedef struct square {
    const char *a[2], *b[2];
    char *c[2][2];
    int64_t a_stride, b_stride, c_stride, rows[2], columns[2];
} square;

static void configure(const square *s) {
    tile_shapes shapes = {.palette = 1};
    for (int i = 0; i < 2 && s->rows[i] > 0; i++)
        for (int j = 0; j < 2 && s->columns[j] > 0; j++) {
            shapes.rows[2 * i + j] = shapes.rows[4 + i] = (uint8_t)s->rows[i];
            shapes.row_bytes[2 * i + j] = shapes.row_bytes[6 + j] = (uint16_t)(4 * s->columns[j]);
            shapes.row_bytes[4 + i] = 2 * PN_AMX_DEPTH;
            shapes.rows[6 + j] = PN_AMX_DEPTH / 2;
        }
    TILE_CONFIGURE(shapes);
}

#define START_SUM(t, i, j)                                                                         \
    if (accumulates)                                                                               \
        TILE_LOAD(t, s->c[i][j], s->c_stride);                                                     \
    else                                                                                           \
        TILE_ZERO(t)

static void multiply_square(const square *s, int64_t depth, bool accumulates,
                            pn_prefetcher *ahead) {
    bool is_tall = s->rows[1] > 0, is_wide = s->columns[1] > 0;
    START_SUM(0, 0, 0);
    if (is_wide) {
        START_SUM(1, 0, 1);
    }
    if (is_tall) {
        START_SUM(2, 1, 0);
    }
    if (is_tall && is_wide) {
        START_SUM(3, 1, 1);
    }
    for (int64_t k = 0; k < depth; k += PN_AMX_DEPTH) {
        pn_prefetch_one_beat(ahead);
        TILE_LOAD(4, s->a[0] + 2 * k, s->a_stride);
        TILE_LOAD(6, s->b[0] + k / 2 * s->b_stride, s->b_stride);
        TILE_ADD_PRODUCT(0, 4, 6);
        if (is_wide) {
            TILE_LOAD(7, s->b[1] + k / 2 * s->b_stride, s->b_stride);
            TILE_ADD_PRODUCT(1, 4, 7);
        }
        if (!is_tall) continue;
        TILE_LOAD(5, s->a[1] + 2 * k, s->a_stride);
        TILE_ADD_PRODUCT(2, 5, 6);
        if (is_wide) TILE_ADD_PRODUCT(3, 5, 7);
    }
    TILE_STORE(0, s->c[0][0], s->c_stride);
    if (is_wide) TILE_STORE(1, s->c[0][1], s->c_stride);
    if (is_tall) TILE_STORE(2, s->c[1][0], s->c_stride);
    if (is_tall && is_wide) TILE_STORE(3, s->c[1][1], s->c_stride);
}

static square square_at(const pn_matmul *p, int64_t row, int64_t column, int64_t panel_bytes,
                        int64_t tile_columns) {
    square s = {
        .a_stride = 2 * p->a.row_stride, .b_stride = panel_bytes, .c_stride = 4 * p->c.row_stride};
    for (int64_t i = 0, top = row; i < 2 && top < p->rows; i++, top += PN_AMX_ROWS)
        for (int64_t j = 0, left = column; j < 2 && left < p->columns; j++, left += tile_columns) {
            int64_t within = 4 * left & (panel_bytes - 1);
            s.rows[i] = pn_least(PN_AMX_ROWS, p->rows - top);
            s.columns[j] = pn_least(tile_columns, p->columns - left);
            s.a[i] = (const char *)p->a.data + top * s.a_stride;
            s.b[j] = (const char *)p->b.data + (4 * left - within) * (p->depth / 2) + within;
            s.c[i][j] = (char *)p->c.data + top * s.c_stride + 4 * left;
        }
    return s;
}

void pn_amx_multiply(const pn_matmul *p, const pn_upcoming *upcoming) {
    int64_t panel_bytes = PN_ISA_SELECT(pn_tile_loops)->panel_bytes;
    int64_t tile_columns = pn_least(panel_bytes, 64) / 4, height = 0, width = 0;
    int64_t squares =
        pn_divide_up(p->rows, 2 * PN_AMX_ROWS) * pn_divide_up(p->columns, 2 * tile_columns);
    pn_prefetcher ahead = pn_prefetcher_for(upcoming, squares * (p->depth / PN_AMX_DEPTH));
    for (int64_t row = 0; row < p->rows; row += 2 * PN_AMX_ROWS)
        for (int64_t column = 0; column < p->columns; column += 2 * tile_columns) {
            square s = square_at(p, row, column, panel_bytes, tile_columns);
            if (s.rows[0] + s.rows[1] != height || s.columns[0] + s.columns[1] != width)
                configure(&s);
            height = s.rows[0] + s.rows[1];
            width = s.columns[0] + s.columns[1];
            multiply_square(&s, p->depth, p->accumulates, &ahead);
        }
    TILE_RELEASE();
}

#endif
