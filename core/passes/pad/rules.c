// Padding holds anything at all, and most primitives just carry it along. One that combines the
// entries of a padded axis first fills the padding with whatever changes nothing.
#include "passes/pad/rules.h"

#include "base/strides.h"
#include "ir/compounds/attention.h"
#include "passes/pad/axes.h"
#include "passes/pad/views.h"

typedef struct application {
    pn_builder *b;
    const pn_value *node;
    pn_padded *x, *result;
    pn_value **values;
    int count; // of the operands
} application;

typedef pn_value *rule(application *a);

static pn_value *record_description(application *a, pn_value description) {
    int64_t sizes[PN_MAX_RANK];
    pn_capacities(a->result, sizes);
    for (int i = 0; i < a->node->operand_count; i++)
        a->values[i] = a->x[i].value;
    description.sizes = sizes;
    description.operands = a->values;
    description.operand_count = a->count;
    return pn_record(a->b, &description);
}

static pn_value *record(application *a) { return record_description(a, *a->node); }

static void fill(application *a, int operand, unsigned axes, pn_number number) {
    a->x[operand].value = pn_filled(a->b, &a->x[operand], axes, number);
}

static void fill_with_zeros(application *a, int operand, unsigned axes) {
    fill(a, operand, axes, pn_integer(0));
}

static unsigned axes_from(int first) { return PN_ALL_AXES >> first << first; }

static pn_value *iota(application *a) { return pn_padded_iota(a->b, a->result); }

// The bits go by position, so they are drawn with all the padding at the end, and then moved.
static pn_value *random_bits(application *a) {
    pn_builder *b = a->b;
    pn_padded flat = pn_flat_shape(b, a->result, 0, a->result->rank), drawn = {.rank = 1};
    pn_factor row = flat.factors[flat.count - 1], rows = {1, 1, PN_TIGHT};
    if (row.fit != PN_EXACT) row = pn_exact_factor(1);
    for (int i = 0; i < flat.count - (row.size > 1); i++) {
        rows.size *= flat.factors[i].size;
        rows.capacity *= flat.factors[i].capacity;
    }
    pn_append_factor(b, &drawn, 0, rows, NULL);
    pn_append_factor(b, &drawn, 0, row, NULL);
    drawn.value = record(a);
    return pn_repadded(b, &drawn, a->result);
}

pn_value *pn_reinterpreted(pn_builder *b, const pn_padded *x, pn_dtype dtype,
                           const pn_padded *shape) {
    int64_t from = pn_dtype_size(x->value->dtype), to = pn_dtype_size(dtype);
    pn_padded wider = pn_flat_shape(b, from > to ? x : shape, 0, PN_MAX_RANK), parts = wider;
    pn_append_factor(b, &parts, 0, pn_exact_factor(from > to ? from / to : to / from), NULL);
    pn_padded *cast = from > to ? &parts : &wider;
    cast->value = pn_bitcast(b, from > to ? x->value : pn_repadded(b, x, &parts), dtype);
    return pn_repadded(b, cast, shape);
}

static pn_value *bitcast(application *a) {
    return pn_reinterpreted(a->b, a->x, a->node->dtype, a->result);
}

static pn_value *read_view(application *a) {
    return pn_read_padded(a->b, a->x, a->node->argument, a->node->attributes, a->result);
}

static pn_value *write_view(application *a) {
    return pn_write_padded(a->b, a->x, a->node->argument, a->node->attributes, &a->x[1]);
}

static int only_factor_of(const pn_padded *x, int axis) {
    int found = -1;
    for (int i = 0; i < x->count; i++) {
        if (x->axes[i] == axis && found >= 0) return -1;
        if (x->axes[i] == axis) found = i;
    }
    return found;
}

// Each piece is written after the true end of the one before. Where it can, the first piece only
// gets more room, so that a cache which has that room already is updated in place.
static pn_value *concatenate(application *a) {
    pn_builder *b = a->b;
    int axis = pn_axis_of(a->node), next = 0;
    bool is_padded = pn_has_padding(a->result, 1U << axis);
    for (int i = 0; i < a->count; i++)
        is_padded |= pn_has_padding(&a->x[i], 1U << axis);
    if (!is_padded) return record(a);

    pn_padded whole = *a->result;
    int64_t strides[PN_MAX_RANK], sizes[PN_MAX_RANK], start = 0;
    int factor = only_factor_of(&whole, axis);
    if (factor >= 0 && whole.factors[factor].fit != PN_EXACT && pn_has_padding(a->x, 1U << axis)) {
        pn_padded first = whole;
        first.factors[factor].size = start = a->node->operands[next++]->sizes[axis];
        whole.value = pn_repadded(b, a->x, &first);
    } else {
        pn_capacities(&whole, sizes);
        whole.value = pn_zeros(b, a->node->dtype, whole.rank, sizes);
    }
    pn_row_major_strides(whole.rank, a->node->sizes, strides);
    for (; next < a->count; start += a->node->operands[next++]->sizes[axis])
        whole.value = pn_write_padded(b, &whole, start * strides[axis], strides, &a->x[next]);
    return whole.value;
}

static pn_value *fold_over(application *a, unsigned axes) {
    fill(a, 0, axes, pn_fold_identity((pn_fold)a->node->variant, a->node->dtype));
    return record(a);
}

static pn_value *reduce(application *a) {
    const pn_axes *axes = a->node->attributes;
    return fold_over(a, ((1U << axes->count) - 1) << axes->first);
}

static pn_value *scan(application *a) { return fold_over(a, 1U << pn_axis_of(a->node)); }

// Equal keys keep their order, so the padding comes last even where a true key is as extreme.
static pn_value *sort(application *a) {
    int axis = a->node->rank - 1;
    pn_value *keys = a->x->value;
    bool ascends = a->node->variant == PN_ASCENDING;
    fill(a, 0, 1U << axis,
         ascends && pn_is_float(keys->dtype)
             ? pn_real(NAN)
             : pn_fold_identity(ascends ? PN_FOLD_MIN : PN_FOLD_MAX, keys->dtype));
    int factor = only_factor_of(a->result, axis);
    if (factor >= 0 && a->b->status == PN_OK) {
        int64_t *capacity = &a->result->factors[factor].capacity;
        *capacity = pn_least(*capacity, keys->sizes[axis]);
    }
    return record(a);
}

// An index out of range is clamped, and must not reach the padding either.
static pn_value *padded_indices(application *a) {
    pn_builder *b = a->b;
    int axis = pn_axis_of(a->node);
    pn_value *indices = a->x[1].value;
    if (!pn_has_padding(a->x, 1U << axis)) return indices;
    pn_padded along = pn_flat_shape(b, a->x, axis, 1);
    pn_value *last = pn_scalar(b, PN_I64, pn_integer(a->node->operands[0]->sizes[axis] - 1));
    indices = pn_min(b, pn_max(b, indices, pn_position(b, 0)), last);
    indices = pn_convert(b, indices, pn_position_dtype(&along));
    return pn_convert(b, pn_to_padded_position(b, &along, indices), PN_I64);
}

static pn_value *gather(application *a) {
    a->x[1].value = padded_indices(a);
    return record(a);
}

static pn_value *scatter(application *a) {
    pn_value *indices = padded_indices(a), *is_own = pn_is_own(a->b, &a->x[1], PN_ALL_AXES);
    return pn_scatter_own(a->b, (pn_scatter)a->node->variant, a->x->value, pn_axis_of(a->node),
                          indices, a->x[2].value, is_own);
}

static pn_value *window(application *a) {
    pn_builder *b = a->b;
    fill(a, 0, axes_from(1), pn_real(a->node->variant == PN_POOL_SUM ? 0 : -INFINITY));
    pn_value *pooled = record(a);
    if (a->node->variant != PN_POOL_ARGMAX) return pooled;
    pn_padded spatial = pn_flat_shape(b, a->x, 1, a->node->rank);
    return pn_to_true_position(b, &spatial, pooled);
}

static pn_value *dot(application *a) {
    for (int i = 0; i < 2; i++)
        fill_with_zeros(a, i, 1U << (a->node->rank - 1 - i));
    return record(a);
}

static pn_value *convolution(application *a) {
    for (int i = 0; i < 2; i++)
        fill_with_zeros(a, i, axes_from(a->node->variant == PN_CONVOLVE_WEIGHT ? 0 : 2));
    return record(a);
}

// A size in the message would be part of the program, so it becomes an operand.
static pn_value *check(application *a) {
    fill(a, 1, PN_ALL_AXES, pn_integer(true));
    pn_value description = *a->node;
    pn_check message = *(const pn_check *)description.attributes;
    if (message.has_size) a->values[a->count++] = pn_scalar(a->b, PN_I64, pn_integer(message.size));
    message.size = 0;
    description.attributes = &message;
    return record_description(a, description);
}

// Hides the padded keys, and the padded queries too for the gradients' sake. It repeats along the
// axes that the given mask does, if there is one.
static pn_value *attention_mask(application *a, pn_value *given, unsigned axes) {
    pn_builder *b = a->b;
    const pn_value *query = a->x[0].value, *key = a->x[1].value;
    pn_padded scores = {.rank = 2};
    for (int side = 0; side < 2; side++)
        for (int i = 0; i < a->x[side].count; i++)
            if (a->x[side].axes[i] == 2)
                pn_append_factor(b, &scores, side, a->x[side].factors[i], a->x[side].scalars[i]);
    scores.value = given ? given : pn_literal(b, query, 0);
    int64_t strides[PN_MAX_RANK];
    pn_strides_of(scores.value, strides);
    for (int axis = 0; axis < scores.value->rank; axis++)
        if (strides[axis] == 0) scores.value = pn_slice(b, scores.value, axis, 0, 1);
    return pn_broadcast(b, pn_filled(b, &scores, axes, pn_real(-INFINITY)),
                        PN_SIZES(query->sizes[0], query->sizes[1], query->sizes[2], key->sizes[2]));
}

static pn_value *attention(application *a) {
    enum { LENGTH = 1 << 2, QUERIES = 1 << 0, KEYS = 1 << 1 };
    pn_value *const *given = a->node->operands;
    bool is_forward = a->node->primitive == PN_ATTENTION;
    int arrays = is_forward ? 3 : 6, mask = arrays + pn_has_dropout(a->node);
    bool are_unseen = ((const pn_attention *)a->node->attributes)->causal &&
                      given[0]->sizes[2] <= given[1]->sizes[2];
    if (a->b->status != PN_OK) return pn_placeholder();
    if (a->count > mask)
        a->x[mask].value = attention_mask(a, a->x[mask].value, is_forward ? KEYS : KEYS | QUERIES);
    else if (pn_has_padding(&a->x[1], LENGTH) && !are_unseen)
        a->values[a->count++] = attention_mask(a, NULL, KEYS);
    for (int i = is_forward ? 1 : 0; i < arrays; i++)
        fill_with_zeros(a, i, LENGTH);
    return record(a);
}

static bool has_any_padding(const application *a) {
    for (int i = 0; i < a->count; i++)
        if (pn_has_padding(&a->x[i], PN_ALL_AXES)) return true;
    return pn_has_padding(a->result, PN_ALL_AXES);
}

void pn_apply_rule(pn_builder *b, const pn_value *node, pn_padded *operands, pn_value **values,
                   pn_padded *result) {
    static rule *const rules[PN_PRIMITIVE_COUNT] = {
        [PN_IOTA] = iota,
        [PN_RANDOM_BITS] = random_bits,
        [PN_BITCAST] = bitcast,
        [PN_READ] = read_view,
        [PN_WRITE] = write_view,
        [PN_CONCATENATE] = concatenate,
        [PN_REDUCE] = reduce,
        [PN_SCAN] = scan,
        [PN_SORT] = sort,
        [PN_GATHER] = gather,
        [PN_SCATTER] = scatter,
        [PN_WINDOW] = window,
        [PN_DOT] = dot,
        [PN_CONVOLUTION] = convolution,
        [PN_CHECK] = check,
        [PN_ATTENTION] = attention,
        [PN_ATTENTION_BACKWARD] = attention,
    };
    application a = {b, node, operands, result, values, node->operand_count};
    bool is_plain =
        !rules[node->primitive] || (!has_any_padding(&a) && node->primitive != PN_CHECK);
    result->value = is_plain ? record(&a) : rules[node->primitive](&a);
}
