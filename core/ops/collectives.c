// The links take equal parts, so uneven ones are padded. Where they cannot reduce, they move every
// rank's part, and each rank folds those itself.
#include "ops/collectives.h"

#include "ir/build.h"
#include "ir/group.h"

_Static_assert(PN_REDUCE_BY_MIN - PN_FOLD_MIN == 0, "the first reductions are the folds");

static const int64_t dense[] = {1};

static bool reduces(const pn_collective_call *call) {
    return call->kind == PN_ALL_REDUCE || call->kind == PN_REDUCE_SCATTER;
}

// Halves travel as they are, since their width is the reason to use them.
static pn_dtype reduced_dtype(pn_dtype dtype) {
    return pn_is_float(dtype) || dtype == PN_I64 ? dtype : PN_I32;
}

static bool folds_alone(const pn_exchange *x) {
    return reduces(x->call) &&
           (x->call->reduction > PN_REDUCE_BY_MIN ||
            pn_has_bit(x->unreduced_dtypes, (int)reduced_dtype(x->call->dtype)));
}

static pn_collective_kind kind_on_links(const pn_exchange *x) {
    if (!folds_alone(x)) return x->call->kind;
    return x->call->kind == PN_ALL_REDUCE ? PN_ALL_GATHER : PN_ALL_TO_ALL;
}

static int input_part_count(const pn_exchange *x, pn_collective_kind kind) {
    return kind == PN_REDUCE_SCATTER || kind == PN_ALL_TO_ALL ? x->group->size : 1;
}

static int output_part_count(const pn_exchange *x, pn_collective_kind kind) {
    return kind == PN_ALL_GATHER || kind == PN_ALL_TO_ALL ? x->group->size : 1;
}

// The parts' sizes appear only in offsets, so one program serves every split of the same total.
static pn_value *pad_parts(pn_builder *b, pn_value *x, int count, const int64_t *sizes,
                           int64_t part) {
    if (x->count == count * part) return x;
    pn_value *halves[] = {x, pn_zeros(b, x->dtype, PN_SIZES(count == 1 ? part - x->count : part))};
    pn_value *longer = pn_concatenate(b, 2, halves, 0);
    if (count == 1) return longer;
    pn_value *padded = pn_zeros(b, x->dtype, PN_SIZES(count * part));
    for (int64_t i = 0, start = 0; i < count; start += sizes[i++])
        padded = pn_write(b, padded, i * part, dense, pn_slice(b, longer, 0, start, part));
    return padded;
}

// Each part is written whole, over the padding of the one before.
static pn_value *unpad_parts(pn_builder *b, pn_value *x, int count, const int64_t *sizes,
                             int64_t part, int64_t total) {
    if (count == 1 || total == count * part) return pn_slice(b, x, 0, 0, total);
    pn_value *packed = pn_zeros(b, x->dtype, PN_SIZES(total + part));
    for (int64_t i = 0, start = 0; i < count; start += sizes[i++])
        if (sizes[i] > 0)
            packed = pn_write(b, packed, start, dense, pn_slice(b, x, 0, i * part, part));
    return pn_slice(b, packed, 0, 0, total);
}

static pn_value *fold_parts(pn_builder *b, pn_value *x, int count, pn_reduction reduction) {
    static const pn_map_op bitwise[] = {PN_AND, PN_OR, PN_XOR};
    int64_t part = x->count / count;
    if (reduction <= PN_REDUCE_BY_MIN) {
        x = pn_widen(b, pn_convert(b, x, reduced_dtype(x->dtype)));
        return pn_flatten(
            b, pn_reduce(b, (pn_fold)reduction, pn_reshape(b, x, PN_SIZES(count, part)), 1));
    }
    x = pn_widen(b, x);
    pn_value *pair[] = {pn_slice(b, x, 0, 0, part), NULL};
    for (int i = 1; i < count; i++) {
        pair[1] = pn_slice(b, x, 0, i * part, part);
        pair[0] = pn_map(b, bitwise[reduction - PN_REDUCE_BY_AND], pair);
    }
    return pair[0];
}

pn_value *pn_exchange_parts(pn_builder *b, const pn_exchange *x, pn_value *input) {
    const pn_collective_call *call = x->call;
    pn_collective_kind kind = kind_on_links(x);
    int count = input_part_count(x, kind);
    int64_t sent, received;
    if (!pn_multiply(call->part, count, &sent) ||
        !pn_multiply(call->part, output_part_count(x, kind), &received))
        return pn_refuse(b, "a collective's sizes overflow");
    input = input ? pad_parts(b, pn_flatten(b, input), count, call->input_parts, call->part)
                  : pn_zeros(b, call->dtype, 1, &sent);
    if (x->group->size == 1) return input;
    bool folds = reduces(call) && !folds_alone(x);
    if (folds) input = pn_convert(b, input, reduced_dtype(call->dtype));
    input = pn_dense_as(b, input, 1, &sent);
    pn_collective attributes = {folds ? call->reduction : 0, call->source, call->destination,
                                call->tag, .group = x->group};
    return pn_record(b, &(pn_value){.primitive = PN_COLLECTIVE,
                                    .variant = (int)kind,
                                    .dtype = input->dtype,
                                    .rank = 1,
                                    .sizes = &received,
                                    .attributes = &attributes,
                                    .attribute_words = PN_WORDS(attributes),
                                    .operands = &input,
                                    .operand_count = 1});
}

pn_value *pn_exchange_output(pn_builder *b, const pn_exchange *x, pn_value *received) {
    const pn_collective_call *call = x->call;
    const pn_tensor *output = call->output;
    if (folds_alone(x)) received = fold_parts(b, received, x->group->size, call->reduction);
    received =
        unpad_parts(b, pn_convert(b, received, call->dtype), output_part_count(x, call->kind),
                    call->output_parts, call->part, pn_product(output->sizes, output->rank));
    return pn_reshape(b, received, output->rank, output->sizes);
}
