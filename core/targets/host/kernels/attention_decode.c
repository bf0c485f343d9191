// PN_ATTENTION for a few queries, as in decoding, where the time goes to reading keys and values.
// All the queries that share a key head take each span of keys together, so it is read once, in its
// own dtype. Spans are fixed by the shape and independent, which gives threads enough to share even
// for a single head; their partial softmaxes are merged in order at the end.
#include <math.h>

#include "base/integer.h"
#include "base/status.h"
#include "targets/host/kernels/attention.h"
#include "targets/host/memory.h"
#include "targets/host/simd/decode.h"

enum { SPAN = 256 };
_Static_assert(SPAN % PN_KEYS_AT_ONCE == 0, "rows of scores have room for their padding");

// A partial is what one span gives one query: its state, and then its weighted sum of values.
enum { PEAK, TOTAL, SUM };

typedef struct decoding {
    const pn_attention_problem *problem;
    const pn_decode_loops *loops;
    int64_t keys, spans;
    int64_t rows; // for each key head: its query heads, and within each the queries
    int64_t padded_depth, padded_value_depth, partial_floats;
    float *partials; // [batch][heads][queries][spans][partial_floats]
    struct {
        int64_t queries, scores, staged;
    } at; // in a task's scratch
} decoding;

// x itself if its rows are dense and `width` long, or else a copy in `room`.
static pn_matrix as_whole_vectors(const pn_attention_problem *p, float *room, pn_matrix x,
                                  int64_t rows, int64_t columns, int64_t width) {
    if (x.column_stride == 1 && columns == width) return x;
    return pn_copy_padded(p, room, x, rows, columns, width);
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
    int64_t visible = pn_visible_keys(p, block.first_query + 1) - block.first_key;
    for (int64_t i = pn_greatest(visible, 0); i < block.keys; i++)
        scores[i] = -INFINITY;
}

static void attend_to_span(void *context, int64_t index, void *memory) {
    const decoding *d = context;
    const pn_attention_problem *p = d->problem;
    float *scratch = memory, *queries = scratch + d->at.queries, *staged = scratch + d->at.staged;
    int64_t span = index % d->spans, owner = index / d->spans;
    int64_t batch = owner / p->key_heads, key_head = owner % p->key_heads;
    int64_t first_head = key_head * p->group, depth = d->padded_depth;
    int64_t first_key = span * SPAN, keys = pn_least(SPAN, d->keys - first_key);
    int64_t stride = d->spans * d->partial_floats;
    float *partials = d->partials + owner * d->rows * stride + span * d->partial_floats;
    pn_matrix scores = pn_row_major(scratch + d->at.scores, PN_F32, SPAN);

    for (int64_t i = 0; i < p->group; i++)
        pn_copy_padded(p, queries + i * p->queries * depth,
                       pn_head_rows(p->q, batch, first_head + i, 0), p->queries, p->depth, depth);
    pn_scale_floats(queries, d->rows * depth, p->scale);
    pn_matrix k = pn_head_rows(p->k, batch, key_head, first_key);
    k = as_whole_vectors(p, staged, k, keys, p->depth, depth);
    d->loops->score_keys(&(pn_matmul){d->rows, depth, keys, pn_row_major(queries, PN_F32, depth),
                                      pn_transposed(k), scores});

    for (int64_t i = 0, row = 0; i < p->group; i++) {
        for (int64_t query = 0; query < p->queries; query++, row++) {
            float *run = (float *)scores.data + row * SPAN, *partial = partials + row * stride;
            mask_row(p, (pn_score_block){batch, first_head + i, query, 1, first_key, keys}, run);
            p->softmax->weigh_run(run, keys, (pn_softmax_state){partial + PEAK, partial + TOTAL});
        }
    }

    pn_matrix v = pn_head_rows(p->v, batch, key_head, first_key);
    v = as_whole_vectors(p, staged, v, keys, p->value_depth, d->padded_value_depth);
    d->loops->sum_values(&(pn_matmul){d->rows, keys, d->padded_value_depth, scores, v,
                                      pn_row_major(partials + SUM, PN_F32, stride)});
}

// Writes one query's output, and gives its logsumexp.
static float merge_spans(const decoding *d, float *partials, float *restrict out) {
    const int64_t depth = d->problem->value_depth, step = d->partial_floats;
    const float *end = partials + d->spans * step;
    float peak = PN_NO_PEAK, total = 0;
    for (const float *span = partials; span < end; span += step)
        peak = span[PEAK] > peak ? span[PEAK] : peak;
    // Each peak gives way to the factor that brings its span to the common one.
    for (float *span = partials; span < end; span += step) {
        span[PEAK] = expf(span[PEAK] - peak);
        total += span[PEAK] * span[TOTAL];
    }
    for (int64_t i = 0; i < depth; i++)
        out[i] = 0;
    if (total == 0) return 0;
    for (const float *span = partials; span < end; span += step) {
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
                *logsumexp++ =
                    merge_spans(d, partials, pn_result_rows(out, batch, head, query).data);
                partials += d->spans * d->partial_floats;
            }
        }
    }
}

pn_status pn_attend_by_decoding(const pn_attention_problem *p, const pn_array *out,
                                const pn_array *logsumexp) {
    decoding d = {p, PN_ISA_SELECT(pn_decode_loops), pn_visible_keys(p, p->queries)};
    d.spans = pn_divide_up(d.keys, SPAN);
    d.rows = p->group * p->queries;
    d.padded_depth = pn_round_up(p->depth, d.loops->lanes);
    d.padded_value_depth = pn_round_up(p->value_depth, d.loops->lanes);
    d.partial_floats = SUM + d.padded_value_depth;

    int64_t floats = 0, partial_count;
    if (d.spans > 0) {
        d.at.queries = pn_reserve_floats(&floats, d.rows, d.padded_depth);
        d.at.scores = pn_reserve_floats(&floats, d.rows, SPAN);
        d.at.staged =
            pn_reserve_floats(&floats, SPAN, pn_greatest(d.padded_depth, d.padded_value_depth));
    }
    if (!pn_multiply(p->batch * p->heads * p->queries, d.spans, &partial_count))
        return pn_fail(PN_OUT_OF_MEMORY, "out of memory for attention's partial sums");
    pn_block *partials;
    PN_TRY(pn_block_create(partial_count, d.partial_floats * (int64_t)sizeof(float), &partials));
    d.partials = partials->data;

    double work = pn_attention_work(p, d.rows, pn_least(d.keys, SPAN));
    pn_status status =
        pn_share_units(p->batch * p->key_heads * d.spans, work, floats, attend_to_span, &d);
    if (status == PN_OK) merge(&d, out, logsumexp->data);
    pn_block_release(partials);
    return status;
}
