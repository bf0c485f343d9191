// PN_ATTENTION_BACKWARD. Each block of probabilities P is recomputed from the logsumexp, and then
//
//     dS = scale P (dO V' - rowsum(dO O)),    dV += P' dO,    dK += dS' Q,    dQ += dS K.
//
// dQ sums over keys, and dK and dV over queries, so one task with a whole key head to itself races
// with nobody. When key heads are too few for the threads, some tasks take queries and make only
// dQ, and others take keys and make only dK and dV. That computes dS twice, but every sum meets the
// same blocks in the same order, so the choice changes no bit.
#include "base/integer.h"
#include "base/status.h"
#include "targets/host/kernels/attention.h"

// Rows of scores are a cache line longer than they need be, to spread over the cache's sets.
enum { QUERY_BLOCK = PN_WIDEST_PANEL, SCORE_STRIDE = QUERY_BLOCK + 16 };

_Static_assert(QUERY_BLOCK <= (int64_t)PN_KEY_BLOCK,
               "a block of `out` fits where values are staged");

typedef struct backward {
    pn_attention_problem problem;
    const pn_array *out, *logsumexp, *grad_out, *grad_q, *grad_k, *grad_v;
    struct {
        int64_t queries, grad_out, grad_q; // packed with a column for each query
        int64_t query_rows, grad_out_rows; // with a row for each
        int64_t logsumexp, expected, keys, values, scores, grad_scores;
    } at; // in a task's scratch
} backward;

// What a task makes of the blocks that it visits.
typedef struct visit {
    const backward *b;
    float *scratch;
    bool makes_grad_q, makes_grad_kv;
} visit;

// Plain rows, padded to whole panels. Unlike packed ones, a product can start at any of them.
static pn_matrix rows_at(visit v, int64_t at, int64_t depth) {
    return pn_row_major(v.scratch + at, PN_F32, pn_round_up(depth, v.b->problem.panel));
}

static void copy_to_rows(visit v, int64_t at, pn_matrix x, int64_t rows, int64_t depth) {
    pn_matrix to = rows_at(v, at, depth);
    pn_copy_padded(&v.b->problem, to.data, x, rows, depth, to.row_stride);
}

static void prepare_queries(visit v, pn_score_block block) {
    const backward *b = v.b;
    const pn_attention_problem *p = &b->problem;
    pn_matrix q = pn_head_rows(p->q, block.batch, block.head, block.first_query);
    pn_matrix grad_out = pn_head_rows(b->grad_out, block.batch, block.head, block.first_query);
    pn_pack_queries(p, v.scratch + b->at.queries, q, block.queries, p->depth, p->scale);
    pn_pack_queries(p, v.scratch + b->at.grad_out, grad_out, block.queries, p->value_depth, 1);

    const int64_t *strides = b->logsumexp->strides;
    const float *logsumexp = (const float *)b->logsumexp->data + block.batch * strides[0] +
                             block.head * strides[1] + block.first_query * strides[2];
    for (int64_t i = 0; i < QUERY_BLOCK; i++)
        v.scratch[b->at.logsumexp + i] = i < block.queries ? logsumexp[i * strides[2]] : 0;

    float *out = v.scratch + b->at.values; // no values are staged yet
    pn_pack_queries(p, out, pn_head_rows(b->out, block.batch, block.head, block.first_query),
                    block.queries, p->value_depth, 1);
    for (int64_t i = 0, at = 0; i < block.queries; i += p->panel, at = i * p->value_depth)
        p->softmax->expect(v.scratch + b->at.expected + i,
                           (pn_query_columns){out + at, p->value_depth, p->panel, p->panel},
                           v.scratch + b->at.grad_out + at);

    if (!v.makes_grad_kv) return;
    copy_to_rows(v, b->at.query_rows, q, block.queries, p->depth);
    copy_to_rows(v, b->at.grad_out_rows, grad_out, block.queries, p->value_depth);
}

// Leaves P and dS of one panel in the scratch, from column `i` on.
static void differentiate_panel(visit v, pn_score_block part, int64_t i, pn_matrix keys,
                                pn_matrix values) {
    const backward *b = v.b;
    const pn_attention_problem *p = &b->problem;
    pn_query_columns scores =
        pn_score_panel(p, part, keys, v.scratch + b->at.queries + i * p->depth,
                       v.scratch + b->at.scores + i, SCORE_STRIDE);
    pn_matrix grad_scores = pn_row_major(v.scratch + b->at.grad_scores + i, PN_F32, SCORE_STRIDE);
    pn_multiply_tiles(p, (pn_matmul){part.keys, p->value_depth, scores.columns, values,
                                     pn_packed(v.scratch + b->at.grad_out + i * p->value_depth),
                                     grad_scores});
    pn_drop_weights(
        p, part, (pn_query_columns){grad_scores.data, scores.rows, scores.columns, SCORE_STRIDE});
    p->softmax->differentiate(scores, grad_scores.data, v.scratch + b->at.logsumexp + i,
                              v.scratch + b->at.expected + i, p->scale);
    if (v.makes_grad_kv) pn_drop_weights(p, part, scores);
    if (!v.makes_grad_q) return;
    pn_matrix grad_q = pn_row_major(v.scratch + b->at.grad_q + i * p->depth, PN_F32, p->panel);
    pn_multiply_tiles(p, (pn_matmul){p->depth, part.keys, scores.columns, pn_transposed(keys),
                                     grad_scores, grad_q, part.first_key > 0});
}

// Adds to dK and dV, for the block's keys from `first` to `end`, its queries from `query` on.
static void add_to_keys(visit v, pn_score_block block, int64_t first, int64_t end, int64_t query) {
    const backward *b = v.b;
    const pn_attention_problem *p = &b->problem;
    int64_t key_head = block.head / p->group, key = block.first_key + first;
    float *corner = v.scratch + first * SCORE_STRIDE + query;
    pn_multiply_tiles(
        p, (pn_matmul){end - first, block.queries - query, p->value_depth,
                       pn_row_major(corner + b->at.scores, PN_F32, SCORE_STRIDE),
                       pn_matrix_from(rows_at(v, b->at.grad_out_rows, p->value_depth), query, 0),
                       pn_result_rows(b->grad_v, block.batch, key_head, key), true});
    pn_multiply_tiles(p,
                      (pn_matmul){end - first, block.queries - query, p->depth,
                                  pn_row_major(corner + b->at.grad_scores, PN_F32, SCORE_STRIDE),
                                  pn_matrix_from(rows_at(v, b->at.query_rows, p->depth), query, 0),
                                  pn_result_rows(b->grad_k, block.batch, key_head, key), true});
}

static void visit_block(visit v, pn_score_block block) {
    const backward *b = v.b;
    const pn_attention_problem *p = &b->problem;
    int64_t key_head = block.head / p->group;
    pn_matrix keys = pn_head_rows(p->k, block.batch, key_head, block.first_key);
    pn_matrix values = pn_head_rows(p->v, block.batch, key_head, block.first_key);
    keys = pn_stage_rows(p, v.scratch + b->at.keys, keys, block.keys, p->depth);
    values = pn_stage_rows(p, v.scratch + b->at.values, values, block.keys, p->value_depth);
    for (int64_t i = 0; i < block.queries; i += p->panel) {
        pn_score_block part = pn_panel_of(p, block, i);
        if (part.keys > 0) differentiate_panel(v, part, i, keys, values);
    }
    // The keys that a panel is the first to see are seen by all the panels after it.
    for (int64_t i = 0, done = 0; v.makes_grad_kv && done < block.keys; i += p->panel) {
        int64_t seen = pn_panel_of(p, block, i).keys;
        if (seen <= done) continue;
        add_to_keys(v, block, done, seen, i);
        done = seen;
    }
}

// One block of queries, against the keys from block.first_key to `end`.
static void visit_queries(visit v, pn_score_block block, int64_t end) {
    const pn_attention_problem *p = &v.b->problem;
    block.queries = pn_least(QUERY_BLOCK, p->queries - block.first_query);
    end = pn_least(end, pn_visible_keys(p, block.first_query + block.queries));
    if (block.first_key < end) prepare_queries(v, block);
    for (; block.first_key < end; block.first_key += PN_KEY_BLOCK) {
        block.keys = pn_least(PN_KEY_BLOCK, end - block.first_key);
        visit_block(v, block);
    }
    if (!v.makes_grad_q) return;
    pn_matrix grad_q = pn_result_rows(v.b->grad_q, block.batch, block.head, block.first_query);
    if (end > 0)
        pn_unpack_queries(p, grad_q, v.scratch + v.b->at.grad_q, block.queries, p->depth);
    else
        pn_zero_rows(grad_q, block.queries, p->depth);
}

// The keys from `first` to `end` of one key head, against all the queries that use it.
static void visit_keys(visit v, int64_t owner, int64_t first, int64_t end) {
    const pn_attention_problem *p = &v.b->problem;
    int64_t batch = owner / p->key_heads, key_head = owner % p->key_heads;
    pn_zero_rows(pn_result_rows(v.b->grad_k, batch, key_head, first), end - first, p->depth);
    pn_zero_rows(pn_result_rows(v.b->grad_v, batch, key_head, first), end - first, p->value_depth);
    for (int64_t head = key_head * p->group; head < (key_head + 1) * p->group; head++)
        for (int64_t query = 0; query < p->queries; query += QUERY_BLOCK)
            visit_queries(v, (pn_score_block){batch, head, query, .first_key = first}, end);
}

static void take_key_head(void *context, int64_t index, void *scratch) {
    const backward *b = context;
    visit_keys((visit){b, scratch, true, true}, index, 0, b->problem.keys);
}

static void take_key_block(void *context, int64_t index, void *scratch) {
    const backward *b = context;
    const pn_attention_problem *p = &b->problem;
    int64_t owners = p->batch * p->key_heads, first = index / owners * PN_KEY_BLOCK;
    visit_keys((visit){b, scratch, .makes_grad_kv = true}, index % owners, first,
               pn_least(first + PN_KEY_BLOCK, p->keys));
}

static void take_query_block(void *context, int64_t index, void *scratch) {
    const backward *b = context;
    const pn_attention_problem *p = &b->problem;
    int64_t heads = p->batch * p->heads, head = index % heads;
    int64_t first = (pn_divide_up(p->queries, QUERY_BLOCK) - 1 - index / heads) * QUERY_BLOCK;
    visit_queries((visit){b, scratch, .makes_grad_q = true},
                  (pn_score_block){head / p->heads, head % p->heads, first}, p->keys);
}

// Gives the number of floats.
static int64_t lay_out_scratch(backward *b) {
    const pn_attention_problem *p = &b->problem;
    int64_t floats = 0;
    b->at.queries = pn_reserve_floats(&floats, QUERY_BLOCK, p->depth);
    b->at.grad_out = pn_reserve_floats(&floats, QUERY_BLOCK, p->value_depth);
    b->at.grad_q = pn_reserve_floats(&floats, QUERY_BLOCK, p->depth);
    b->at.query_rows = pn_reserve_floats(&floats, QUERY_BLOCK, pn_round_up(p->depth, p->panel));
    b->at.grad_out_rows =
        pn_reserve_floats(&floats, QUERY_BLOCK, pn_round_up(p->value_depth, p->panel));
    b->at.logsumexp = pn_reserve_floats(&floats, QUERY_BLOCK, 1);
    b->at.expected = pn_reserve_floats(&floats, QUERY_BLOCK, 1);
    b->at.keys = pn_reserve_floats(&floats, PN_KEY_BLOCK, p->depth);
    b->at.values = pn_reserve_floats(&floats, PN_KEY_BLOCK, p->value_depth);
    b->at.scores = pn_reserve_floats(&floats, PN_KEY_BLOCK, SCORE_STRIDE);
    b->at.grad_scores = pn_reserve_floats(&floats, PN_KEY_BLOCK, SCORE_STRIDE);
    return floats;
}

pn_status pn_host_attention_backward(const pn_launch *launch) {
    const pn_array *in = launch->operands, *results = launch->results;
    backward b = {pn_attention_problem_of(launch, 6),
                  &in[3],
                  &in[4],
                  &in[5],
                  &results[0],
                  &results[1],
                  &results[2]};
    const pn_attention_problem *p = &b.problem;
    int64_t floats = lay_out_scratch(&b), owners = p->batch * p->key_heads;
    int64_t threads = pn_pool_threads(), rows = p->group * p->queries;

    // Whole heads take five products of a block, but may leave threads idle. Parts take seven,
    // and more packing.
    bool keeps_heads_whole =
        p->keys <= PN_KEY_BLOCK || 5 * pn_round_up(owners, threads) <= 8 * owners;
    if (keeps_heads_whole)
        return pn_share_units(owners, 2.5 * pn_attention_work(p, rows, p->keys), floats,
                              take_key_head, &b);
    PN_TRY(pn_share_units(owners * pn_divide_up(p->keys, PN_KEY_BLOCK),
                          2 * pn_attention_work(p, rows, PN_KEY_BLOCK), floats, take_key_block,
                          &b));
    return pn_share_units(p->batch * p->heads * pn_divide_up(p->queries, QUERY_BLOCK),
                          1.5 * pn_attention_work(p, QUERY_BLOCK, p->keys), floats,
                          take_query_block, &b);
}
