// PN_ATTENTION, without ever holding a whole matrix of scores. A task takes some queries of one
// head and walks the keys a block at a time, keeping a running softmax and a running weighted sum
// of values (Dao et al., FlashAttention, 2022). Panels and key blocks are fixed by the shape, so
// how many panels a task takes changes no bit.
#include "targets/host/kernels/attention.h"

#include "base/integer.h"

enum { MOST_QUERIES_DECODED = 8, MOST_QUERIES_PER_TASK = 256, TASKS_PER_THREAD = 4 };

typedef struct forward {
    pn_attention_problem problem;
    const pn_array *out, *logsumexp;
    int64_t queries_per_task, tasks_per_head;
    struct {
        int64_t queries, sums, peaks, totals, keys, values, scores;
    } at; // in a task's scratch
} forward;

static void absorb_key_block(const forward *f, pn_score_block block, float *scratch) {
    const pn_attention_problem *p = &f->problem;
    int64_t key_head = block.head / p->group;
    pn_matrix keys = pn_head_rows(p->k, block.batch, key_head, block.first_key);
    pn_matrix values = pn_head_rows(p->v, block.batch, key_head, block.first_key);
    keys = pn_stage_rows(p, scratch + f->at.keys, keys, block.keys, p->depth);
    values = pn_stage_rows(p, scratch + f->at.values, values, block.keys, p->value_depth);
    bool is_first = block.first_key == 0;

    for (int64_t i = 0; i < block.queries; i += p->panel) {
        pn_score_block part = pn_panel_of(p, block, i);
        if (part.keys <= 0) continue;
        float *queries = scratch + f->at.queries + i * p->depth;
        float *sums = scratch + f->at.sums + i * p->value_depth;
        pn_query_columns scores =
            pn_score_panel(p, part, keys, queries, scratch + f->at.scores, p->panel);
        p->softmax->absorb(
            scores, (pn_softmax_state){scratch + f->at.peaks + i, scratch + f->at.totals + i},
            (pn_query_columns){sums, is_first ? 0 : p->value_depth, scores.columns, p->panel});
        pn_drop_weights(p, part, scores);
        pn_multiply_tiles(p, (pn_matmul){p->value_depth, part.keys, scores.columns,
                                         pn_transposed(values), pn_packed(scores.data),
                                         pn_row_major(sums, PN_F32, p->panel), !is_first});
    }
}

static void write_results(const forward *f, pn_score_block block, float *scratch) {
    const pn_attention_problem *p = &f->problem;
    float *logsumexp = (float *)f->logsumexp->data +
                       (block.batch * p->heads + block.head) * p->queries + block.first_query;
    for (int64_t i = 0; i < block.queries; i += p->panel) {
        int64_t count = pn_least(p->panel, block.queries - i);
        float *sums = scratch + f->at.sums + i * p->value_depth;
        p->softmax->finish(
            (pn_softmax_state){scratch + f->at.peaks + i, scratch + f->at.totals + i},
            (pn_query_columns){sums, p->value_depth, pn_padded_queries(p, count), p->panel});
    }
    pn_unpack_queries(p, pn_result_rows(f->out, block.batch, block.head, block.first_query),
                      scratch + f->at.sums, block.queries, p->value_depth);
    for (int64_t i = 0; i < block.queries; i++)
        logsumexp[i] = scratch[f->at.peaks + i];
}

static void attend(void *context, int64_t index, void *memory) {
    const forward *f = context;
    const pn_attention_problem *p = &f->problem;
    float *scratch = memory;
    int64_t head = index / f->tasks_per_head;
    pn_score_block block = {.batch = head / p->heads, .head = head % p->heads};
    // Late queries see the most keys, so they start first.
    block.first_query = (f->tasks_per_head - 1 - index % f->tasks_per_head) * f->queries_per_task;
    block.queries = pn_least(f->queries_per_task, p->queries - block.first_query);

    pn_pack_queries(p, scratch + f->at.queries,
                    pn_head_rows(p->q, block.batch, block.head, block.first_query), block.queries,
                    p->depth, p->scale);
    for (int64_t i = 0, end = pn_round_up(block.queries, p->panel); i < end; i++) {
        scratch[f->at.peaks + i] = PN_NO_PEAK;
        scratch[f->at.totals + i] = 0;
    }
    int64_t visible = pn_visible_keys(p, block.first_query + block.queries);
    for (; block.first_key < visible; block.first_key += PN_KEY_BLOCK) {
        block.keys = pn_least(PN_KEY_BLOCK, visible - block.first_key);
        absorb_key_block(f, block, scratch);
    }
    write_results(f, block, scratch);
}

// More queries share each staged block of keys; fewer make enough tasks for the threads.
static int64_t choose_queries_per_task(const pn_attention_problem *p) {
    int64_t threads = pn_pool_threads(), count = MOST_QUERIES_PER_TASK;
    while (threads > 1 && count > PN_WIDEST_PANEL &&
           p->batch * p->heads * pn_divide_up(p->queries, count) < TASKS_PER_THREAD * threads)
        count /= 2;
    return pn_least(count, pn_round_up(p->queries, p->panel));
}

pn_status pn_host_attention(const pn_launch *launch) {
    forward f = {pn_attention_problem_of(launch, 3), &launch->results[0], &launch->results[1]};
    const pn_attention_problem *p = &f.problem;
    if ((p->queries <= MOST_QUERIES_DECODED && !p->seeds) || p->keys == 0)
        return pn_attend_by_decoding(p, f.out, f.logsumexp);

    int64_t queries = f.queries_per_task = choose_queries_per_task(p), floats = 0;
    f.tasks_per_head = pn_divide_up(p->queries, queries);
    f.at.queries = pn_reserve_floats(&floats, queries, p->depth);
    f.at.sums = pn_reserve_floats(&floats, queries, p->value_depth);
    f.at.peaks = pn_reserve_floats(&floats, queries, 1);
    f.at.totals = pn_reserve_floats(&floats, queries, 1);
    f.at.keys = pn_reserve_floats(&floats, PN_KEY_BLOCK, p->depth);
    f.at.values = pn_reserve_floats(&floats, PN_KEY_BLOCK, p->value_depth);
    f.at.scores = pn_reserve_floats(&floats, PN_KEY_BLOCK, p->panel);
    return pn_share_units(p->batch * p->heads * f.tasks_per_head,
                          pn_attention_work(p, queries, p->keys), floats, attend, &f);
}
