// Pooling over the last two or three axes; an operator's flags say how many. All the axes before
// them become one axis of planes, which is what the window primitive takes.
#include "ops/indices.h"

typedef struct pooling {
    int spatial_rank, first; // the first spatial axis
    pn_window window;
    int64_t sizes[PN_MAX_RANK]; // of the pooled tensor
    pn_memory_format format;
} pooling;

// With no window yet, and x's own sizes. Only the batch may be empty.
static pooling pooling_of(pn_call *c, int i, const pn_value *x) {
    pooling p = {.spatial_rank = (int)c->op->flags, .first = x->rank - (int)c->op->flags};
    if ((p.first != 1 && p.first != 2) || !pn_is_float(x->dtype) ||
        pn_product(x->sizes + p.first - 1, p.spatial_rank + 1) == 0)
        pn_refuse(c->b, "cannot pool a tensor of this shape and dtype");
    for (int axis = 0; axis < x->rank; axis++)
        p.sizes[axis] = x->sizes[axis];
    p.format = p.first == 2 ? pn_suggested_format(&c->args[i]) : PN_CONTIGUOUS;
    return p;
}

// Not positive if the window does not fit.
static int64_t count_windows(const pn_window *w, int i, int64_t size, bool rounds_up) {
    int64_t stride = w->strides[i], padding = w->padding[i];
    int64_t positive[] = {size, w->sizes[i], stride, w->dilations[i]};
    for (int j = 0; j < PN_LENGTH(positive); j++)
        if (positive[j] < 1 || positive[j] > INT32_MAX) return 0;
    if (padding < 0 || padding > w->sizes[i] / 2) return 0;
    int64_t room = size + 2 * padding - (w->sizes[i] - 1) * w->dilations[i] - 1;
    if (rounds_up) room += stride - 1;
    if (room < 0) return 0;
    // The last window must start before the padding at the end does.
    return room / stride + !(rounds_up && room / stride * stride >= size + padding);
}

// Reads (input, kernel_size, stride, padding, dilation?, ceil_mode) from argument `i` on.
static pooling sliding_at(pn_call *c, int i, const pn_value *x, bool is_dilated) {
    pooling p = pooling_of(c, i, x);
    pn_window *w = &p.window;
    if (c->b->status != PN_OK) return p;
    pn_integers_at(c, i + 1, p.spatial_rank, w->sizes);
    pn_integers_at(c, c->args[i + 2].count == 0 ? i + 1 : i + 2, p.spatial_rank, w->strides);
    pn_integers_at(c, i + 3, p.spatial_rank, w->padding);
    if (is_dilated) pn_integers_at(c, i + 4, p.spatial_rank, w->dilations);
    bool rounds_up = pn_flag_at(c, i + 4 + is_dilated);
    for (int j = 0; j < p.spatial_rank; j++) {
        if (!is_dilated) w->dilations[j] = 1;
        p.sizes[p.first + j] = count_windows(w, j, x->sizes[p.first + j], rounds_up);
        if (p.sizes[p.first + j] < 1) pn_refuse(c->b, "the window does not fit the input");
    }
    return p;
}

static void sizes_as_planes(const pooling *p, const int64_t *sizes, int64_t *planes) {
    planes[0] = pn_product(sizes, p->first);
    for (int i = 0; i < p->spatial_rank; i++)
        planes[1 + i] = sizes[p->first + i];
}

static pn_value *pool(pn_builder *b, pn_pooling kind, pn_value *x, const pooling *p) {
    int64_t from[PN_MAX_RANK], to[PN_MAX_RANK];
    sizes_as_planes(p, x->sizes, from);
    sizes_as_planes(p, p->sizes, to);
    pn_value *planes = pn_reshape(b, pn_widen(b, x), 1 + p->spatial_rank, from);
    return pn_reshape(b, pn_pool(b, kind, planes, &p->window, to), x->rank, p->sizes);
}

static void expect_pooled(pn_builder *b, const pn_value *y, pn_dtype dtype, const pooling *p) {
    if (y->dtype != dtype || !pn_has_shape(y, p->first + p->spatial_rank, p->sizes))
        pn_refuse(b, "a tensor does not match the pooled one");
}

static void max_pool(pn_call *c) {
    pn_builder *b = c->b;
    pn_value *x = pn_tensor_at(c, 0);
    pooling p = sliding_at(c, 0, x, true);
    if (b->status != PN_OK) return;
    pn_return_in_format(c, pn_convert(b, pool(b, PN_POOL_MAX, x, &p), x->dtype), p.format);
    pn_return_in_format(c, pool(b, PN_POOL_ARGMAX, x, &p), p.format);
}

static void max_pool_backward(pn_call *c) {
    pn_builder *b = c->b;
    pn_value *grad = pn_tensor_at(c, 0), *x = pn_tensor_at(c, 1), *indices = pn_tensor_at(c, 7);
    pooling p = sliding_at(c, 1, x, true);
    expect_pooled(b, grad, x->dtype, &p);
    expect_pooled(b, indices, PN_I64, &p);
    if (b->status != PN_OK) return;
    int64_t planes[] = {pn_product(x->sizes, p.first),
                        pn_product(x->sizes + p.first, p.spatial_rank)};
    int64_t windows = pn_product(p.sizes + p.first, p.spatial_rank);
    indices = pn_flat_positions(b, pn_reshape(b, indices, PN_SIZES(planes[0], windows)), 1, planes);
    pn_value *sums = pn_zeros(b, pn_math_dtype(x->dtype), PN_SIZES(x->count));
    sums = pn_accumulate(b, sums, 0, pn_flatten(b, indices), pn_flatten(b, grad));
    pn_return_in_format(c, pn_convert(b, pn_reshape(b, sums, x->rank, x->sizes), x->dtype),
                        p.format);
}

// The CPU averages a volume into a contiguous tensor, whatever the input's format.
static void return_averaged(pn_call *c, pn_value *y, pn_dtype dtype, const pooling *p) {
    pn_return_in_format(c, pn_convert(c->b, y, dtype),
                        p->spatial_rank == 3 ? PN_CONTIGUOUS : p->format);
}

// What each window's sum is divided by. From argument `i` on: count_include_pad, divisor_override.
static pn_value *divisors(pn_call *c, int i, const pn_value *x, const pooling *p) {
    pn_builder *b = c->b;
    pn_dtype dtype = pn_math_dtype(x->dtype);
    const pn_window *w = &p->window;
    if (pn_is_number(&c->args[i + 1], 0)) pn_refuse(b, "the divisor is zero");
    // The CPU pools volumes in full precision only, and wants them no smaller than the window.
    for (int j = 0; j < p->spatial_rank && p->spatial_rank == 3; j++)
        if (pn_is_half(x->dtype) || x->sizes[p->first + j] < w->sizes[j])
            pn_refuse(b, "cannot average this volume");
    if (pn_is_given(c, i + 1)) return pn_operand_at(c, i + 1, dtype);
    pn_value *count = pn_position(b, 1);
    for (int j = 0; j < p->spatial_rank; j++) {
        int64_t margin = pn_flag_at(c, i) ? w->padding[j] : 0;
        pn_value *start = pn_coordinates(b, p->sizes[p->first + j], p->spatial_rank - 1 - j);
        start = pn_mul(b, start, pn_position(b, w->strides[j]));
        start = pn_sub(b, start, pn_position(b, w->padding[j]));
        pn_value *end = pn_add(b, start, pn_position(b, w->sizes[j]));
        end = pn_min(b, end, pn_position(b, x->sizes[p->first + j] + margin));
        count = pn_mul(b, count, pn_sub(b, end, pn_max(b, start, pn_position(b, -margin))));
    }
    return pn_convert(b, count, dtype);
}

static void average_pool(pn_call *c) {
    pn_builder *b = c->b;
    pn_value *x = pn_tensor_at(c, 0);
    pooling p = sliding_at(c, 0, x, false);
    if (b->status != PN_OK) return;
    pn_value *sums = pool(b, PN_POOL_SUM, x, &p);
    pn_value *means = pn_div(b, sums, divisors(c, 5, x, &p));
    return_averaged(c, means, x->dtype, &p);
}

// Summing windows is a convolution of each plane with ones, and so has that gradient.
static void average_pool_backward(pn_call *c) {
    pn_builder *b = c->b;
    pn_value *grad = pn_tensor_at(c, 0), *x = pn_tensor_at(c, 1);
    pooling p = sliding_at(c, 1, x, false);
    expect_pooled(b, grad, x->dtype, &p);
    if (b->status != PN_OK) return;
    pn_convolution convolution = {p.window, .groups = x->sizes[p.first - 1]};
    int64_t taps[PN_MAX_RANK] = {convolution.groups, 1};
    for (int i = 0; i < p.spatial_rank; i++)
        taps[2 + i] = p.window.sizes[i];
    pn_value *shares = pn_div(b, pn_widen(b, grad), divisors(c, 6, x, &p)), *batch = x;
    if (p.first == 1) {
        shares = pn_unsqueeze(b, shares, 0);
        batch = pn_unsqueeze(b, x, 0);
    }
    pn_value *ones = pn_broadcast(b, pn_literal(b, shares, 1), 2 + p.spatial_rank, taps);
    pn_value *sums = pn_convolve(b, PN_CONVOLVE_INPUT, shares, ones, &convolution, batch->sizes);
    sums = pn_reshape(b, sums, x->rank, x->sizes);
    return_averaged(c, sums, x->dtype, &p);
}

// Adaptive windows differ in length, so they are gathered, one axis at a time. Window o of n covers
// floor(o * size / n) up to ceil((o + 1) * size / n). Values broadcast to [n, longest,
// trailing...].
typedef struct spans {
    pn_value *positions; // [n, longest]
    pn_value *is_inside, *lengths;
} spans;

static spans adaptive_spans(pn_builder *b, int64_t size, int64_t count, int trailing) {
    int64_t longest = size % count == 0 ? size / count : pn_least(size / count + 2, size);
    pn_value *n = pn_position(b, count);
    pn_value *scaled = pn_mul(b, pn_coordinates(b, count, 1 + trailing), pn_position(b, size));
    pn_value *start = pn_div(b, scaled, n);
    pn_value *end = pn_div(b, pn_add(b, scaled, pn_position(b, size + count - 1)), n);
    pn_value *positions = pn_add(b, start, pn_coordinates(b, longest, trailing));
    return (spans){.positions = pn_reshape(b, positions, PN_SIZES(count, longest)),
                   .is_inside = pn_lt(b, positions, end),
                   .lengths = pn_sub(b, end, start)};
}

static pn_value *shares_of(pn_builder *b, pn_value *x, const spans *s) {
    pn_value *shares = pn_div(b, x, pn_convert(b, s->lengths, x->dtype));
    return pn_select(b, s->is_inside, shares, pn_literal(b, x, 0));
}

static void adaptive_average_pool(pn_call *c) {
    pn_builder *b = c->b;
    pn_value *x = pn_tensor_at(c, 0), *y = pn_widen(b, x);
    pooling p = pooling_of(c, 0, x);
    int64_t counts[PN_MAX_SPATIAL_RANK];
    if (c->args[1].count != p.spatial_rank) pn_refuse(b, "the output size has the wrong length");
    pn_integers_at(c, 1, p.spatial_rank, counts);
    if (b->status != PN_OK) return;
    for (int axis = p.first; axis < x->rank; axis++) {
        int64_t count = p.sizes[axis] = counts[axis - p.first];
        if (count <= 0 || count > INT32_MAX) {
            if (count != 0) pn_refuse(b, "the output size is out of range");
            y = pn_slice(b, y, axis, 0, 0);
        } else if (count != x->sizes[axis]) {
            spans s = adaptive_spans(b, x->sizes[axis], count, x->rank - 1 - axis);
            y = shares_of(b, pn_gather(b, y, axis, s.positions), &s);
            y = pn_reshape(b, pn_reduce(b, PN_FOLD_SUM, y, 2U << axis), x->rank, p.sizes);
        }
    }
    return_averaged(c, y, x->dtype, &p);
}

static void adaptive_average_pool_backward(pn_call *c) {
    pn_builder *b = c->b;
    pn_value *grad = pn_tensor_at(c, 0), *x = pn_tensor_at(c, 1);
    pooling p = pooling_of(c, 1, x);
    if (grad->rank != x->rank || grad->dtype != x->dtype)
        pn_refuse(b, "the gradient does not match");
    grad = pn_widen(b, grad);
    for (int axis = x->rank - 1; axis >= 0 && b->status == PN_OK; axis--) {
        int64_t count = grad->sizes[axis], sizes[PN_MAX_RANK];
        if (count == x->sizes[axis]) continue;
        if (axis < p.first || count == 0) {
            pn_refuse(b, "the gradient does not match");
            return;
        }
        for (int i = 0; i < x->rank; i++)
            sizes[i] = i < axis ? grad->sizes[i] : x->sizes[i];
        spans s = adaptive_spans(b, x->sizes[axis], count, x->rank - 1 - axis);
        pn_value *shares = shares_of(b, pn_unsqueeze(b, grad, axis + 1), &s);
        grad =
            pn_accumulate(b, pn_zeros(b, grad->dtype, x->rank, sizes), axis, s.positions, shares);
    }
    return_averaged(c, grad, x->dtype, &p);
}

const pn_operator pn_pooling_operators[] = {
    {"max_pool2d_with_indices", max_pool, 2},
    {"max_pool3d_with_indices", max_pool, 3},
    {"max_pool2d_with_indices_backward", max_pool_backward, 2},
    {"max_pool3d_with_indices_backward", max_pool_backward, 3},
    {"avg_pool2d", average_pool, 2},
    {"avg_pool3d", average_pool, 3},
    {"avg_pool2d_backward", average_pool_backward, 2},
    {"avg_pool3d_backward", average_pool_backward, 3},
    {"_adaptive_avg_pool2d", adaptive_average_pool, 2},
    {"_adaptive_avg_pool3d", adaptive_average_pool, 3},
    {"_adaptive_avg_pool2d_backward", adaptive_average_pool_backward, 2},
    {"_adaptive_avg_pool3d_backward", adaptive_average_pool_backward, 3},
    {0},
};
