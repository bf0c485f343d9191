// Cuts a product into blocks that suit the caches. A block of one factor stays in the second-level
// cache while the other goes by in thin strips, each prefetched during the one before. With many
// rows it is b that stays. With few, b is probably a weight that comes from memory and is used
// briefly, so `a` stays; and with very few, b is streamed without being packed at all.
#include "targets/host/kernels/matmul.h"

#include "base/integer.h"
#include "targets/host/kernels/cuts.h"

enum {
    FIRST_LEVEL_BYTES = 32 << 10,
    RESIDENT_BYTES = 256 << 10, // half of a small second-level cache
    // Of a row of a block of `a`. A block of b that stays is shallower, so that it can be wider.
    DEPTH_BYTES = 1536,
    RESIDENT_DEPTH_BYTES = 1024,
    STRIP_TILES = 8,
    STRIP_BYTES = 256, // of a row of b: shorter runs waste memory bandwidth
    FEW_ROWS = 256,
    STREAMED_ROWS = 8,
    STREAMED_DEPTH_BYTES = 16 << 10,
    SHORTEST_STREAM = 32,
};

// An odd number of cache lines, so that the rows of a copy fall in different cache sets.
static int64_t copy_row_bytes(int64_t depth, int64_t size) {
    return (pn_divide_up(depth * size, PN_CACHE_LINE) | 1) * PN_CACHE_LINE;
}

static bool fits_first_level(pn_matrix x, int64_t rows, int64_t columns) {
    int64_t span = (rows - 1) * x.row_stride + (columns - 1) * x.column_stride + 1;
    return span <= FIRST_LEVEL_BYTES / pn_dtype_size(x.dtype);
}

static pn_matmul_method method_for(const pn_matmul *p) {
    if (p->rows > STREAMED_ROWS || p->ranges) return PN_MATMUL_TILES;
    if (p->b.row_stride == 1 && p->depth >= SHORTEST_STREAM) return PN_MATMUL_DOT_COLUMNS;
    pn_matrix converted = p->b;
    converted.dtype = p->a.dtype;
    bool is_wide = p->b.column_stride == 1 && p->columns >= SHORTEST_STREAM;
    if (is_wide && p->c.dtype != PN_I32 &&
        (p->rows == 1 || !fits_first_level(converted, p->depth, p->columns)))
        return PN_MATMUL_SUM_ROWS;
    return PN_MATMUL_TILES;
}

static void plan_stream(pn_matmul_plan *plan, const pn_matmul *p, int64_t size) {
    int64_t width = plan->panel_columns, most_sums = PN_SUMS_BYTES / size / p->rows / width * width;
    plan->block_rows = p->rows;
    plan->block_depth = pn_least(p->depth, STREAMED_DEPTH_BYTES / size);
    plan->block_columns = plan->method == PN_MATMUL_SUM_ROWS ? most_sums : p->columns;
    plan->copies_a = p->a.dtype != plan->kernel->factor_dtype || p->a.column_stride != 1;
}

static void plan_tiles(pn_matmul_plan *plan, const pn_matmul *p, int64_t size) {
    const pn_microkernel *kernel = plan->kernel;
    int64_t width = plan->panel_columns, unit = p->ranges ? p->group : PN_CACHE_LINE / size;
    int64_t depth_bytes = p->rows <= FEW_ROWS ? DEPTH_BYTES : RESIDENT_DEPTH_BYTES;
    plan->block_depth = pn_even_block(p->depth, depth_bytes / size, unit);
    if (p->rows <= FEW_ROWS) {
        plan->block_rows = p->rows;
        plan->block_columns = pn_round_up(STRIP_BYTES / pn_dtype_size(p->b.dtype), width);
        if (p->b.row_stride == 1) plan->block_columns = width;
    } else {
        plan->block_rows = STRIP_TILES * kernel->tile_rows;
        plan->block_columns =
            pn_even_block(p->columns, RESIDENT_BYTES / size / plan->block_depth, width);
    }
    plan->block_columns = pn_round_up(pn_least(plan->block_columns, p->columns), width);
    if (kernel->depth_unit > 1) {
        plan->copies_a = p->a.column_stride != 1 || p->depth % kernel->depth_unit != 0;
        plan->packs_b = true;
    } else {
        plan->copies_a =
            p->a.column_stride > 1 && !fits_first_level(p->a, p->rows, plan->block_depth);
        plan->packs_b = p->b.column_stride != 1 || !fits_first_level(p->b, p->depth, p->columns);
    }
    plan->copies_a |= p->a.dtype != kernel->factor_dtype;
    plan->packs_b |= p->b.dtype != kernel->factor_dtype;
    int64_t padded_depth = pn_round_up(plan->block_depth, kernel->depth_unit);
    plan->scratch_bytes = pn_round_up(padded_depth * plan->block_columns * size, PN_CACHE_LINE);
}

pn_matmul_plan pn_matmul_plan_for(const pn_matmul *product) {
    pn_matmul_plan plan = {
        .method = method_for(product),
        .panel_columns =
            PN_ISA_SELECT(pn_tile_loops)->panel_bytes / pn_dtype_size(product->c.dtype),
    };
    bool has_tiles = plan.method == PN_MATMUL_TILES;
    plan.kernel = has_tiles ? pn_microkernel_for(product->a.dtype, pn_isa_current())
                            : pn_plain_microkernel_for(product->a.dtype);
    int64_t size = pn_dtype_size(plan.kernel->factor_dtype);
    plan.row_unit = plan.method == PN_MATMUL_DOT_COLUMNS ? product->rows : plan.kernel->tile_rows;
    (has_tiles ? plan_tiles : plan_stream)(&plan, product, size);
    if (plan.copies_a)
        plan.scratch_bytes += plan.block_rows * copy_row_bytes(plan.block_depth, size);
    return plan;
}

static pn_matmul block_at(const pn_matmul_plan *plan, const pn_matmul *p, int64_t row, int64_t k,
                          int64_t column) {
    pn_matmul block = pn_matmul_from(p, row, k, column);
    block.rows = pn_least(plan->block_rows, block.rows);
    block.depth = pn_least(plan->block_depth, block.depth);
    block.columns = pn_least(plan->block_columns, block.columns);
    block.accumulates |= k > 0;
    return block;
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
    pn_matmul next =
        block_at(plan, p, 0, k >= p->depth ? 0 : k, k >= p->depth ? p->columns : column);
    if (k >= p->depth) next.columns = pn_least(plan->block_columns, p->later_columns);
    return memory_of(next.b, next.ranges ? next.depth / 2 : next.depth, next.columns);
}

void pn_matmul_run(const pn_matmul_plan *plan, const pn_matmul *p, void *scratch) {
    const pn_microkernel *kernel = plan->kernel;
    const pn_stream_loops *streams = PN_ISA_SELECT(pn_stream_loops);
    int64_t size = pn_dtype_size(kernel->factor_dtype),
            row_bytes = copy_row_bytes(plan->block_depth, size);
    pn_matrix copy = pn_row_major(scratch, kernel->factor_dtype, row_bytes / size);
    void *panels = (char *)scratch + (plan->copies_a ? plan->block_rows * row_bytes : 0);
    bool a_stays = p->rows <= plan->block_rows;

    for (int64_t k = 0; k < p->depth; k += plan->block_depth)
        for (int64_t column = 0; column < p->columns; column += plan->block_columns)
            for (int64_t row = 0; row < p->rows; row += plan->block_rows) {
                pn_matmul block = block_at(plan, p, row, k, column);
                int64_t padded_depth = (block.depth + kernel->depth_unit - 1) & -kernel->depth_unit;
                if (plan->copies_a) {
                    if (column == 0 || !a_stays) kernel->copy(copy, &block, padded_depth);
                    block.a = copy;
                }
                if (plan->method == PN_MATMUL_DOT_COLUMNS) {
                    streams->dot_columns(&block);
                } else if (plan->method == PN_MATMUL_SUM_ROWS) {
                    streams->sum_rows(&block);
                } else if (!plan->packs_b && block.columns % plan->panel_columns == 0) {
                    PN_ISA_SELECT(pn_tile_loops)->multiply_in_place(&block, NULL);
                } else {
                    if (row == 0) kernel->pack(panels, &block, padded_depth);
                    block.b.data = panels;
                    block.depth = padded_depth;
                    pn_upcoming upcoming = memory_after(plan, p, row, k, column);
                    kernel->multiply(&block, &upcoming);
                }
            }
}
