// What the attention kernels share: the operands seen one head at a time, and a block of scores.
// Everything is borrowed from the launch, or from a task's scratch.
//
// Blocks are held transposed, with a row for each key and a column for each query. Queries are then
// the factor that the micro-kernel wants packed, once for all keys, while keys and values are the
// factor that it reads in place. A panel is as many queries as it takes at a time.
#ifndef PN_HOST_KERNELS_ATTENTION_H
#define PN_HOST_KERNELS_ATTENTION_H

#include "base/integer.h"
#include "targets/host/kernels/kernels.h"
#include "targets/host/pool.h"
#include "targets/host/simd/matmul.h"
#include "targets/host/simd/softmax.h"

enum { PN_KEY_BLOCK = 128, PN_WIDEST_PANEL = PN_MAX_PANEL_BYTES / sizeof(float) };

typedef struct pn_attention_problem {
    const pn_array *q, *k, *v;
    const pn_array *seeds, *mask; // either may be NULL
    int64_t dropped;
    int64_t batch, heads, key_heads, group, queries, keys, depth, value_depth;
    float scale;
    bool is_causal;
    int64_t panel;
    const pn_pack_loops *packing;
    const pn_tile_loops *tiles;
    const pn_softmax_loops *softmax;
} pn_attention_problem;

// The launch has so many operands before its seeds and its mask.
pn_attention_problem pn_attention_problem_of(const pn_launch *launch, int arrays);

// x[batch, head], from `row` on.
static inline pn_matrix pn_head_rows(const pn_array *x, int64_t batch, int64_t head, int64_t row) {
    int64_t offset = batch * x->strides[0] + head * x->strides[1] + row * x->strides[2];
    return (pn_matrix){(char *)x->data + offset * pn_dtype_size(x->dtype), x->dtype, x->strides[2],
                       x->strides[3]};
}

// The same, of a dense f32 result, whose rows come before its heads.
static inline pn_matrix pn_result_rows(const pn_array *x, int64_t batch, int64_t head,
                                       int64_t row) {
    int64_t offset = ((batch * x->sizes[1] + row) * x->sizes[2] + head) * x->sizes[3];
    return pn_row_major((float *)x->data + offset, PN_F32, x->sizes[2] * x->sizes[3]);
}

// How many keys the first `queries` queries see.
static inline int64_t pn_visible_keys(const pn_attention_problem *p, int64_t queries) {
    return p->is_causal && queries < p->keys ? queries : p->keys;
}

// A rectangle of one head's scores.
typedef struct pn_score_block {
    int64_t batch, head, first_query, queries, first_key, keys;
} pn_score_block;

// The panel of `block` that starts at its query `i`, with just the keys that it sees, if any.
static inline pn_score_block pn_panel_of(const pn_attention_problem *p, pn_score_block block,
                                         int64_t i) {
    block.first_query += i;
    block.queries = pn_least(p->panel, block.queries - i);
    int64_t visible = pn_visible_keys(p, block.first_query + block.queries);
    block.keys = pn_least(block.keys, visible - block.first_key);
    return block;
}

void pn_scale_floats(float *x, int64_t count, float scale);
// `x` is f32, with a column stride of 1.
void pn_zero_rows(pn_matrix x, int64_t rows, int64_t columns);

// Packs x[queries, depth], transposed, into panels, and multiplies it by `scale`.
void pn_pack_queries(const pn_attention_problem *p, float *panels, pn_matrix x, int64_t queries,
                     int64_t depth, float scale);

// The way back, into f32 rows.
void pn_unpack_queries(const pn_attention_problem *p, pn_matrix x, float *panels, int64_t queries,
                       int64_t depth);

// Copies x[rows, columns] to `room`, as f32 rows that zeros pad to `width`.
pn_matrix pn_copy_padded(const pn_attention_problem *p, float *room, pn_matrix x, int64_t rows,
                         int64_t columns, int64_t width);

// x[rows, columns] as f32 rows that lie close together: x itself, or else a copy in `room`.
pn_matrix pn_stage_rows(const pn_attention_problem *p, float *room, pn_matrix x, int64_t rows,
                        int64_t columns);

// The columns that a panel of `queries` computes: some padding, whose results mean nothing.
static inline int64_t pn_padded_queries(const pn_attention_problem *p, int64_t queries) {
    return queries > p->panel / 2 ? p->panel : p->panel / 2;
}

// The masked scores of at most one panel, from staged keys and packed, scaled queries.
pn_query_columns pn_score_panel(const pn_attention_problem *p, pn_score_block block, pn_matrix keys,
                                float *queries, float *scores, int64_t stride);

// Applies any dropout to one panel of weights, or of their gradients.
void pn_drop_weights(const pn_attention_problem *p, pn_score_block block, pn_query_columns weights);

// As the tile loops do, for any sizes. A `b` with no strides is packed.
void pn_multiply_tiles(const pn_attention_problem *p, pn_matmul product);

static inline pn_matrix pn_packed(float *panels) { return (pn_matrix){panels, PN_F32}; }

// Lays out scratch space: gives the offset of rows * columns more floats, and adds them to
// `*floats`. Too many leave `*floats` so large that pn_share_units fails.
int64_t pn_reserve_floats(int64_t *floats, int64_t rows, int64_t columns);

// About the cost of the forward pass over so many queries and keys, in multiply-adds.
double pn_attention_work(const pn_attention_problem *p, int64_t queries, int64_t keys);

// As pn_parallel_for, but a thread takes several units at once if each is little work.
pn_status pn_share_units(int64_t units, double work_of_each, int64_t scratch_floats, pn_task *unit,
                         void *context);

// The forward pass for queries too few to fill a panel, with no dropout.
pn_status pn_attend_by_decoding(const pn_attention_problem *p, const pn_array *out,
                                const pn_array *logsumexp);

#endif
