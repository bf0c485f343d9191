// PN_ATTENTION for a few queries, as in decoding, where the time goes to reading keys and values.
// All the queries that share a key head take each span of keys together, so it is read once, in its
// own dtype. Spans are fixed by the shape and independent, which gives threads enough to share even
// for a single head; their partial softmaxes are merged in order at the end.
#include <math.h>

#include "base/integer.h"
#include "base/status.h"
#include "targets/host/kernels/attention.h"
#include "targets/host/memory.h"

// What one span gives one query: its state, and then its weighted sum of values.
enum { PEAK, TOTAL, SUM };
enum { SPAN = 256 };

typedef struct decoding {
    const pn_attention_problem *problem;
    int64_t keys, spans;
    int64_t rows;    // for each key head: its query heads, and within each the queries
    float *partials; // [batch][heads][queries][spans][SUM + value_depth]
    struct {
        int64_t queries, scores, staged;
    } at; // in a task's scratch
} decoding;

// The streaming loops need dense rows.
static pn_matrix with_dense_rows(const pn_attention_problem *p, float *room, pn_matrix x,
                                 int64_t rows, int64_t columns) {
    if (x.column_stride == 1) return x;
    p->packing->copy(room, columns, x, rows, columns);
    return pn_row_major(room, PN_F32, columns);
}

// `block` is one query.
static void mask_row(const pn_attention_problem *p, pn_score_block block, float *scores) {
    if (p->mask) {
        float mask[SPAN];
        pn_matrix row = pn_head_rows(p->mask, block.batch, block.head, block.first_query);
        p->packing->copy(mask, 0, pn_matrix_from(row, 0, block.first_key), 1, block.keys);
        for (int64_t i = 0; i < block.keys; i++)
            scores[i] += mask[i];
    }
    for (int64_t i = pn_visible_keys(p, block.first_query + 1) - block.first_key; i < block.keys;
         i++)
        scores[i] = -INFINITY;
}

static void attend_to_span(void *context, int64_t index, void *memory) {
    const decoding *d = context;
    const pn_attention_problem *p = d->problem;
    const pn_stream_loops *stream = PN_ISA_SELECT(pn_stream_loops);
    float *scratch = memory, *queries = scratch + d->at.queries, *staged = scratch + d->at.staged;
    int64_t span = index % d->spans, owner = index / d->spans;
    int64_t batch = owner / p->key_heads, key_head = owner % p->key_heads;
    int64_t first_key = span * SPAN, keys = pn_least(SPAN, d->keys - first_key);
    int64_t width = SUM + p->value_depth, stride = d->spans * width;
    float *partials = d->partials + owner * d->rows * stride + span * width;
    pn_matrix scores = pn_row_major(scratch + d->at.scores, PN_F32, SPAN);

    for (int64_t i = 0; i < p->group; i++)
        p->packing->copy(queries + i * p->queries * p->depth, p->depth,
                         pn_head_rows(p->q, batch, key_head * p->group + i, 0), p->queries,
                         p->depth);
    pn_scale_floats(queries, d->rows * p->depth, p->scale);
    pn_matrix k = pn_head_rows(p->k, batch, key_head, first_key);
    if (p->depth > 0)
        stream->dot_columns(
            &(pn_matmul){d->rows, p->depth, keys, pn_row_major(queries, PN_F32, p->depth),
                         pn_transposed(with_dense_rows(p, staged, k, keys, p->depth)), scores});
    else
        pn_zero_rows(scores, d->rows, keys);

    for (int64_t i = 0, row = 0; i < p->group; i++) {
        for (int64_t query = 0; query < p->queries; query++, row++) {
            float *run = (float *)scores.data + row * SPAN, *partial = partials + row * stride;
            mask_row(p, (pn_score_block){batch, key_head * p->group + i, query, 1, first_key, keys},
                     run);
            p->softmax->weigh_run(run, keys, (pn_softmax_state){partial + PEAK, partial + TOTAL});
        }
    }

    pn_matrix v = pn_head_rows(p->v, batch, key_head, first_key);
    if (p->value_depth > 0)
        stream->sum_rows(&(pn_matmul){d->rows, keys, p->value_depth, scores,
                                      with_dense_rows(p, staged, v, keys, p->value_depth),
                                      pn_row_major(partials + SUM, PN_F32, stride)});
}

// Writes one query's output, and gives its logsumexp.
static float merge_spans(float *restrict out, float *partials, int64_t spans, int64_t depth) {
    const float *end = partials + spans * (SUM + depth);
    float peak = PN_NO_PEAK, total = 0;
    for (const float *span = partials; span < end; span += SUM + depth)
        peak = span[PEAK] > peak ? span[PEAK] : peak;
    for (float *span = partials; span < end; span += SUM + depth) {
        span[PEAK] = expf(span[PEAK] - peak);
        total += span[PEAK] * span[TOTAL];
    }
    for (int64_t i = 0; i < depth; i++)
        out[i] = 0;
    if (total == 0) return 0;
    for (const float *span = partials; span < end; span += SUM + depth) {
        float share = span[PEAK] / total;
        for (int64_t i = 0; i < depth; i++)
            out[i] += share * span[SUM + i];
    }
    return peak + logf(total);
}

static void merge(const decoding *d, const pn_array *out, float *logsumexp) {
    const pn_attention_problem *p = d->problem;
    float *partials = d->partials;
    for (int64_t batch = 0; batch < p->batch; batch++) {
        for (int64_t head = 0; head < p->heads; head++) {
            for (int64_t query = 0; query < p->queries; query++) {
                float *row = pn_result_rows(out, batch, head, query).data;
                *logsumexp++ = merge_spans(row, partials, d->spans, p->value_depth);
                partials += d->spans * (SUM + p->value_depth);
            }
        }
    }
}

pn_status pn_attend_by_rows(const pn_attention_problem *p, const pn_array *out,
                            const pn_array *logsumexp) {
    decoding d = {p, pn_visible_keys(p, p->queries), .rows = p->group * p->queries};
    d.spans = pn_divide_up(d.keys, SPAN);
    int64_t floats = 0, partial_floats = 0, partial_count;
    d.at.queries = pn_reserve_floats(&floats, d.rows, p->depth);
    d.at.scores = pn_reserve_floats(&floats, d.spans > 0 ? d.rows : 0, SPAN);
    d.at.staged = pn_reserve_floats(&floats, SPAN, pn_greatest(p->depth, p->value_depth));
    if (!pn_multiply(p->batch * p->heads * p->queries, d.spans, &partial_count))
        return pn_fail(PN_OUT_OF_MEMORY, "out of memory for attention's partial sums");
    pn_reserve_floats(&partial_floats, partial_count, SUM + p->value_depth);

    pn_block *partials;
    PN_TRY(pn_block_create(partial_floats, sizeof(float), &partials));
    d.partials = partials->data;
    pn_status status = pn_share_units(p->batch * p->key_heads * d.spans,
                                      pn_attention_work(p, d.rows, pn_least(d.keys, SPAN)), floats,
                                      attend_to_span, &d);
    if (status == PN_OK) merge(&d, out, logsumexp->data);
    pn_block_release(partials);
    return status;
}
