// Embeddings, alone and in bags. Each row is added to its bag; those
// at the padding index go to one more bag, which is dropped. The results that only the backward
// pass reads have the shapes that PyTorch expects of every device but the CPU.
#include "ir/compounds/sparse_dot.h"
#include "ir/formulas.h"
#include "ops/forms/folding.h"
#include "ops/indexing/indices.h"

enum { SUM, MEAN, MAX };

static pn_value *matrix_at(pn_call *c, int i) {
    pn_value *x = pn_tensor_at(c, i);
    return x->rank == 2 && pn_is_float(x->dtype) ? x : pn_refuse(c->b, "not a matrix of floats");
}

static pn_value *vector_at(pn_call *c, int i) {
    pn_value *x = pn_tensor_at(c, i);
    if (x->rank != 1 || (x->dtype != PN_I32 && x->dtype != PN_I64))
        pn_refuse(c->b, "not a vector of indices");
    return pn_convert(c->b, x, PN_I64);
}

static pn_value *indices_at(pn_call *c, int i, int64_t rows) {
    pn_index_rule rule = {"embedding_bag", PN_FAILED};
    return pn_checked_indices(c->b, vector_at(c, i), rows, rule);
}

static pn_value *is_padding(pn_call *c, pn_value *indices, int padding) {
    return pn_eq(c->b, indices, pn_operand_at(c, padding, PN_I64));
}

static pn_value *as_column(pn_builder *b, pn_value *x) { return pn_unsqueeze(b, x, 1); }

// The optional per_sample_weights, widened. They must have the dtype of the rows.
static pn_value *weights_at(pn_call *c, int i, const pn_value *rows, const pn_value *indices,
                            int64_t mode) {
    pn_builder *b = c->b;
    pn_value *weights = pn_optional_tensor_at(c, i);
    if (mode < SUM || mode > MAX) pn_refuse(b, "the mode is unknown");
    if (!weights) return NULL;
    if (mode != SUM || weights->dtype != rows->dtype || !pn_same_shape(weights, indices))
        pn_refuse(b, "the weights do not match the samples");
    return pn_widen(b, weights);
}

// The bag of each of `count` indices. The CPU's kernels disagree about indices beyond a last
// offset, so there must be none.
static pn_value *bags_of(pn_builder *b, pn_value *offsets, int64_t count, bool has_last) {
    static const pn_check rising = {
        PN_FAILED, "embedding_bag: offset ",
        " is out of place; offsets must rise from 0 to the number of indices"};
    int64_t size = offsets->count;
    if (size == 0) return pn_zeros(b, PN_I64, PN_SIZES(count));
    pn_value *end = pn_position(b, count), *i = pn_iota(b, size);
    pn_value *nexts[] = {pn_slice(b, offsets, 0, 1, size - 1), pn_flatten(b, end)};
    pn_value *fits = pn_le(b, offsets, pn_concatenate(b, 2, nexts, 0));
    fits = pn_and(b, fits, pn_or(b, pn_is_above(b, i, 0), pn_equals(b, offsets, 0)));
    if (has_last) {
        pn_value *is_inner = pn_lt(b, i, pn_position(b, size - 1));
        fits = pn_and(b, fits, pn_or(b, is_inner, pn_eq(b, offsets, end)));
    }
    offsets = pn_checked(b, offsets, fits, &rising);
    return pn_plus(b, pn_count_passed(b, offsets, count), -1);
}

static pn_value *collect(pn_builder *b, pn_fold fold, pn_value *x, pn_value *slots, int64_t bags) {
    pn_value *y = pn_constant(b, x->dtype, pn_fold_identity(fold, x->dtype));
    y = pn_broadcast(b, y, PN_SIZES(bags + 1, x->sizes[1]));
    return pn_scatter_into(b, (pn_scatter)fold, y, 0, slots, x);
}

// Which row has the first maximum, for each bag and column. As on the CPU, a NaN counts only if it
// comes first in its bag. An empty bag gives a position out of range.
static pn_value *first_maxima(pn_builder *b, pn_value *rows, pn_value *slots, int64_t bags) {
    pn_value *positions = pn_coordinates(b, slots->count, 1);
    pn_value *firsts = pn_gather(b, collect(b, PN_FOLD_MIN, positions, slots, bags), 0, slots);
    pn_value *is_ignored = pn_and(b, pn_is_nan(b, rows), pn_ne(b, positions, firsts));
    rows = pn_replace(b, rows, is_ignored, -INFINITY);
    pn_value *peaks = pn_gather(b, collect(b, PN_FOLD_MAX, rows, slots, bags), 0, slots);
    pn_value *holds = pn_or(b, pn_eq(b, rows, peaks), pn_is_nan(b, rows));
    positions = pn_select(b, holds, positions, pn_position(b, slots->count));
    return pn_slice(b, collect(b, PN_FOLD_MIN, positions, slots, bags), 0, 0, bags);
}

// (weight, indices, offsets, scale_grad_by_freq, mode, sparse, per_sample_weights?,
//  include_last_offset, padding_idx) -> (output, offset2bag, bag_size, max_indices)
static void embedding_bag(pn_call *c) {
    pn_builder *b = c->b;
    pn_value *table = matrix_at(c, 0), *offsets = vector_at(c, 2);
    pn_value *indices = indices_at(c, 1, table->sizes[0]);
    int64_t mode = pn_integer_at(c, 4, SUM), bags = offsets->count - pn_flag_at(c, 7);
    pn_value *owners = bags_of(b, offsets, indices->count, pn_flag_at(c, 7));
    pn_value *slots = pn_select(b, is_padding(c, indices, 8), pn_position(b, bags), owners);
    pn_value *weights = weights_at(c, 6, table, indices, mode);
    pn_value *ones = pn_broadcast(b, pn_position(b, 1), PN_SIZES(indices->count, 1));
    pn_value *all_sizes = collect(b, PN_FOLD_SUM, ones, slots, bags);
    pn_value *sizes = pn_slice(b, all_sizes, 0, 0, bags), *words = pn_iota(b, 0), *y;
    if (mode != MAX) {
        y = pn_slice(b, pn_add_chosen_rows(b, table, indices, slots, weights, bags + 1), 0, 0,
                     bags);
        pn_value *divisors = pn_convert(b, pn_max(b, sizes, pn_position(b, 1)), y->dtype);
        if (mode == MEAN) y = pn_div(b, y, divisors);
    } else if (indices->count == 0) {
        words = pn_zeros(b, PN_I64, PN_SIZES(bags, table->sizes[1]));
        y = pn_convert(b, words, table->dtype);
    } else {
        pn_value *rows = pn_widen(b, pn_gather(b, table, 0, indices));
        pn_value *winners = first_maxima(b, rows, slots, bags), *is_empty = pn_equals(b, sizes, 0);
        winners = pn_replace(b, winners, is_empty, 0);
        words = pn_replace(b, pn_gather(b, indices, 0, winners), is_empty, 0);
        y = pn_replace(b, pn_take_along(b, rows, 0, winners), is_empty, 0);
    }
    bool is_narrow = pn_tensor_at(c, 1)->dtype == PN_I32 && pn_tensor_at(c, 2)->dtype == PN_I32;
    pn_value *extras[] = {owners, pn_flatten(b, pn_slice(b, all_sizes, 0, 0, offsets->count)),
                          words};
    pn_return(c, pn_convert(b, y, table->dtype));
    for (int i = 0; i < PN_LENGTH(extras); i++)
        pn_return(c, pn_convert(b, extras[i], is_narrow ? PN_I32 : PN_I64));
}

// The CPU's forward pass may leave offset2bag empty, and then it is found from the offsets.
static pn_value *owners_at(pn_call *c, int i, int offsets, const pn_value *indices) {
    pn_value *owners = vector_at(c, i);
    if (owners->count == 0 && offsets >= 0)
        return bags_of(c->b, vector_at(c, offsets), indices->count, false);
    return pn_same_shape(owners, indices) ? owners : pn_refuse(c->b, "an index has no bag");
}

// For each index, how many times it occurs.
static pn_value *uses_of(pn_builder *b, pn_value *indices, int64_t count, pn_dtype dtype) {
    pn_value *uses = pn_zeros(b, dtype, PN_SIZES(count));
    return pn_gather(b, pn_accumulate(b, uses, 0, indices, pn_literal(b, uses, 1)), 0, indices);
}

// The row at the padding index has no gradient.
static pn_value *without_row(pn_builder *b, pn_value *sums, int64_t padding) {
    if (b->status != PN_OK || padding < 0 || padding >= sums->sizes[0]) return sums;
    int64_t width = sums->sizes[1];
    return pn_write(b, sums, padding * width, (int64_t[]){1},
                    pn_zeros(b, sums->dtype, PN_SIZES(width)));
}

static pn_value *gradient_of_maxima(pn_builder *b, pn_value *grad, pn_value *words, pn_value *sizes,
                                    int64_t count) {
    if (!pn_same_shape(words, grad)) return pn_refuse(b, "the maxima do not match the gradient");
    pn_value *sums = pn_zeros(b, grad->dtype, PN_SIZES(count, grad->sizes[1]));
    if (count == 0) return sums;
    words = pn_checked_indices(b, words, count, (pn_index_rule){"embedding_bag", PN_FAILED});
    grad = pn_replace(b, grad, pn_equals(b, sizes, 0), 0);
    pn_value *positions = pn_flat_positions(b, words, 0, sums->sizes);
    pn_value *flat = pn_accumulate(b, pn_flatten(b, sums), 0, positions, grad);
    return pn_reshape(b, flat, sums->rank, sums->sizes);
}

// (grad, indices, [offsets,] offset2bag, bag_size, maximum_indices, num_weights,
//  scale_grad_by_freq, mode, [sparse,] per_sample_weights?, padding_idx). The flag is 1 for the
// overload with the arguments in brackets.
static void embedding_bag_backward(pn_call *c) {
    pn_builder *b = c->b;
    int extra = (int)c->op->flags;
    int64_t count = pn_integer_at(c, 5 + extra, 0), mode = pn_integer_at(c, 7 + extra, SUM);
    if (count < 0) pn_refuse(b, "the table has a negative size");
    if (b->status != PN_OK) return;
    pn_value *grad = matrix_at(c, 0), *indices = indices_at(c, 1, count), *sums;
    pn_value *sizes = as_column(b, pn_slice(b, vector_at(c, 3 + extra), 0, 0, grad->sizes[0]));
    if (mode == MAX) {
        sums = gradient_of_maxima(b, pn_widen(b, grad), pn_tensor_at(c, 4 + extra), sizes, count);
    } else {
        pn_value *owners = owners_at(c, 2 + extra, extra ? 2 : -1, indices);
        pn_value *weights = weights_at(c, 8 + 2 * extra, grad, indices, mode),
                 *rows = pn_widen(b, grad);
        if (mode == MEAN)
            rows = pn_div(b, rows, pn_convert(b, pn_max(b, sizes, pn_position(b, 1)), rows->dtype));
        if (pn_flag_at(c, 6 + extra))
            weights = pn_div(b, weights ? weights : pn_literal(b, rows, 1),
                             uses_of(b, indices, count, rows->dtype));
        sums = without_row(b, pn_add_chosen_rows(b, rows, owners, indices, weights, count),
                           pn_integer_at(c, 9 + 2 * extra, -1));
    }
    pn_return(c, pn_convert(b, sums, grad->dtype));
}

// (grad, weight, indices, offsets, offset2bag, mode, padding_idx)
static void sample_weights_backward(pn_call *c) {
    pn_builder *b = c->b;
    pn_value *grad = matrix_at(c, 0), *table = matrix_at(c, 1);
    if (!pn_is_number(&c->args[5], SUM) || grad->dtype != table->dtype ||
        grad->sizes[1] != table->sizes[1])
        pn_refuse(b, "not the gradient of weighted sums");
    pn_value *indices = indices_at(c, 2, table->sizes[0]);
    pn_value *rows = pn_widen(b, pn_gather(b, table, 0, indices));
    rows = pn_mul(b, rows, pn_widen(b, pn_gather(b, grad, 0, owners_at(c, 4, 3, indices))));
    pn_value *dots = pn_flatten(b, pn_reduce(b, PN_FOLD_SUM, rows, 1U << 1));
    pn_return(c, pn_convert(b, pn_replace(b, dots, is_padding(c, indices, 6), 0), grad->dtype));
}

static void embedding(pn_call *c) {
    pn_value *weight = pn_tensor_at(c, 0), *indices = pn_tensor_at(c, 1);
    if (weight->rank != 2) pn_refuse(c->b, "the weight is not a matrix");
    if (c->b->status != PN_OK) return;
    pn_index_rule rule = {"embedding", PN_BAD_INDEX};
    indices = pn_checked_indices(c->b, indices, weight->sizes[0], rule);
    pn_return(c, pn_gather(c->b, weight, 0, indices));
}

// (grad, indices, num_weights, padding_idx, scale_grad_by_freq)
static void embedding_backward(pn_call *c) {
    pn_builder *b = c->b;
    pn_value *grad = pn_tensor_at(c, 0), *indices = pn_flatten(b, pn_tensor_at(c, 1));
    int64_t count = pn_integer_at(c, 2, 0);
    if (grad->rank == 0 || count < 0 || !pn_is_float(grad->dtype))
        pn_refuse(b, "not the gradient of an embedding");
    if (b->status != PN_OK) return;
    pn_index_rule rule = {"embedding_backward", PN_BAD_INDEX};
    indices = pn_checked_indices(b, indices, count, rule);
    pn_value *rows = pn_reshape(b, grad, PN_SIZES(indices->count, grad->sizes[grad->rank - 1]));
    rows = pn_widen(b, rows);
    if (pn_flag_at(c, 4))
        rows = pn_div(b, rows, as_column(b, uses_of(b, indices, count, rows->dtype)));
    pn_value *sums = pn_zeros(b, rows->dtype, PN_SIZES(count, rows->sizes[1]));
    sums = without_row(b, pn_accumulate(b, sums, 0, indices, rows), pn_integer_at(c, 3, -1));
    pn_return(c, pn_convert(b, sums, grad->dtype));
}

// (self, indices, max_norm, norm_type). A row that is named twice is written twice, alike.
static void embedding_renorm(pn_call *c) {
    pn_builder *b = c->b;
    pn_value *table = matrix_at(c, 0);
    pn_index_rule rule = {"embedding_renorm_", PN_BAD_INDEX, .wraps = true};
    pn_value *indices = pn_flatten(b, pn_tensor_at(c, 1));
    indices = pn_checked_indices(b, indices, table->sizes[0], rule);
    pn_value *rows = pn_gather(b, table, 0, indices);
    pn_folding f = pn_folding_of(b, rows, 1U << 1);
    pn_value *x = pn_arrange(&f, rows), *limit = pn_operand_at(c, 2, x->dtype);
    pn_value *norms = pn_norm_over(&f, x, pn_real_at(c, 3, 2));
    norms = pn_rounded(b, norms, table->dtype);
    pn_value *scaled = pn_mul(b, x, pn_div(b, limit, pn_plus(b, norms, 1e-7)));
    rows = pn_restore(&f, pn_select(b, pn_gt(b, norms, limit), scaled, x), table->dtype);
    pn_return(c, pn_scatter_into(b, PN_SCATTER_REPLACE, table, 0, indices, rows));
}

const pn_operator pn_embedding_operators[] = {
    {"embedding", embedding},
    {"embedding_dense_backward", embedding_backward},
    {"embedding_renorm_", embedding_renorm},
    {"_embedding_bag _embedding_bag_forward_only", embedding_bag},
    {"_embedding_bag_backward", embedding_bag_backward, 1},
    {"_embedding_bag_dense_backward", embedding_bag_backward},
    {"_embedding_bag_per_sample_weights_backward", sample_weights_backward},
    {0},
};
