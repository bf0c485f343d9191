// Typing rules for the primitives. Empty operands are resolved here, so kernels never see them.
#include "ir/build.h"

#include <stdlib.h>
#include <string.h>

#include "base/strides.h"

static bool is_among(pn_dtype dtype, unsigned dtypes) { return dtypes >> dtype & 1; }
static bool has_axis(const pn_value *x, int axis) { return axis >= 0 && axis < x->rank; }

static void copy_sizes(const pn_value *x, int64_t *sizes) {
    memcpy(sizes, x->sizes, (size_t)x->rank * sizeof *sizes);
}

pn_value *pn_constant(pn_builder *b, pn_dtype dtype, pn_number number) {
    int64_t word = pn_number_encode(number, dtype);
    return pn_record(b, &(pn_value){.primitive = PN_CONSTANT,
                                    .dtype = dtype,
                                    .attributes = &word,
                                    .attribute_words = 1});
}

pn_value *pn_scalar(pn_builder *b, pn_dtype dtype, pn_number number) {
    int64_t word = pn_number_encode(number, dtype);
    return pn_record(b, &(pn_value){.primitive = PN_SCALAR, .dtype = dtype, .argument = word});
}

pn_value *pn_literal(pn_builder *b, const pn_value *x, double number) {
    return pn_constant(b, x->dtype, pn_real(number));
}

pn_value *pn_zeros(pn_builder *b, pn_dtype dtype, int rank, const int64_t *sizes) {
    return pn_broadcast(b, pn_constant(b, dtype, pn_integer(0)), rank, sizes);
}

pn_value *pn_iota(pn_builder *b, int64_t count) {
    return pn_record(
        b, &(pn_value){.primitive = PN_IOTA, .dtype = PN_I64, .rank = 1, .sizes = &count});
}

pn_value *pn_random_bits(pn_builder *b, uint64_t seed, uint64_t counter, int rank,
                         const int64_t *sizes) {
    pn_value *state[2];
    state[0] = pn_scalar(b, PN_I64, pn_integer((int64_t)seed));
    state[1] = pn_scalar(b, PN_I64, pn_integer((int64_t)counter));
    return pn_record(b, &(pn_value){.primitive = PN_RANDOM_BITS,
                                    .dtype = PN_I32,
                                    .rank = rank,
                                    .sizes = sizes,
                                    .operands = state,
                                    .operand_count = 2});
}

pn_value *pn_map(pn_builder *b, pn_map_op op, pn_value *const *operands) {
    static const struct {
        const char *name;
        int count;
        unsigned dtypes;
    } rules[] = {
#define PN_RULE(NAME, name, count, dtypes) {#name, count, dtypes},
        PN_MAP_OPS(PN_RULE)
#undef PN_RULE
    };
    int count = rules[op].count, rank = 0;
    int64_t sizes[PN_MAX_RANK];
    pn_dtype dtype = operands[count - 1]->dtype;
    for (int i = 0; i < count; i++) {
        const pn_value *x = operands[i];
        if (x->dtype != (op == PN_SELECT && i == 0 ? PN_BOOL : dtype) ||
            !is_among(dtype, rules[op].dtypes))
            return pn_refuse(b, "%s does not take %s here", rules[op].name,
                             pn_dtype_name(x->dtype));
        if (!pn_broadcast_shapes(&rank, sizes, x->rank, x->sizes))
            return pn_refuse(b, "the shapes do not broadcast");
    }
    pn_value *shaped[3];
    for (int i = 0; i < count; i++)
        shaped[i] = operands[i]->rank ? pn_broadcast(b, operands[i], rank, sizes) : operands[i];
    return pn_record(b, &(pn_value){.primitive = PN_MAP,
                                    .variant = (int)op,
                                    .dtype = pn_is_comparison(op) ? PN_BOOL : dtype,
                                    .rank = rank,
                                    .sizes = sizes,
                                    .operands = shaped,
                                    .operand_count = count});
}

// A primitive with one operand and its shape.
static pn_value shaped_like_operand(pn_primitive primitive, pn_value **x) {
    return (pn_value){.primitive = primitive,
                      .dtype = (*x)->dtype,
                      .rank = (*x)->rank,
                      .sizes = (*x)->sizes,
                      .operands = x,
                      .operand_count = 1};
}

pn_value *pn_convert(pn_builder *b, pn_value *x, pn_dtype dtype) {
    if (x->dtype == dtype) return x;
    if (x->primitive == PN_SCALAR && x->dtype != PN_U64 && dtype != PN_U64)
        return pn_scalar(b, dtype, pn_number_decode(&x->argument, x->dtype));
    pn_value description = shaped_like_operand(PN_CONVERT, &x);
    description.dtype = dtype;
    return pn_record(b, &description);
}

pn_value *pn_widen(pn_builder *b, pn_value *x) { return pn_convert(b, x, pn_math_dtype(x->dtype)); }

pn_value *pn_bitcast(pn_builder *b, pn_value *x, pn_dtype dtype) {
    if (x->dtype == dtype) return pn_flatten(b, x);
    int64_t bytes = x->count * pn_dtype_size(x->dtype), count = bytes / pn_dtype_size(dtype);
    if (bytes % pn_dtype_size(dtype) != 0) return pn_refuse(b, "a bitcast leaves bytes over");
    return pn_record(b, &(pn_value){.primitive = PN_BITCAST,
                                    .dtype = dtype,
                                    .rank = 1,
                                    .sizes = &count,
                                    .operands = &x,
                                    .operand_count = 1});
}

pn_value *pn_concatenate(pn_builder *b, int count, pn_value *const *pieces, int axis) {
    if (count == 0 || !has_axis(pieces[0], axis)) return pn_refuse(b, "no such axis to join along");
    int64_t sizes[PN_MAX_RANK], total = 0, attribute = axis;
    copy_sizes(pieces[0], sizes);
    int filled = 0;
    for (int i = 0; i < count; i++) {
        sizes[axis] = has_axis(pieces[i], axis) ? pieces[i]->sizes[axis] : 0;
        if (pieces[i]->dtype != pieces[0]->dtype ||
            !pn_has_shape(pieces[i], pieces[0]->rank, sizes) ||
            __builtin_add_overflow(total, sizes[axis], &total))
            return pn_refuse(b, "the pieces to join do not match");
        filled += sizes[axis] > 0;
    }
    sizes[axis] = total;
    if (filled <= 1) {
        int only = 0;
        while (only < count - 1 && pieces[only]->sizes[axis] == 0)
            only++;
        return pieces[only];
    }
    pn_value **kept = malloc((size_t)filled * sizeof(pn_value *));
    if (!kept) return pn_builder_fail(b, PN_OUT_OF_MEMORY, "out of host memory");
    for (int i = 0, next = 0; i < count; i++)
        if (pieces[i]->sizes[axis] > 0) kept[next++] = pieces[i];
    pn_value *joined = pn_record(b, &(pn_value){.primitive = PN_CONCATENATE,
                                                .dtype = pieces[0]->dtype,
                                                .rank = pieces[0]->rank,
                                                .sizes = sizes,
                                                .attributes = &attribute,
                                                .attribute_words = 1,
                                                .operands = kept,
                                                .operand_count = filled});
    free((void *)kept);
    return joined;
}

static bool can_fold(pn_fold fold, pn_dtype dtype) {
    return is_among(dtype, fold == PN_FOLD_MAX || fold == PN_FOLD_MIN ? PN_ON_MATH : PN_ON_NUMBERS);
}

// Memory order, but with the folded axes gathered where the innermost of them lies.
static pn_axes order_for_folding(const pn_value *x, unsigned axes, int *order) {
    int in_memory[PN_MAX_RANK], placed = 0, end = 0;
    pn_order_of(x, in_memory);
    for (int i = 0; i < x->rank; i++)
        if (axes >> in_memory[i] & 1) end = i + 1;
    for (int i = 0; i < end; i++)
        if (!(axes >> in_memory[i] & 1)) order[placed++] = in_memory[i];
    pn_axes run = {placed, end - placed};
    for (int i = 0; i < x->rank; i++)
        if (i >= end || axes >> in_memory[i] & 1) order[placed++] = in_memory[i];
    return run;
}

pn_value *pn_reduce(pn_builder *b, pn_fold fold, pn_value *x, unsigned axes) {
    if (b->status != PN_OK) return pn_placeholder();
    if (axes >> x->rank != 0 || !can_fold(fold, x->dtype))
        return pn_refuse(b, "cannot reduce %s over these axes", pn_dtype_name(x->dtype));
    int64_t sizes[PN_MAX_RANK], kept[PN_MAX_RANK];
    for (int axis = 0; axis < x->rank; axis++) {
        sizes[axis] = axes >> axis & 1 ? 1 : x->sizes[axis];
        if (x->sizes[axis] == 1) axes &= ~(1U << axis);
    }
    if (axes == 0) return x;
    if (x->count == 0)
        return pn_broadcast(b, pn_constant(b, x->dtype, pn_fold_identity(fold, x->dtype)), x->rank,
                            sizes);
    int order[PN_MAX_RANK] = {0}, rank = 0;
    pn_axes run = order_for_folding(x, axes, order);
    pn_value *ordered = pn_permute(b, x, order);
    for (int i = 0; i < x->rank; i++) {
        sizes[i] = axes >> order[i] & 1 ? 1 : x->sizes[order[i]];
        if (!(axes >> order[i] & 1)) kept[rank++] = sizes[i];
    }
    pn_value *folded = pn_record(b, &(pn_value){.primitive = PN_REDUCE,
                                                .variant = (int)fold,
                                                .dtype = x->dtype,
                                                .rank = rank,
                                                .sizes = kept,
                                                .attributes = &run,
                                                .attribute_words = PN_WORDS(pn_axes),
                                                .operands = &ordered,
                                                .operand_count = 1});
    return pn_unpermute(b, pn_reshape(b, folded, x->rank, sizes), order);
}

pn_value *pn_scan(pn_builder *b, pn_fold fold, pn_value *x, int axis) {
    if (!has_axis(x, axis) || !can_fold(fold, x->dtype))
        return pn_refuse(b, "cannot scan %s along this axis", pn_dtype_name(x->dtype));
    pn_value description = shaped_like_operand(PN_SCAN, &x);
    description.variant = (int)fold;
    description.attributes = &(int64_t){axis};
    description.attribute_words = 1;
    return pn_record(b, &description);
}

// Numbers that PN_SORT takes, in the same order as x.
static pn_value *sort_keys(pn_builder *b, pn_value *x) {
    if (x->dtype != PN_U64) return x->dtype == PN_BOOL ? pn_convert(b, x, PN_I32) : pn_widen(b, x);
    pn_value *bits = pn_convert(b, x, PN_I64);
    return pn_xor(b, bits, pn_constant(b, PN_I64, pn_integer(INT64_MIN)));
}

pn_value *pn_argsort(pn_builder *b, pn_value *x, int axis, pn_direction direction, int64_t count) {
    if (b->settings.cannot_sort) return pn_refuse(b, "the target cannot sort");
    pn_value *keys = pn_transpose(b, sort_keys(b, x), axis, x->rank - 1);
    if (b->status != PN_OK || !is_among(keys->dtype, PN_ON_NUMBERS) || count > x->sizes[axis])
        return pn_refuse(b, "cannot sort %s along this axis", pn_dtype_name(x->dtype));
    int64_t sizes[PN_MAX_RANK];
    copy_sizes(keys, sizes);
    sizes[x->rank - 1] = count;
    pn_value description = shaped_like_operand(PN_SORT, &keys);
    description.variant = (int)direction;
    description.dtype = PN_I64;
    description.sizes = sizes;
    return pn_transpose(b, pn_record(b, &description), axis, x->rank - 1);
}

// x's shape with `axis` replaced by the indices' own, and with it replaced by their number.
static bool gathered_shapes(const pn_value *x, int axis, const pn_value *indices, int *rank,
                            int64_t *sizes, int64_t *flat_sizes) {
    *rank = x->rank - 1 + indices->rank;
    if (!has_axis(x, axis) || indices->dtype != PN_I64 || *rank > PN_MAX_RANK ||
        (x->sizes[axis] == 0 && indices->count > 0))
        return false;
    for (int i = 0; i < *rank; i++)
        sizes[i] = i < axis                   ? x->sizes[i]
                   : i < axis + indices->rank ? indices->sizes[i - axis]
                                              : x->sizes[i + 1 - indices->rank];
    copy_sizes(x, flat_sizes);
    flat_sizes[axis] = indices->count;
    return true;
}

// Where the axis lies in the memory of a dense array whose axes are permuted, or -1 for any other.
static int place_in_permuted(const pn_value *x, int axis, int *order) {
    if (x->primitive != PN_READ || x->count == 0 ||
        pn_is_row_major(x->rank, x->sizes, x->attributes) ||
        !pn_is_dense(x->rank, x->sizes, x->attributes))
        return -1;
    pn_memory_order(x->rank, x->sizes, x->attributes, order);
    return pn_place_in_order(order, axis);
}

pn_value *pn_gather(pn_builder *b, pn_value *x, int axis, pn_value *indices) {
    int rank;
    int64_t sizes[PN_MAX_RANK], flat_sizes[PN_MAX_RANK];
    if (!gathered_shapes(x, axis, indices, &rank, sizes, flat_sizes))
        return pn_refuse(b, "cannot gather along this axis with these indices");
    // Gathering where the elements lie saves a transposition, unless the result's would be larger.
    int order[PN_MAX_RANK], place = place_in_permuted(x, axis, order);
    if (place >= 0 && b->status == PN_OK &&
        (place < x->rank - 1 || indices->count <= x->sizes[axis])) {
        x = pn_gather(b, pn_permute(b, x, order), place, pn_flatten(b, indices));
        return pn_reshape(b, pn_unpermute(b, x, order), rank, sizes);
    }
    pn_value *slices =
        pn_record(b, &(pn_value){.primitive = PN_GATHER,
                                 .dtype = x->dtype,
                                 .rank = x->rank,
                                 .sizes = flat_sizes,
                                 .attributes = &(int64_t){axis},
                                 .attribute_words = 1,
                                 .operands = (pn_value *[]){x, pn_flatten(b, indices)},
                                 .operand_count = 2});
    return pn_reshape(b, slices, rank, sizes);
}

pn_value *pn_scatter_into(pn_builder *b, pn_scatter combine, pn_value *base, int axis,
                          pn_value *indices, pn_value *updates) {
    int rank;
    int64_t sizes[PN_MAX_RANK], flat_sizes[PN_MAX_RANK];
    if (!gathered_shapes(base, axis, indices, &rank, sizes, flat_sizes) ||
        updates->dtype != base->dtype ||
        (combine != PN_SCATTER_REPLACE && !can_fold((pn_fold)combine, base->dtype)))
        return pn_refuse(b, "cannot scatter these updates along this axis");
    pn_value *operands[3] = {base, pn_flatten(b, indices)};
    operands[2] = pn_reshape(b, pn_broadcast(b, updates, rank, sizes), base->rank, flat_sizes);
    if (operands[2]->count == 0) return base;
    int order[PN_MAX_RANK], place = place_in_permuted(base, axis, order);
    if (place >= 0 && b->status == PN_OK) {
        base = pn_scatter_into(b, combine, pn_permute(b, base, order), place, operands[1],
                               pn_permute(b, operands[2], order));
        return pn_unpermute(b, base, order);
    }
    pn_value description = shaped_like_operand(PN_SCATTER, operands);
    description.variant = (int)combine;
    description.attributes = &(int64_t){axis};
    description.attribute_words = 1;
    description.operand_count = 3;
    return pn_record(b, &description);
}

// The bounds keep every position that a kernel computes far from overflow.
static bool is_window(const pn_window *window, int spatial_rank) {
    if (spatial_rank < 1 || spatial_rank > PN_MAX_SPATIAL_RANK) return false;
    for (int i = 0; i < spatial_rank; i++) {
        int64_t positive[] = {window->sizes[i], window->strides[i], window->dilations[i]};
        for (int j = 0; j < PN_LENGTH(positive); j++)
            if (positive[j] < 1 || positive[j] > 1 << 24) return false;
        if (window->padding[i] < 0 || window->padding[i] > 1 << 24) return false;
    }
    return true;
}

pn_value *pn_pool(pn_builder *b, pn_pooling pooling, pn_value *x, const pn_window *window,
                  const int64_t *sizes) {
    if (!is_window(window, x->rank - 1) || !is_among(x->dtype, PN_ON_FLOATS) ||
        sizes[0] != x->sizes[0] || (x->count == 0 && sizes[0] > 0))
        return pn_refuse(b, "cannot pool with this window");
    return pn_record(b, &(pn_value){.primitive = PN_WINDOW,
                                    .variant = (int)pooling,
                                    .dtype = pooling == PN_POOL_ARGMAX ? PN_I64 : x->dtype,
                                    .rank = x->rank,
                                    .sizes = sizes,
                                    .attributes = window,
                                    .attribute_words = PN_WORDS(pn_window),
                                    .operands = &x,
                                    .operand_count = 1});
}

pn_precision pn_precision_now(const pn_builder *b) {
    pn_precision chosen = b->settings.precision ? b->settings.precision() : PN_UNCHOSEN;
    return chosen == PN_UNCHOSEN ? b->settings.default_precision : chosen;
}

static bool convolution_fits(const pn_convolution *convolution, int rank, const int64_t *input,
                             const int64_t *weight, const int64_t *output) {
    int64_t groups = convolution->groups;
    if (!is_window(&convolution->window, rank - 2) || groups < 1) return false;
    for (int axis = 2; axis < rank; axis++)
        if (weight[axis] != convolution->window.sizes[axis - 2]) return false;
    return input[0] == output[0] && output[1] == weight[0] && weight[0] % groups == 0 &&
           input[1] % groups == 0 && input[1] / groups == weight[1];
}

pn_value *pn_convolve(pn_builder *b, pn_convolution_part part, pn_value *first, pn_value *second,
                      const pn_convolution *convolution, const int64_t *sizes) {
    const int64_t *input = part == PN_CONVOLVE_INPUT ? sizes : first->sizes;
    const int64_t *weight = part == PN_CONVOLVE_WEIGHT ? sizes : second->sizes;
    const int64_t *output = part == PN_CONVOLVE_OUTPUT  ? sizes
                            : part == PN_CONVOLVE_INPUT ? first->sizes
                                                        : second->sizes;
    if (first->rank != second->rank || first->dtype != second->dtype ||
        !pn_is_float(first->dtype) ||
        !convolution_fits(convolution, first->rank, input, weight, output))
        return pn_refuse(b, "the operands of a convolution do not match");
    pn_dtype dtype = pn_math_dtype(first->dtype);
    if (first->count == 0 || second->count == 0) return pn_zeros(b, dtype, first->rank, sizes);
    pn_convolution attributes = *convolution;
    attributes.precision = pn_precision_now(b);
    return pn_record(b, &(pn_value){.primitive = PN_CONVOLUTION,
                                    .variant = (int)part,
                                    .dtype = dtype,
                                    .rank = first->rank,
                                    .sizes = sizes,
                                    .attributes = &attributes,
                                    .attribute_words = PN_WORDS(pn_convolution),
                                    .operands = (pn_value *[]){first, second},
                                    .operand_count = 2});
}

pn_value *pn_dot_at(pn_builder *b, pn_precision precision, pn_value *x, pn_value *y) {
    int batch_rank = 0;
    int64_t sizes[PN_MAX_RANK];
    pn_dtype dtype = pn_math_dtype(x->dtype);
    if (x->rank < 2 || y->rank < 2 || x->sizes[x->rank - 1] != y->sizes[y->rank - 2] ||
        x->dtype != y->dtype || !is_among(dtype, PN_ON_NUMBERS) ||
        !pn_broadcast_shapes(&batch_rank, sizes, x->rank - 2, x->sizes) ||
        !pn_broadcast_shapes(&batch_rank, sizes, y->rank - 2, y->sizes))
        return pn_refuse(b, "the matrices cannot be multiplied");
    pn_value *operands[] = {x, y};
    for (int i = 0; i < 2; i++) {
        pn_value *matrix = pn_is_float(dtype) ? operands[i] : pn_widen(b, operands[i]);
        if (b->status != PN_OK) return pn_placeholder();
        memcpy(sizes + batch_rank, matrix->sizes + matrix->rank - 2, 2 * sizeof *sizes);
        operands[i] = pn_broadcast(b, matrix, batch_rank + 2, sizes);
    }
    sizes[batch_rank] = x->sizes[x->rank - 2];
    if (x->count == 0) return pn_zeros(b, dtype, batch_rank + 2, sizes);
    return pn_record(b, &(pn_value){.primitive = PN_DOT,
                                    .variant = (int)precision,
                                    .dtype = dtype,
                                    .rank = batch_rank + 2,
                                    .sizes = sizes,
                                    .operands = operands,
                                    .operand_count = 2});
}

void pn_record_results(pn_builder *b, int count, const pn_value *results, pn_value **values) {
    values[0] = pn_record(b, results);
    for (int i = 1; i < count; i++)
        values[i] = pn_record(b, &(pn_value){.primitive = PN_RESULT,
                                             .variant = i,
                                             .dtype = results[i].dtype,
                                             .rank = results[i].rank,
                                             .sizes = results[i].sizes,
                                             .operands = values,
                                             .operand_count = 1});
}

pn_value *pn_checked(pn_builder *b, pn_value *x, pn_value *valid, const pn_check *check) {
    if (!is_among(x->dtype, PN_ON_INTEGERS) || valid->dtype != PN_BOOL)
        return pn_refuse(b, "only integers can be checked");
    pn_value *operands[] = {x, pn_broadcast(b, valid, x->rank, x->sizes)};
    pn_value description = shaped_like_operand(PN_CHECK, operands);
    description.attributes = check;
    description.attribute_words = PN_WORDS(pn_check);
    description.argument = (intptr_t)b->source_note;
    description.operand_count = 2;
    return pn_record(b, &description);
}

pn_value *pn_has_passed(pn_builder *b, pn_value *checked) {
    pn_value *first = pn_read(b, checked, 0, 0, NULL, NULL);
    return pn_eq(b, first, first);
}
