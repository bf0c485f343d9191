// The steps that attention's forward and backward passes have in common.
#include <math.h>

#include "base/integer.h"
#include "base/status.h"
#include "targets/host/kernels/attention.h"
#include "targets/host/simd/loops.h"

// Work counts multiply-adds. Reading an element is worth several.
enum { FLOATS_PER_LINE = 16, READING_WORK = 8, SMALLEST_TASK_WORK = 1 << 17 };
static const int64_t too_many_floats = INT64_MAX / 16;

pn_attention_problem pn_attention_problem_of(const pn_launch *launch, int arrays) {
    const pn_attention *attributes = launch->attributes;
    const pn_array *q = &launch->operands[0], *k = &launch->operands[1], *v = &launch->operands[2];
    const pn_tile_loops *tiles = PN_ISA_SELECT(pn_tile_loops);
    int mask_operand = arrays + (attributes->dropped != 0);
    return (pn_attention_problem){
        .q = q,
        .k = k,
        .v = v,
        .seeds = attributes->dropped ? &launch->operands[arrays] : NULL,
        .dropped = attributes->dropped,
        .mask = launch->operand_count > mask_operand ? &launch->operands[mask_operand] : NULL,
        .batch = q->sizes[0],
        .heads = q->sizes[1],
        .key_heads = k->sizes[1],
        .group = q->sizes[1] / pn_greatest(k->sizes[1], 1),
        .queries = q->sizes[2],
        .keys = k->sizes[2],
        .depth = q->sizes[3],
        .value_depth = v->sizes[3],
        .scale = (float)attributes->scale,
        .is_causal = attributes->causal != 0,
        .panel = tiles->panel_bytes / (int64_t)sizeof(float),
        .packing = PN_ISA_SELECT(pn_pack_loops),
        .tiles = tiles,
        .softmax = PN_ISA_SELECT(pn_softmax_loops),
    };
}

void pn_scale_floats(float *x, int64_t count, float scale) {
    const pn_span operands[] = {{x}, {&scale, .uniform = true}};
    PN_ISA_SELECT(pn_map_loops)->map[PN_MUL][PN_F32](x, operands, count, NULL);
}

void pn_pack_queries(const pn_attention_problem *p, float *panels, pn_matrix x, int64_t queries,
                     int64_t depth, float scale) {
    p->packing->pack(panels, pn_transposed(x), depth, queries);
    if (scale != 1) pn_scale_floats(panels, pn_round_up(queries, p->panel) * depth, scale);
}

void pn_unpack_queries(const pn_attention_problem *p, pn_matrix x, float *panels, int64_t queries,
                       int64_t depth) {
    for (int64_t i = 0; i < queries; i += p->panel)
        p->packing->copy(pn_matrix_from(x, i, 0).data, x.row_stride,
                         pn_transposed(pn_row_major(panels + i * depth, PN_F32, p->panel)),
                         pn_least(p->panel, queries - i), depth);
}

pn_matrix pn_copy_padded(const pn_attention_problem *p, float *room, pn_matrix x, int64_t rows,
                         int64_t columns, int64_t width) {
    pn_matrix to = pn_row_major(room, PN_F32, width);
    if (columns < width) pn_zero_rows(to, rows, width);
    p->packing->copy(room, width, x, rows, columns);
    return to;
}

pn_matrix pn_stage_rows(const pn_attention_problem *p, float *room, pn_matrix x, int64_t rows,
                        int64_t columns) {
    // Distant rows crowd into a few sets of the cache, which matters once they are read again.
    bool is_close = x.row_stride <= columns && x.column_stride <= 1;
    if (x.dtype == PN_F32 && (is_close || p->queries <= p->panel)) return x;
    return pn_copy_padded(p, room, x, rows, columns, columns);
}

void pn_multiply_tiles(const pn_attention_problem *p, pn_matmul product) {
    if (product.rows == 0 || product.columns == 0) return;
    if (product.depth == 0) {
        if (!product.accumulates) pn_zero_rows(product.c, product.rows, product.columns);
    } else if (product.b.column_stride == 0) {
        p->tiles->multiply_packed(&product, NULL);
    } else {
        p->tiles->multiply_in_place(&product, NULL);
    }
}

void pn_zero_rows(pn_matrix x, int64_t rows, int64_t columns) {
    float zero = 0;
    pn_plane to = {x.data, x.row_stride, 1};
    pn_move(sizeof zero, to, (pn_plane){&zero}, rows, columns);
}

static void load_mask(const pn_attention_problem *p, pn_score_block block, pn_query_columns to) {
    pn_matrix mask = pn_head_rows(p->mask, block.batch, block.head, block.first_query);
    mask = pn_matrix_from(mask, 0, block.first_key);
    if (mask.row_stride == 0) {
        float shared[PN_KEY_BLOCK];
        p->packing->copy(shared, 0, mask, 1, block.keys);
        pn_move(sizeof(float), (pn_plane){to.data, to.stride, 1}, (pn_plane){shared, 1, 0}, to.rows,
                to.columns);
        return;
    }
    if (block.queries < to.columns)
        pn_zero_rows(pn_row_major(to.data, PN_F32, to.stride), to.rows, to.columns);
    p->packing->copy(to.data, to.stride, pn_transposed(mask), block.keys, block.queries);
}

pn_query_columns pn_score_panel(const pn_attention_problem *p, pn_score_block block, pn_matrix keys,
                                float *queries, float *scores, int64_t stride) {
    pn_query_columns panel = {scores, block.keys, pn_padded_queries(p, block.queries), stride};
    if (p->mask) load_mask(p, block, panel);
    pn_multiply_tiles(p, (pn_matmul){block.keys, p->depth, panel.columns, keys, pn_packed(queries),
                                     pn_row_major(scores, PN_F32, stride), p->mask != NULL});
    int64_t diagonal = block.first_query - block.first_key;
    for (int64_t key = pn_greatest(diagonal, 0); p->is_causal && key < block.keys; key++)
        for (int64_t query = 0; query < key - diagonal; query++)
            scores[key * stride + query] = -INFINITY;
    return panel;
}

void pn_drop_weights(const pn_attention_problem *p, pn_score_block block,
                     pn_query_columns weights) {
    if (!p->seeds) return;
    const int64_t *strides = p->seeds->strides;
    const int32_t *given =
        (const int32_t *)p->seeds->data + block.batch * strides[0] + block.head * strides[1];
    int32_t seeds[PN_WIDEST_PANEL] = {0};
    for (int64_t i = 0; i < block.queries; i++)
        seeds[i] = given[(block.first_query + i) * strides[2]];
    p->softmax->drop(weights, (pn_dropout){seeds, block.first_key, p->dropped});
}

int64_t pn_reserve_floats(int64_t *floats, int64_t rows, int64_t columns) {
    int64_t offset = *floats, count;
    bool fits = pn_multiply(rows, columns, &count) && count < too_many_floats - offset;
    *floats = fits ? offset + pn_round_up(count, FLOATS_PER_LINE) : too_many_floats;
    return offset;
}

double pn_attention_work(const pn_attention_problem *p, int64_t queries, int64_t keys) {
    double depths = (double)p->depth + (double)p->value_depth;
    return depths * ((double)queries + READING_WORK) * ((double)keys + READING_WORK);
}

typedef struct sharing {
    pn_task *unit;
    void *context;
    int64_t units, units_per_task;
} sharing;

static void run_units(void *context, int64_t task, void *scratch) {
    const sharing *s = context;
    int64_t first = task * s->units_per_task, end = pn_least(first + s->units_per_task, s->units);
    for (int64_t i = first; i < end; i++)
        s->unit(s->context, i, scratch);
}

pn_status pn_share_units(int64_t units, double work_of_each, int64_t scratch_floats, pn_task *unit,
                         void *context) {
    if (scratch_floats >= too_many_floats)
        return pn_fail(PN_OUT_OF_MEMORY, "out of memory for attention's scratch space");
    sharing s = {unit, context, units, 1 + (int64_t)(SMALLEST_TASK_WORK / (work_of_each + 1))};
    return pn_parallel_for(pn_divide_up(units, s.units_per_task),
                           scratch_floats * (int64_t)sizeof(float), run_units, &s);
}
