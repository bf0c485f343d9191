// Cuts a product into blocks that suit the caches. A block of one factor stays in the second-level
// cache while the other goes by in thin strips, each prefetched during the one before. With many
// rows it is b that stays. With few, b is probably a weight that comes from memory and is used
// briefly, so `a` stays; and with very few, b is streamed without being packed at all.
#include "targets/host/kernels/matmul.h"

#include <string.h>

#include "base/integer.h"
#include "targets/host/kernels/cuts.h"
#include "targets/host/simd/loops.h"

enum {
    CACHE_LINE = 64,
    FIRST_LEVEL_BYTES = 32 << 10,
    RESIDENT_BYTES = 256 << 10, // half of a small second-level cache
    // Of a row of a block of `a`. A block of b that stays is shallower, so that it can be wider.
    DEPTH_BYTES = 1536,
    RESIDENT_DEPTH_BYTES = 1024,
    STRIP_ROWS = 8 * PN_TILE_ROWS,
    STRIP_BYTES = 256, // of a row of b: shorter runs waste memory bandwidth
    FEW_ROWS = 256,
    STREAMED_ROWS = 8,
    STREAMED_DEPTH_BYTES = 16 << 10,
    SHORTEST_STREAM = 32,
};

// An odd number of cache lines, so that the rows of a copy fall in different cache sets.
static int64_t copy_row_bytes(int64_t depth, int64_t size) {
    return (pn_divide_up(depth * size, CACHE_LINE) | 1) * CACHE_LINE;
}

static bool fits_first_level(pn_matrix x, int64_t rows, int64_t columns) {
    int64_t span = (rows - 1) * x.row_stride + (columns - 1) * x.column_stride + 1;
    return span <= FIRST_LEVEL_BYTES / pn_dtype_size(x.dtype);
}

static pn_matmul_method method_for(const pn_matmul *p) {
    bool has_pairs = p->a.dtype == PN_BF16 && pn_isa_current() == PN_ISA_AVX512_BF16;
    pn_matmul_method tiles = has_pairs ? PN_MATMUL_TILES_OF_PAIRS : PN_MATMUL_TILES;
    if (p->rows > STREAMED_ROWS) return tiles;
    if (p->b.row_stride == 1 && p->depth >= SHORTEST_STREAM) return PN_MATMUL_DOT_COLUMNS;
    bool is_wide = p->b.column_stride == 1 && p->columns >= SHORTEST_STREAM;
    if (is_wide && (p->rows == 1 || !fits_first_level(p->b, p->depth, p->columns)))
        return PN_MATMUL_SUM_ROWS;
    return tiles;
}

static void plan_stream(pn_matmul_plan *plan, const pn_matmul *p, int64_t size) {
    int64_t width = plan->panel_columns, most_sums = PN_SUMS_BYTES / size / p->rows / width * width;
    plan->block_rows = p->rows;
    plan->block_depth = pn_least(p->depth, STREAMED_DEPTH_BYTES / size);
    plan->block_columns = plan->method == PN_MATMUL_SUM_ROWS ? most_sums : p->columns;
    plan->copies_a = p->a.dtype != p->c.dtype || p->a.column_stride != 1;
}

static void plan_tiles(pn_matmul_plan *plan, const pn_matmul *p, int64_t size) {
    int64_t width = plan->panel_columns;
    bool is_widened = p->a.dtype != p->c.dtype;
    int64_t depth_bytes = p->rows <= FEW_ROWS ? DEPTH_BYTES : RESIDENT_DEPTH_BYTES;
    plan->block_depth = pn_even_block(p->depth, depth_bytes / size, CACHE_LINE / size);
    if (p->rows <= FEW_ROWS) {
        plan->block_rows = p->rows;
        plan->block_columns = pn_round_up(STRIP_BYTES / pn_dtype_size(p->b.dtype), width);
        if (p->b.row_stride == 1) plan->block_columns = width;
    } else {
        plan->block_rows = STRIP_ROWS;
        plan->block_columns =
            pn_even_block(p->columns, RESIDENT_BYTES / size / plan->block_depth, width);
    }
    plan->block_columns = pn_round_up(pn_least(plan->block_columns, p->columns), width);
    plan->copies_a =
        is_widened || (p->a.column_stride > 1 && !fits_first_level(p->a, p->rows, p->depth));
    plan->packs_b =
        is_widened || p->b.column_stride != 1 || !fits_first_level(p->b, p->depth, p->columns);
    if (plan->method == PN_MATMUL_TILES_OF_PAIRS)
        plan->copies_a = p->a.column_stride != 1 || p->depth % 2 != 0;
    plan->scratch_bytes =
        pn_round_up(pn_round_up(plan->block_depth, 2) * plan->block_columns * size, CACHE_LINE);
}

pn_matmul_plan pn_matmul_plan_for(const pn_matmul *product) {
    pn_matmul_plan plan = {
        .method = method_for(product),
        .panel_columns =
            PN_ISA_SELECT(pn_tile_loops)->panel_bytes / pn_dtype_size(product->c.dtype),
    };
    plan.factor_dtype = plan.method == PN_MATMUL_TILES_OF_PAIRS ? PN_BF16 : product->c.dtype;
    int64_t size = pn_dtype_size(plan.factor_dtype);
    if (plan.method == PN_MATMUL_TILES || plan.method == PN_MATMUL_TILES_OF_PAIRS)
        plan_tiles(&plan, product, size);
    else
        plan_stream(&plan, product, size);
    if (plan.copies_a)
        plan.scratch_bytes += plan.block_rows * copy_row_bytes(plan.block_depth, size);
    return plan;
}

// The block that starts at [row, k] of `a` and [k, column] of b.
static pn_matmul block_at(const pn_matmul_plan *plan, const pn_matmul *p, int64_t row, int64_t k,
                          int64_t column) {
    return (pn_matmul){
        .rows = pn_least(plan->block_rows, p->rows - row),
        .depth = pn_least(plan->block_depth, p->depth - k),
        .columns = pn_least(plan->block_columns, p->columns - column),
        .a = pn_matrix_from(p->a, row, k),
        .b = pn_matrix_from(p->b, k, column),
        .c = pn_matrix_from(p->c, row, column),
        .accumulates = p->accumulates || k > 0,
    };
}

static pn_upcoming memory_of(pn_matrix x, int64_t rows, int64_t columns) {
    int64_t size = pn_dtype_size(x.dtype);
    if (x.column_stride == 1)
        return (pn_upcoming){x.data, rows, columns * size, x.row_stride * size};
    if (x.row_stride == 1)
        return (pn_upcoming){x.data, columns, rows * size, x.column_stride * size};
    return (pn_upcoming){0};
}

// What the block after this one reads that this one does not.
static pn_upcoming memory_after(const pn_matmul_plan *plan, const pn_matmul *p, int64_t row,
                                int64_t k, int64_t column) {
    if (row + plan->block_rows < p->rows) {
        pn_matmul next = block_at(plan, p, row + plan->block_rows, k, column);
        return memory_of(next.a, next.rows, next.depth);
    }
    column += plan->block_columns;
    if (column >= p->columns) {
        column = 0;
        k += plan->block_depth;
    }
    if (k >= p->depth && p->later_columns == 0) return (pn_upcoming){0};
    if (k >= p->depth)
        return memory_of(pn_matrix_from(p->b, 0, p->columns), pn_least(plan->block_depth, p->depth),
                         pn_least(plan->block_columns, p->later_columns));
    pn_matmul next = block_at(plan, p, 0, k, column);
    return memory_of(next.b, next.depth, next.columns);
}

static void copy_left_factor(pn_matrix to, const pn_matmul *block) {
    pn_matrix a = block->a;
    if (to.dtype != PN_BF16) {
        PN_ISA_SELECT(pn_pack_loops)->copy(to.data, to.row_stride, a, block->rows, block->depth);
        return;
    }
    pn_plane from = {a.data, a.row_stride, a.column_stride}, rows = {to.data, to.row_stride, 1};
    PN_ISA_SELECT(pn_source_loops)->move[2](rows, from, block->rows, block->depth);
    for (int64_t row = 0; row < block->rows && block->depth % 2 != 0; row++)
        memset(pn_matrix_from(to, row, block->depth).data, 0, 2);
}

void pn_matmul_run(const pn_matmul_plan *plan, const pn_matmul *p, void *scratch) {
    const pn_pack_loops *packing = PN_ISA_SELECT(pn_pack_loops);
    const pn_tile_loops *tiles = PN_ISA_SELECT(pn_tile_loops);
    const pn_stream_loops *streams = PN_ISA_SELECT(pn_stream_loops);
    int64_t size = pn_dtype_size(plan->factor_dtype),
            row_bytes = copy_row_bytes(plan->block_depth, size);
    pn_matrix copy = pn_row_major(scratch, plan->factor_dtype, row_bytes / size);
    void *panels = (char *)scratch + (plan->copies_a ? plan->block_rows * row_bytes : 0);
    bool a_stays = p->rows <= plan->block_rows, pairs = plan->method == PN_MATMUL_TILES_OF_PAIRS;

    for (int64_t k = 0; k < p->depth; k += plan->block_depth)
        for (int64_t column = 0; column < p->columns; column += plan->block_columns)
            for (int64_t row = 0; row < p->rows; row += plan->block_rows) {
                pn_matmul block = block_at(plan, p, row, k, column);
                if (plan->copies_a) {
                    if (column == 0 || !a_stays) copy_left_factor(copy, &block);
                    block.a = copy;
                }
                if (plan->method == PN_MATMUL_DOT_COLUMNS) {
                    streams->dot_columns(&block);
                } else if (plan->method == PN_MATMUL_SUM_ROWS) {
                    streams->sum_rows(&block);
                } else if (!plan->packs_b && block.columns % plan->panel_columns == 0) {
                    tiles->multiply_in_place(&block, NULL);
                } else {
                    if (row == 0)
                        (pairs ? packing->pack_pairs : packing->pack)(panels, block.b, block.depth,
                                                                      block.columns);
                    block.b.data = panels;
                    pn_upcoming upcoming = memory_after(plan, p, row, k, column);
                    (pairs ? tiles->multiply_pairs : tiles->multiply_packed)(&block, &upcoming);
                }
            }
}
