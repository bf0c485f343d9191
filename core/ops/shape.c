// Operators that rearrange elements by their positions alone: joining, narrowing, padding,
// reversing, rolling and keeping or listing a triangle.
#include <stdlib.h>

#include "base/strides.h"
#include "ir/compounds/sparse_dot.h"
#include "ir/formulas.h"
#include "ops/forms/promotion.h"
#include "ops/indexing/indices.h"

// For compatibility, an empty vector may be joined with tensors of any shape.
static bool is_skipped(const pn_tensor *piece) { return piece->rank == 1 && piece->sizes[0] == 0; }

typedef struct joining {
    pn_dtype dtype;
    int rank;
    pn_memory_format format;
} joining;

static joining plan_joining(pn_call *c, const pn_arg *list) {
    joining plan = {.rank = 1};
    if (list->kind != PN_ARG_LIST || list->count == 0) pn_refuse(c->b, "there is nothing to join");
    for (int64_t i = 0; i < list->count && c->b->status == PN_OK; i++) {
        const pn_arg *piece = &list->items[i];
        if (piece->kind != PN_ARG_TENSOR || piece->tensor.rank == 0) {
            pn_refuse(c->b, "a piece has no dimensions");
            break;
        }
        pn_memory_format format = pn_suggested_format(piece);
        plan.format = i == 0 || format == plan.format ? format : PN_CONTIGUOUS;
        plan.dtype =
            pn_promote(c->b, i == 0 ? piece->tensor.dtype : plan.dtype, piece->tensor.dtype);
        if (!is_skipped(&piece->tensor)) plan.rank = piece->tensor.rank;
        pn_refuse_as_destination(c, piece);
        // Even an empty one, which resizing the destination would fill.
        if (c->destination && c->destination->sizes == piece->tensor.sizes)
            pn_refuse(c->b, "the destination is also a piece");
    }
    if (c->destination && pn_can_cast(plan.dtype, c->destination->dtype))
        plan.dtype = c->destination->dtype;
    return plan;
}

// Joins in the result's memory order, so that nothing needs a second copy.
static void cat(pn_call *c) {
    pn_builder *b = c->b;
    const pn_arg *list = &c->args[0];
    joining plan = plan_joining(c, list);
    int axis = pn_axis_at(c, 1, plan.rank), order[PN_MAX_RANK] = {0}, count = 0;
    if (b->status != PN_OK) return;
    pn_format_order(plan.format, plan.rank, order);
    int place = pn_place_in_order(order, axis);
    pn_value **pieces = malloc((size_t)list->count * sizeof(pn_value *));
    if (!pieces) {
        pn_builder_fail(b, PN_OUT_OF_MEMORY, "out of host memory");
        return;
    }
    for (int64_t i = 0; i < list->count; i++) {
        if (plan.rank > 1 && is_skipped(&list->items[i].tensor)) continue;
        pn_value *piece = pn_value_of(c, &list->items[i]);
        if (piece->rank != plan.rank) pn_refuse(b, "the pieces differ in rank");
        pieces[count++] = pn_convert(b, pn_permute(b, piece, order), plan.dtype);
    }
    pn_return_in_order(c, pn_unpermute(b, pn_concatenate(b, count, pieces, place), order), order);
    free((void *)pieces);
}

// (self, dim, start, length). A negative start counts from the end.
static void narrow_copy(pn_call *c) {
    pn_value *x = pn_tensor_at(c, 0);
    int axis = pn_axis_at(c, 1, x->rank);
    if (x->rank == 0) pn_refuse(c->b, "there is no dimension to narrow");
    if (c->b->status != PN_OK) return;
    int64_t start = pn_integer_at(c, 2, 0);
    if (start < 0) start += x->sizes[axis];
    pn_return(c, pn_slice(c->b, x, axis, start, pn_integer_at(c, 3, 0)));
}

// Pairs of amounts, before and after, from the last axis backwards. Negative ones cut.
typedef struct padding {
    int64_t before[PN_MAX_RANK], after[PN_MAX_RANK];
} padding;

static padding padding_at(pn_call *c, int i, int rank) {
    const pn_arg *list = &c->args[i];
    padding amounts = {0};
    if (list->kind != PN_ARG_INTEGERS || list->count % 2 != 0 || list->count / 2 > rank)
        pn_refuse(c->b, "the padding does not fit the dimensions");
    for (int64_t j = 0; j < list->count && c->b->status == PN_OK; j++) {
        int64_t amount = list->integers[j];
        if (amount < INT32_MIN || amount > INT32_MAX) pn_refuse(c->b, "the padding is too large");
        (j % 2 ? amounts.after : amounts.before)[rank - 1 - j / 2] = amount;
    }
    return amounts;
}

static void constant_pad(pn_call *c) {
    pn_builder *b = c->b;
    pn_value *x = pn_tensor_at(c, 0);
    padding pad = padding_at(c, 1, x->rank);
    int64_t sizes[PN_MAX_RANK], strides[PN_MAX_RANK], offset = 0;
    bool grows = false;
    for (int axis = 0; axis < x->rank && b->status == PN_OK; axis++) {
        int64_t start = pn_greatest(-pad.before[axis], 0);
        int64_t kept = x->sizes[axis] - start + pn_least(pad.after[axis], 0);
        sizes[axis] = x->sizes[axis] + pad.before[axis] + pad.after[axis];
        grows |= sizes[axis] > kept;
        x = pn_slice(b, x, axis, start, kept);
    }
    if (b->status != PN_OK) return;
    if (!grows) {
        pn_arg cut = c->args[0];
        cut.tensor.sizes = x->sizes;
        pn_return_like(c, x, &cut, PN_PRESERVE);
        return;
    }
    int order[PN_MAX_RANK];
    pn_format_order(pn_suggested_format(&c->args[0]), x->rank, order);
    pn_value *padded = pn_broadcast(b, pn_filler_at(c, 2, x->dtype), x->rank, sizes);
    padded = pn_permute(b, padded, order);
    if (b->status != PN_OK) return;
    pn_row_major_strides(padded->rank, padded->sizes, strides);
    for (int i = 0; i < x->rank; i++)
        offset += pn_greatest(pad.before[order[i]], 0) * strides[i];
    padded = pn_write(b, padded, offset, strides, pn_permute(b, x, order));
    pn_return_in_order(c, pn_unpermute(b, padded, order), order);
}

// The flags of a padding that repeats the tensor's own elements: its number of axes, and this bit.
enum { REFLECTS = 4 };

typedef struct border {
    int first; // of the padded axes
    int64_t sizes[PN_MAX_RANK];
    pn_value *sources[PN_MAX_RANK]; // along each padded axis, where each element comes from
    pn_memory_format format;
} border;

// Reads (input, padding) from argument `i` on.
static border border_at(pn_call *c, int i, const pn_value *x) {
    pn_builder *b = c->b;
    int count = (int)c->op->flags & ~REFLECTS;
    bool reflects = c->op->flags & REFLECTS;
    border edge = {.first = x->rank - count};
    padding pad = padding_at(c, i + 1, x->rank);
    if ((edge.first != 1 && edge.first != 2) || c->args[i + 1].count != 2 * (int64_t)count ||
        x->dtype == PN_BOOL || pn_product(x->sizes + edge.first - 1, count + 1) == 0)
        pn_refuse(b, "cannot pad a tensor of this shape and dtype");
    edge.format = pn_suggested_format(&c->args[i]);
    for (int axis = 0; axis < x->rank && b->status == PN_OK; axis++) {
        int64_t size = x->sizes[axis];
        edge.sizes[axis] = size + pad.before[axis] + pad.after[axis];
        if (axis < edge.first) continue;
        if (edge.sizes[axis] < 1 ||
            (reflects && pn_greatest(pad.before[axis], pad.after[axis]) >= size))
            pn_refuse(b, "the padding does not fit the tensor");
        pn_value *last = pn_position(b, size - 1), *at = pn_iota(b, edge.sizes[axis]);
        at = pn_sub(b, at, pn_position(b, pad.before[axis]));
        // To replicate, it is enough that gathering and scattering clamp their indices.
        edge.sources[axis] =
            reflects ? pn_sub(b, last, pn_abs(b, pn_sub(b, last, pn_abs(b, at)))) : at;
    }
    return edge;
}

static void border_pad(pn_call *c) {
    pn_value *x = pn_tensor_at(c, 0);
    border edge = border_at(c, 0, x);
    if (c->b->status != PN_OK) return;
    int order[PN_MAX_RANK];
    pn_format_order(edge.format, x->rank, order);
    pn_return_in_format(c, pn_gather_axes(c->b, x, edge.sources, order), edge.format);
}

static void border_pad_backward(pn_call *c) {
    pn_builder *b = c->b;
    pn_value *grad = pn_tensor_at(c, 0), *x = pn_tensor_at(c, 1);
    border edge = border_at(c, 1, x);
    if (!pn_has_shape(grad, x->rank, edge.sizes) || grad->dtype != x->dtype ||
        !pn_is_float(x->dtype))
        pn_refuse(b, "the gradient does not match");
    if (b->status != PN_OK) return;
    int order[PN_MAX_RANK];
    pn_format_order(edge.format, x->rank, order);
    grad = pn_permute(b, grad, order);
    for (int i = 0; i < x->rank; i++)
        if (order[i] >= edge.first)
            grad = pn_blend_gradient(b, grad, i, x->sizes[order[i]],
                                     (pn_taps){pn_unsqueeze(b, edge.sources[order[i]], 0)});
    pn_return_in_format(c, pn_unpermute(b, pn_convert(b, grad, x->dtype), order), edge.format);
}

static void flip(pn_call *c) {
    pn_builder *b = c->b;
    pn_value *x = pn_tensor_at(c, 0), *sources[PN_MAX_RANK] = {0};
    unsigned axes = c->args[1].count > 0 ? pn_axes_at(c, 1, x->rank) : 0;
    for (int axis = 0; axis < x->rank; axis++) {
        int64_t size = x->sizes[axis];
        if (axes >> axis & 1 && size > 1)
            sources[axis] = pn_sub(b, pn_position(b, size - 1), pn_iota(b, size));
    }
    int order[PN_MAX_RANK];
    pn_order_of(x, order);
    pn_return_like(c, pn_gather_axes(b, x, sources, order), &c->args[0], PN_PRESERVE);
}

// Without axes, it rolls the flattened tensor.
static void roll(pn_call *c) {
    pn_builder *b = c->b;
    const pn_arg *shifts = &c->args[1], *dims = &c->args[2];
    pn_value *self = pn_tensor_at(c, 0), *x = dims->count == 0 ? pn_flatten(b, self) : self;
    if (shifts->count != pn_greatest(dims->count, 1) || x->rank == 0)
        pn_refuse(b, "the shifts do not match the dimensions");
    pn_memory_format format = dims->count == 0 ? PN_CONTIGUOUS : pn_suggested_format(&c->args[0]);
    for (int64_t i = 0; i < shifts->count && x->count > 0 && b->status == PN_OK; i++) {
        int axis = dims->count == 0 ? 0 : pn_wrap_axis(b, dims->integers[i], x->rank);
        int64_t size = x->sizes[axis], shift = (shifts->integers[i] % size + size) % size;
        pn_value *pieces[] = {pn_slice(b, x, axis, size - shift, shift),
                              pn_slice(b, x, axis, 0, size - shift)};
        x = pn_concatenate(b, 2, pieces, axis);
        if (shift == 0) format = PN_CONTIGUOUS; // as for any cat with an empty piece
    }
    pn_return_in_format(c, pn_reshape(b, x, self->rank, self->sizes), format);
}

enum { LOWER, UPPER };

static void triangle(pn_call *c) {
    pn_builder *b = c->b;
    pn_value *x = pn_tensor_at(c, 0);
    if (x->rank < 2) pn_refuse(b, "a triangle needs a matrix");
    if (b->status != PN_OK) return;
    const int64_t farthest = INT64_MAX / 2, width = x->sizes[x->rank - 1];
    int64_t diagonal = pn_greatest(-farthest, pn_least(pn_integer_at(c, 1, 0), farthest));
    pn_value *edges = pn_add(b, pn_coordinates(b, x->sizes[x->rank - 2], 1),
                             pn_scalar(b, PN_I64, pn_integer(diagonal)));
    // An edge that this rounds is outside the matrix either way.
    edges = pn_convert(b, edges, pn_dtype_for_ranks(b, width));
    pn_value *columns = pn_convert(b, pn_iota(b, width), edges->dtype);
    pn_value *kept = c->op->flags == UPPER ? pn_ge(b, columns, edges) : pn_le(b, columns, edges);
    pn_return(c, pn_select(b, kept, x, pn_literal(b, x, 0)));
}

// The sum, over every k up to n, of k clamped between 0 and `most`.
static int64_t staircase(int64_t n, int64_t most) {
    int64_t rising = pn_greatest(pn_least(n, most), 0);
    return rising * (rising + 1) / 2 + pn_greatest(n - most, 0) * most;
}

// (rows, columns, offset, dtype). An element's row is the number of rows that end before it.
static void triangle_indices(pn_call *c) {
    enum { LARGEST = 1 << 30 };
    pn_builder *b = c->b;
    int64_t rows = pn_integer_at(c, 0, 0), columns = pn_integer_at(c, 1, 0);
    pn_dtype dtype = pn_dtype_at(c, 3, PN_I64);
    if (pn_least(rows, columns) < 0 || pn_greatest(rows, columns) > LARGEST ||
        (dtype != PN_I32 && dtype != PN_I64)) {
        pn_refuse(b, "cannot list the indices of this triangle");
        return;
    }
    bool is_upper = c->op->flags == UPPER;
    // Row r divides at column r + shift, between the lower triangle and the upper.
    int64_t shift = pn_greatest(-rows, pn_least(pn_integer_at(c, 2, 0), columns)) + !is_upper;
    int64_t count = staircase(rows - 1 + shift, columns) - staircase(shift - 1, columns);
    if (is_upper) count = rows * columns - count;
    int64_t top = is_upper ? 0 : pn_least(pn_greatest(-shift, 0), rows);
    int64_t filled = count == 0 ? 0 : is_upper ? pn_least(rows, columns - shift) : rows - top;
    pn_value *edges = pn_plus(b, pn_iota(b, filled), (double)(top + shift));
    edges = pn_clamp(b, edges, 0, (double)columns);
    pn_value *stops = is_upper ? pn_position(b, columns) : edges;
    pn_value *ends = pn_scan(b, PN_FOLD_SUM, is_upper ? pn_sub(b, stops, edges) : edges, 0);
    pn_value *row = pn_zeros(b, PN_I64, PN_SIZES(count + 1));
    row = pn_accumulate(b, row, 0, ends, pn_position(b, 1));
    row = pn_scan(b, PN_FOLD_SUM, pn_slice(b, row, 0, 0, count), 0);
    pn_value *column = pn_add(b, pn_iota(b, count), pn_gather(b, pn_sub(b, stops, ends), 0, row));
    pn_value *pair[] = {pn_unsqueeze(b, pn_plus(b, row, (double)top), 0),
                        pn_unsqueeze(b, column, 0)};
    pn_return(c, pn_convert(b, pn_concatenate(b, 2, pair, 0), dtype));
}

const pn_operator pn_shape_operators[] = {
    {"cat", cat},
    {"narrow_copy", narrow_copy},
    {"constant_pad_nd", constant_pad},
    {"reflection_pad1d", border_pad, REFLECTS | 1},
    {"reflection_pad2d", border_pad, REFLECTS | 2},
    {"reflection_pad3d", border_pad, REFLECTS | 3},
    {"reflection_pad1d_backward", border_pad_backward, REFLECTS | 1},
    {"reflection_pad2d_backward", border_pad_backward, REFLECTS | 2},
    {"reflection_pad3d_backward", border_pad_backward, REFLECTS | 3},
    {"replication_pad1d", border_pad, 1},
    {"replication_pad2d", border_pad, 2},
    {"replication_pad3d", border_pad, 3},
    {"replication_pad1d_backward", border_pad_backward, 1},
    {"replication_pad2d_backward", border_pad_backward, 2},
    {"replication_pad3d_backward", border_pad_backward, 3},
    {"flip", flip},
    {"roll", roll},
    {"tril", triangle, LOWER},
    {"triu", triangle, UPPER},
    {"tril_indices", triangle_indices, LOWER},
    {"triu_indices", triangle_indices, UPPER},
    {0},
};
