// Attention, and its expansion into matrix products and a softmax. The expansion folds the query
// heads that share a key head into the rows of one matrix, so grouped queries repeat no keys.
#include "ir/compounds/attention.h"

#include <math.h>

#include "ir/compounds/compound.h"
#include "ir/formulas.h"

typedef struct extents {
    int64_t batch, heads, key_heads, queries, keys, size, value_size;
    pn_dtype dtype;
    pn_precision precision;
    pn_value *first_query;
} extents;

static extents extents_of(const pn_attention_inputs *in) {
    const int64_t *q = in->query->sizes, *k = in->key->sizes;
    return (extents){q[0],
                     q[1],
                     k[1],
                     q[2],
                     k[2],
                     q[3],
                     in->value->sizes[3],
                     in->query->dtype,
                     (pn_precision)in->attributes.precision,
                     in->first_query};
}

// Checks the inputs against each other, broadcasts the mask, and chooses the precision.
static bool measure(pn_builder *b, pn_attention_inputs *in, extents *e) {
    const pn_value *q = in->query, *k = in->key, *v = in->value;
    in->attributes.precision = pn_precision_now(b);
    *e = q->rank == 4 && k->rank == 4 && v->rank == 4 ? extents_of(in) : (extents){0};
    if (e->key_heads == 0 || e->heads % e->key_heads != 0 || !pn_is_float(q->dtype) ||
        k->dtype != q->dtype || v->dtype != q->dtype ||
        !pn_has_shape(k, PN_SIZES(e->batch, e->key_heads, e->keys, e->size)) ||
        !pn_has_shape(v, PN_SIZES(e->batch, e->key_heads, e->keys, e->value_size))) {
        pn_refuse(b, "the query, key and value do not match");
        return false;
    }
    if (in->mask && in->mask->dtype != q->dtype)
        in->mask = pn_convert(b, in->mask, pn_math_dtype(q->dtype));
    if (in->mask)
        in->mask = pn_broadcast(b, in->mask, PN_SIZES(e->batch, e->heads, e->queries, e->keys));
    return b->status == PN_OK;
}

static pn_value result_like(const extents *e, int rank, const int64_t *sizes) {
    return (pn_value){.dtype = pn_math_dtype(e->dtype), .rank = rank, .sizes = sizes};
}

// `operands` has room for the seeds and the mask after the `count` others.
static void describe(pn_value *first_result, pn_primitive primitive, const pn_attention_inputs *in,
                     int count, pn_value **operands) {
    if (in->seeds) operands[count++] = in->seeds;
    if (in->mask) operands[count++] = in->mask;
    first_result->primitive = primitive;
    first_result->attributes = &in->attributes;
    first_result->attribute_words = PN_WORDS(pn_attention);
    first_result->operands = operands;
    first_result->operand_count = count;
}

pn_attention_inputs pn_attention_inputs_of(const pn_value *compound) {
    pn_value *const *x = compound->operands;
    pn_attention_inputs in = {x[0], x[1], x[2], NULL, *(const pn_attention *)compound->attributes};
    int count = 3;
    if (compound->primitive == PN_ATTENTION_BACKWARD) {
        in.out = x[count++];
        in.logsumexp = x[count++];
        in.grad_out = x[count++];
    }
    if (in.attributes.dropped) in.seeds = x[count++];
    if (compound->operand_count > count) in.mask = x[count];
    return in;
}

// A compound's results have the length before the heads, all but the logsumexp.
void pn_order_as_compound(pn_builder *b, const pn_value *compound, pn_value **results) {
    for (int i = 0; i < (compound->primitive == PN_ATTENTION ? 1 : 3); i++)
        results[i] = pn_transpose(b, results[i], 1, 2);
}

// [batch, heads, queries, n] as a factor of [batch, key heads, rows, n], and back. As in the CPU's
// kernel, factors are rounded to the inputs' dtype: chips multiply halves many times faster.
static pn_value *by_key_head(pn_builder *b, const extents *e, pn_value *x) {
    int64_t rows = e->heads / e->key_heads * e->queries;
    x = pn_convert(b, x, e->dtype);
    return pn_reshape(b, x, PN_SIZES(e->batch, e->key_heads, rows, x->sizes[3]));
}
static pn_value *by_head(pn_builder *b, const extents *e, pn_value *x) {
    return pn_reshape(b, x, PN_SIZES(e->batch, e->heads, e->queries, x->sizes[3]));
}

// x times the transposed keys or values.
static pn_value *against_keys(pn_builder *b, const extents *e, pn_value *x, pn_value *keys) {
    pn_value *rows = by_key_head(b, e, x);
    return by_head(b, e, pn_dot_at(b, e->precision, rows, pn_transpose(b, keys, 2, 3)));
}

// Weighted sums of the keys or values, one for each query.
static pn_value *over_keys(pn_builder *b, const extents *e, pn_value *weights, pn_value *keys) {
    pn_value *rows = by_key_head(b, e, weights);
    return by_head(b, e, pn_dot_at(b, e->precision, rows, keys));
}

// Weighted sums of the rows of x, one for each key.
static pn_value *over_queries(pn_builder *b, const extents *e, pn_value *weights, pn_value *x) {
    pn_value *columns = pn_transpose(b, by_key_head(b, e, weights), 2, 3);
    return pn_dot_at(b, e->precision, columns, by_key_head(b, e, x));
}

// A column, in 32 bits where they fit, which are compared twice as fast.
static pn_value *positions(pn_builder *b, int64_t count) {
    return pn_unsqueeze(b, pn_convert(b, pn_iota(b, count), count < INT32_MAX ? PN_I32 : PN_I64),
                        1);
}

static pn_value *query_positions(pn_builder *b, const extents *e) {
    pn_value *in_block = positions(b, e->queries);
    return e->first_query ? pn_add(b, in_block, e->first_query) : in_block;
}

// For causal attention: x where a query sees a key, and the constant elsewhere.
static pn_value *where_visible(pn_builder *b, const extents *e, pn_value *x, double constant) {
    pn_value *query = query_positions(b, e);
    pn_value *is_visible = pn_le(b, pn_transpose(b, positions(b, e->keys), 0, 1), query);
    return pn_select(b, is_visible, x, pn_literal(b, x, constant));
}

static pn_value *scores(pn_builder *b, const pn_attention_inputs *in, const extents *e) {
    pn_value *s = against_keys(b, e, in->query, in->key);
    s = pn_mul(b, s, pn_literal(b, s, in->attributes.scale));
    if (in->mask) s = pn_add(b, s, pn_widen(b, in->mask));
    return in->attributes.causal ? where_visible(b, e, s, -INFINITY) : s;
}

// Dropout must drop the same weights again for the gradients, in any block and with any padding. So
// it hashes a seed for the row with the key's position. The hash is Chris Wellons's lowbias32.
static pn_value *folded(pn_builder *b, pn_value *x, int shift) {
    return pn_xor(b, x, pn_masked(b, pn_shifted_right(b, x, shift), (1 << (32 - shift)) - 1));
}

static pn_value *stirred(pn_builder *b, pn_value *x) {
    return pn_times(b, folded(b, pn_times(b, x, 0x7feb352d), 15), (int32_t)0x846ca68bU);
}

static pn_value *hashed(pn_builder *b, pn_value *x) {
    return folded(b, stirred(b, folded(b, x, 16)), 16);
}

pn_value *pn_dropout_seeds(pn_builder *b, const pn_value *query, pn_value *first,
                           pn_value *second) {
    if (query->rank != 4) return pn_refuse(b, "the query has the wrong rank");
    pn_value *rows = pn_convert(b, pn_iota(b, pn_product(query->sizes, 3)), PN_I32);
    rows = pn_reshape(b, rows, 3, query->sizes);
    return hashed(b, pn_xor(b, hashed(b, pn_add(b, rows, first)), second));
}

// NULL without dropout. The hash's middle is enough here, where what goes in is random already and
// only the high bits of what comes out matter.
static pn_value *find_dropped(pn_builder *b, const pn_attention_inputs *in) {
    if (!in->seeds) return NULL;
    pn_value *keys = hashed(b, pn_convert(b, pn_iota(b, in->key->sizes[2]), PN_I32));
    pn_value *bits = stirred(b, pn_xor(b, pn_unsqueeze(b, in->seeds, 3), keys));
    return pn_is_below(b, bits, INT32_MIN + (double)in->attributes.dropped);
}

static pn_value *without(pn_builder *b, pn_value *x, pn_value *is_dropped) {
    return is_dropped ? pn_replace(b, x, is_dropped, 0) : x;
}

// The weights that are kept count for more.
static pn_value *made_up_for(pn_builder *b, const pn_attention_inputs *in, pn_value *x) {
    return in->seeds ? pn_times(b, x, 0x1p32 / (0x1p32 - (double)in->attributes.dropped)) : x;
}

static pn_value *is_finite(pn_builder *b, pn_value *x) {
    x = pn_widen(b, x);
    return pn_lt(b, pn_abs(b, x), pn_literal(b, x, INFINITY));
}

pn_value *pn_finite_part(pn_builder *b, pn_value *x) {
    return pn_select(b, is_finite(b, x), x, pn_literal(b, x, 0));
}

// The rows of x[batch, key heads, group, rows, n] have the positions `from`, and those of the
// result `to`. A row is seen from its own position on, or with `reaches_back` up to it. Gives what
// the result lacks, as [batch, key heads, 1, its rows, n].
static pn_value *not_finite_part(pn_builder *b, pn_value *x, pn_value *from, pn_value *to,
                                 bool reaches_back) {
    const unsigned rows = 1 << 2 | 1 << 3;
    const pn_fold farthest = reaches_back ? PN_FOLD_MAX : PN_FOLD_MIN;
    x = pn_widen(b, x);
    pn_value *finite = is_finite(b, x), *zero = pn_literal(b, x, 0);
    pn_value *total = pn_reduce(b, PN_FOLD_SUM, pn_select(b, finite, zero, x), rows);
    pn_value *nowhere = pn_constant(b, from->dtype, pn_fold_identity(farthest, from->dtype));
    from = pn_reduce(b, farthest, pn_select(b, finite, nowhere, from), rows);
    return pn_select(b, reaches_back ? pn_le(b, to, from) : pn_le(b, from, to), total, zero);
}

// [batch, heads or key heads, length, n] as [batch, key heads, group or 1, length, n].
static pn_value *in_groups(pn_builder *b, const extents *e, pn_value *x) {
    int64_t group = x->sizes[1] / e->key_heads;
    return pn_reshape(b, x, PN_SIZES(e->batch, e->key_heads, group, x->sizes[2], x->sizes[3]));
}

static pn_value *plus_part(pn_builder *b, const extents *e, pn_value *product, pn_value *part) {
    return pn_reshape(b, pn_add(b, in_groups(b, e, product), part), 4, product->sizes);
}

pn_value *pn_with_visible_rest(pn_builder *b, const pn_attention_inputs *inputs, pn_value *out) {
    const extents sizes = extents_of(inputs), *e = &sizes;
    pn_value *values = in_groups(b, e, inputs->value);
    pn_value *keys = positions(b, e->keys), *queries = query_positions(b, e);
    return plus_part(b, e, out, not_finite_part(b, values, keys, queries, false));
}

static pn_value *over_seeing_queries(pn_builder *b, const extents *e, pn_value *weights,
                                     pn_value *x) {
    pn_value *product = over_queries(b, e, weights, pn_finite_part(b, x));
    pn_value *keys = positions(b, e->keys), *queries = query_positions(b, e);
    return plus_part(b, e, product, not_finite_part(b, in_groups(b, e, x), queries, keys, true));
}

static void find_output(pn_builder *b, const pn_attention_inputs *in, pn_value **results) {
    const extents sizes = extents_of(in), *e = &sizes;
    pn_value *s = scores(b, in, e), *peak = pn_reduce(b, PN_FOLD_MAX, s, 1 << 3);
    pn_value *is_hidden = pn_eq(b, peak, pn_literal(b, s, -INFINITY));
    peak = pn_select(b, is_hidden, pn_literal(b, s, 0), peak);
    pn_value *weights = pn_exp(b, pn_sub(b, s, peak));
    pn_value *total = pn_reduce(b, PN_FOLD_SUM, weights, 1 << 3);
    total = pn_select(b, is_hidden, pn_literal(b, s, 1), total);
    bool is_causal = in->attributes.causal;
    weights = without(b, weights, find_dropped(b, in));
    pn_value *sums = over_keys(b, e, weights, is_causal ? pn_finite_part(b, in->value) : in->value);
    if (is_causal) sums = pn_with_visible_rest(b, in, sums);
    results[0] = made_up_for(b, in, pn_div(b, sums, total));
    results[1] =
        pn_reshape(b, pn_add(b, peak, pn_log(b, total)), PN_SIZES(e->batch, e->heads, e->queries));
}

void pn_attend(pn_builder *b, const pn_attention_inputs *inputs, pn_value **values) {
    pn_attention_inputs in = *inputs;
    extents e;
    values[0] = values[1] = pn_placeholder();
    if (!measure(b, &in, &e)) return;
    pn_value *operands[5] = {in.query, in.key, in.value};
    pn_value results[] = {result_like(&e, PN_SIZES(e.batch, e.queries, e.heads, e.value_size)),
                          result_like(&e, PN_SIZES(e.batch, e.heads, e.queries))};
    describe(results, PN_ATTENTION, &in, 3, operands);
    pn_record_compound(b, 2, results, values);
    values[0] = pn_transpose(b, values[0], 1, 2);
}

static void find_gradients(pn_builder *b, const pn_attention_inputs *in, pn_value **grads) {
    const extents sizes = extents_of(in), *e = &sizes;
    pn_value *out = in->out, *logsumexp = in->logsumexp, *grad_out = in->grad_out;
    pn_value *s = scores(b, in, e), *grad = pn_widen(b, grad_out);
    pn_value *weights = pn_exp(b, pn_sub(b, s, pn_unsqueeze(b, logsumexp, 3)));
    pn_value *mean = pn_reduce(b, PN_FOLD_SUM, pn_mul(b, grad, pn_widen(b, out)), 1 << 3);
    pn_value *is_dropped = find_dropped(b, in);
    pn_value *grad_weights = made_up_for(b, in, against_keys(b, e, grad_out, in->value));
    grad_weights = without(b, grad_weights, is_dropped);
    pn_value *grad_s = pn_mul(b, weights, pn_sub(b, grad_weights, mean));
    weights = without(b, weights, is_dropped);
    pn_value *scale = pn_literal(b, s, in->attributes.scale), *query = in->query, *key = in->key;
    if (in->attributes.causal) {
        weights = where_visible(b, e, weights, 0);
        grad_s = where_visible(b, e, grad_s, 0);
        // What is not finite in these has already reached the scores that it should.
        query = pn_finite_part(b, query);
        key = pn_finite_part(b, key);
    }
    grads[0] = pn_mul(b, over_keys(b, e, grad_s, key), scale);
    grads[1] = pn_mul(b, over_queries(b, e, grad_s, query), scale);
    grads[2] =
        (in->attributes.causal ? over_seeing_queries : over_queries)(b, e, weights, grad_out);
    grads[2] = made_up_for(b, in, grads[2]);
}

void pn_attend_by_products(pn_builder *b, const pn_attention_inputs *in, pn_value **results) {
    (in->grad_out ? find_gradients : find_output)(b, in, results);
}

void pn_expand_attention(pn_builder *b, const pn_value *compound, pn_value **results) {
    const pn_attention_inputs in = pn_attention_inputs_of(compound);
    pn_attend_by_products(b, &in, results);
    pn_order_as_compound(b, compound, results);
}

void pn_attend_backward(pn_builder *b, const pn_attention_inputs *inputs, pn_value **grads) {
    pn_attention_inputs in = *inputs;
    pn_value *out = in.out, *logsumexp = in.logsumexp, *grad_out = in.grad_out;
    extents e;
    grads[0] = grads[1] = grads[2] = pn_placeholder();
    if (!measure(b, &in, &e)) return;
    pn_dtype dtype = in.query->dtype;
    if (!pn_has_shape(out, PN_SIZES(e.batch, e.heads, e.queries, e.value_size)) ||
        !pn_same_shape(grad_out, out) || !pn_has_shape(logsumexp, 3, out->sizes) ||
        out->dtype != dtype || grad_out->dtype != dtype ||
        logsumexp->dtype != pn_math_dtype(dtype)) {
        pn_refuse(b, "the saved results do not match the query, key and value");
        return;
    }
    pn_value *operands[8] = {in.query, in.key, in.value, out, logsumexp, grad_out};
    pn_value results[] = {result_like(&e, PN_SIZES(e.batch, e.queries, e.heads, e.size)),
                          result_like(&e, PN_SIZES(e.batch, e.keys, e.key_heads, e.size)),
                          result_like(&e, PN_SIZES(e.batch, e.keys, e.key_heads, e.value_size))};
    describe(results, PN_ATTENTION_BACKWARD, &in, 6, operands);
    pn_record_compound(b, 3, results, grads);
    for (int i = 0; i < 3; i++)
        grads[i] = pn_transpose(b, grads[i], 1, 2);
}
