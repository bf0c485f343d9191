// The scores grow with the square of the length, so a loop takes the queries a block at a time.
// Each block meets all the keys, and so needs nothing from the others. The blocks' gradients of the
// keys and the values are summed.
#include "passes/attention.h"

#include "ir/formulas.h"
#include "passes/rewrite.h"

enum {
    BLOCK_SCORES = 4 << 20,
    FEWEST_ROWS = 64, // fewer make thin products, and these scores take no more room than the keys
    QUERY_AXIS = 2,
    INPUT_COUNT = 8,
};

typedef struct input_list {
    pn_value **each[INPUT_COUNT];
} input_list;

static input_list list_of(pn_attention_inputs *in) {
    return (input_list){{&in->key, &in->value, &in->query, &in->mask, &in->out, &in->logsumexp,
                         &in->grad_out, &in->seeds}};
}

pn_attention_inputs pn_opaque_attention_inputs(pn_builder *b, const pn_value *node) {
    pn_attention_inputs in = pn_attention_inputs_of(node);
    int64_t strides[PN_MAX_RANK];
    if (in.mask) pn_strides_of(in.mask, strides);
    input_list list = list_of(&in);
    for (int i = 0; i < INPUT_COUNT; i++)
        if (*list.each[i]) *list.each[i] = pn_opaque(b, *list.each[i]);
    for (int axis = 0; in.mask && axis < 4; axis++)
        if (strides[axis] == 0) in.mask = pn_slice(b, in.mask, axis, 0, 1);
    return in;
}

static bool has_query_rows(const input_list *list, int i) {
    return i >= 2 && *list->each[i] && (*list->each[i])->sizes[QUERY_AXIS] > 1;
}

static pn_attention_inputs some_queries(pn_builder *b, pn_attention_inputs in, int64_t first,
                                        int64_t count) {
    input_list list = list_of(&in);
    for (int i = 0; i < INPUT_COUNT; i++)
        if (has_query_rows(&list, i))
            *list.each[i] = pn_slice(b, *list.each[i], QUERY_AXIS, first, count);
    in.first_query = pn_constant(b, PN_I32, pn_integer(first));
    return in;
}

// [batch, heads, queries, ...] as [batch, heads, blocks, rows, ...], and back.
static pn_value *split_queries(pn_builder *b, pn_value *x, int64_t rows) {
    const int64_t *n = x->sizes;
    return pn_reshape(b, x, x->rank + 1,
                      (int64_t[]){n[0], n[1], n[2] / rows, rows, n[x->rank - 1]});
}
static pn_value *join_queries(pn_builder *b, pn_value *x) {
    const int64_t *n = x->sizes;
    return pn_reshape(b, x, x->rank - 1, (int64_t[]){n[0], n[1], n[2] * n[3], n[x->rank - 1]});
}

static int result_count(const pn_attention_inputs *in) { return in->grad_out ? 3 : 2; }
static bool is_summed(const pn_attention_inputs *in, int result) {
    return in->grad_out && result > 0;
}

// The loop carries the results, and then the number of the block.
typedef struct block_loop {
    pn_attention_inputs in; // with their queries split
    int64_t rows;
    int carried, count;
    pn_value *operands[1 + PN_MAX_RESULTS + 1 + INPUT_COUNT];
    int64_t next_outputs[PN_MAX_RESULTS + 1];
} block_loop;

static void record_turn(pn_builder *b, const block_loop *loop, pn_value *const *parameters) {
    pn_attention_inputs in = loop->in;
    pn_value *number = parameters[loop->carried - 1], *results[PN_MAX_RESULTS];
    pn_value *block = pn_convert(b, number, PN_I64);
    input_list list = list_of(&in);
    for (int i = 0, next = loop->carried; i < INPUT_COUNT; i++) {
        if (!*list.each[i]) continue;
        pn_value *x = parameters[next++];
        *list.each[i] = has_query_rows(&list, i) ? pn_gather(b, x, QUERY_AXIS, block) : x;
    }
    in.first_query = pn_times(b, number, (double)loop->rows);
    if (b->status != PN_OK) return;
    pn_attend_by_products(b, &in, results);
    for (int i = 0; i < result_count(&in); i++)
        pn_value_hold(is_summed(&in, i) ? pn_add(b, parameters[i], results[i])
                                        : pn_scatter_into(b, PN_SCATTER_REPLACE, parameters[i],
                                                          QUERY_AXIS, block, results[i]));
    pn_value_hold(pn_plus(b, number, 1));
}

static pn_status make_region(const block_loop *loop, pn_graph **region) {
    pn_builder b = pn_builder_for_pass();
    pn_value *parameters[PN_LENGTH(loop->operands)];
    for (int i = 0; i < loop->count; i++)
        parameters[i] = pn_parameter_like(&b, loop->operands[1 + i]);
    if (b.status == PN_OK) record_turn(&b, loop, parameters);
    pn_status status = pn_builder_make_graph(&b, loop->count, parameters, region);
    pn_builder_close(&b);
    return status;
}

static void list_operands(pn_builder *b, block_loop *loop) {
    const pn_attention_inputs *in = &loop->in;
    const int64_t *q = in->query->sizes;
    const int64_t out_sizes[] = {q[0], q[1], q[2], in->grad_out ? q[3] : in->value->sizes[3]};
    pn_dtype dtype = pn_math_dtype(in->query->dtype);
    pn_value **next = loop->operands;
    *next++ = pn_constant(b, PN_I32, pn_integer(q[QUERY_AXIS] / loop->rows));
    for (int i = 0; i < result_count(in); i++)
        *next++ = is_summed(in, i)
                      ? pn_zeros(b, dtype, 4, (i == 1 ? in->key : in->value)->sizes)
                      : split_queries(b, pn_zeros(b, dtype, 4 - i, out_sizes), loop->rows);
    *next++ = pn_constant(b, PN_I32, pn_integer(0));
    loop->carried = result_count(in) + 1;
    input_list list = list_of(&loop->in);
    for (int i = 0; i < INPUT_COUNT && b->status == PN_OK; i++) {
        if (has_query_rows(&list, i)) *list.each[i] = split_queries(b, *list.each[i], loop->rows);
        if (*list.each[i]) *next++ = *list.each[i];
    }
    loop->count = (int)(next - loop->operands) - 1;
}

// The queries must be two or more whole blocks.
static void attend_in_loop(pn_builder *b, const pn_attention_inputs *in, int64_t rows,
                           pn_value **results) {
    block_loop loop = {*in, rows, .next_outputs = {0, 1, 2, 3}};
    pn_value descriptions[PN_MAX_RESULTS + 1] = {0};
    pn_graph *region = NULL;
    if (b->status == PN_OK) list_operands(b, &loop);
    if (b->status == PN_OK) b->status = make_region(&loop, &region);
    if (b->status != PN_OK) return;
    for (int i = 0; i < result_count(in); i++) {
        const pn_value *x = loop.operands[1 + i];
        descriptions[i] = (pn_value){.dtype = x->dtype, .rank = x->rank, .sizes = x->sizes};
    }
    descriptions->primitive = PN_LOOP;
    descriptions->attributes = loop.next_outputs;
    descriptions->attribute_words = loop.carried;
    descriptions->operands = loop.operands;
    descriptions->operand_count = 1 + loop.count;
    descriptions->region = region;
    pn_record_results(b, result_count(in), descriptions, results);
    pn_graph_release(region);
    for (int i = 0; i < result_count(in) && b->status == PN_OK; i++)
        if (!is_summed(in, i)) results[i] = join_queries(b, results[i]);
}

static void attend(pn_builder *b, const pn_attention_inputs *in, pn_value **results) {
    const int64_t *q = in->query->sizes, queries = q[QUERY_AXIS], keys = in->key->sizes[2];
    int64_t rows = FEWEST_ROWS;
    while ((double)rows * (double)(q[0] * q[1]) * (double)keys * 2 <= BLOCK_SCORES)
        rows *= 2;
    if (queries < 2 * rows || pn_greatest(queries, keys) >= INT32_MAX) {
        pn_attend_by_products(b, in, results);
        return;
    }
    int64_t rest = queries % rows;
    pn_attention_inputs blocks = some_queries(b, *in, 0, queries - rest);
    attend_in_loop(b, &blocks, rows, results);
    if (rest == 0) return;
    pn_attention_inputs last = some_queries(b, *in, queries - rest, rest);
    pn_value *parts[PN_MAX_RESULTS];
    if (b->status == PN_OK) pn_attend_by_products(b, &last, parts);
    for (int i = 0; i < result_count(in) && b->status == PN_OK; i++)
        results[i] = is_summed(in, i)
                         ? pn_add(b, results[i], parts[i])
                         : pn_concatenate(b, 2, (pn_value *[]){results[i], parts[i]}, QUERY_AXIS);
}

void pn_attend_in_blocks(pn_builder *b, const pn_value *node, pn_value **results) {
    pn_attention_inputs in = pn_opaque_attention_inputs(b, node);
    if (b->status == PN_OK) attend(b, &in, results);
    if (b->status == PN_OK) pn_order_as_compound(b, node, results);
}
