// Pooling with a sliding window over the last two or three axes, and unpooling.
#include "ops/vision/pooling.h"

#include "ir/compounds/compound.h"
#include "ir/compounds/sparse_dot.h"
#include "ir/formulas.h"

pn_value *pn_tap_positions(pn_builder *b, int64_t taps, int64_t dilation, int64_t windows,
                           int64_t stride) {
    pn_value *offsets = pn_mul(b, pn_coordinates(b, taps, 1), pn_position(b, dilation));
    return pn_add(b, offsets, pn_mul(b, pn_iota(b, windows), pn_position(b, stride)));
}

pn_pooler pn_pooler_of(pn_call *c, int i, const pn_value *x) {
    pn_pooler p = {.spatial_rank = (int)c->op->flags, .first = x->rank - (int)c->op->flags};
    if ((p.first != 1 && p.first != 2) ||
        pn_product(x->sizes + p.first - 1, p.spatial_rank + 1) == 0)
        pn_refuse(c->b, "cannot pool a tensor of this shape");
    for (int axis = 0; axis < x->rank; axis++)
        p.sizes[axis] = x->sizes[axis];
    p.format = p.first == 2 ? pn_suggested_format(&c->args[i]) : PN_CONTIGUOUS;
    return p;
}

pn_pooler pn_float_pooler_of(pn_call *c, int i, const pn_value *x) {
    pn_pooler p = pn_pooler_of(c, i, x);
    if (!pn_is_float(x->dtype)) pn_refuse(c->b, "cannot pool %s", pn_dtype_name(x->dtype));
    if (p.spatial_rank == 3) p.format = PN_CONTIGUOUS;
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

// Reads (input, kernel_size, stride, padding, dilation?, ceil_mode) from argument `i` on. Only a
// maximum has a dilation.
static pn_pooler sliding_at(pn_call *c, int i, const pn_value *x, bool is_maximum) {
    pn_pooler p = pn_pooler_of(c, i, x);
    pn_window *w = &p.window;
    if (!is_maximum && p.spatial_rank == 3) p.format = PN_CONTIGUOUS;
    if (is_maximum && p.first == 1 && pn_suggested_format(&c->args[i]) == PN_CHANNELS_LAST)
        pn_refuse(c->b, "the CPU mistakes this volume for a batch of channels-last images");
    if (c->b->status != PN_OK) return p;
    pn_integers_at(c, i + 1, p.spatial_rank, w->sizes);
    pn_integers_at(c, c->args[i + 2].count == 0 ? i + 1 : i + 2, p.spatial_rank, w->strides);
    pn_integers_at(c, i + 3, p.spatial_rank, w->padding);
    if (is_maximum) pn_integers_at(c, i + 4, p.spatial_rank, w->dilations);
    bool rounds_up = pn_flag_at(c, i + 4 + is_maximum);
    for (int j = 0; j < p.spatial_rank; j++) {
        if (!is_maximum) w->dilations[j] = 1;
        p.sizes[p.first + j] = count_windows(w, j, x->sizes[p.first + j], rounds_up);
        if (p.sizes[p.first + j] < 1) pn_refuse(c->b, "the window does not fit the input");
    }
    return p;
}

static void sizes_as_planes(const pn_pooler *p, const int64_t *sizes, int64_t *planes) {
    planes[0] = pn_product(sizes, p->first);
    for (int i = 0; i < p->spatial_rank; i++)
        planes[1 + i] = sizes[p->first + i];
}

static const int channels_last[] = {0, 2, 3, 1};

static bool has_long_pixels(const pn_pooler *p) {
    enum { FEWEST_CHANNELS = 16 }; // that fill a vector
    return p->format == PN_CHANNELS_LAST && p->spatial_rank == 2 && p->sizes[1] >= FEWEST_CHANNELS;
}

// The channels stay last, as an axis with a window of one. A maximum gets x's dtype again while it
// lies in that order.
static pn_value *pool_channels_last(pn_builder *b, pn_pooling kind, pn_value *x,
                                    const pn_pooler *p) {
    pn_window window = p->window;
    window.sizes[2] = window.strides[2] = window.dilations[2] = 1;
    const int64_t *to = p->sizes;
    pn_value *y = pn_pool(b, kind, pn_widen(b, pn_permute(b, x, channels_last)), &window,
                          (int64_t[]){to[0], to[2], to[3], to[1]});
    if (kind == PN_POOL_ARGMAX) y = pn_div(b, y, pn_position(b, to[1]));
    return pn_unpermute(b, kind == PN_POOL_MAX ? pn_convert(b, y, x->dtype) : y, channels_last);
}

static pn_value *pool(pn_builder *b, pn_pooling kind, pn_value *x, const pn_pooler *p) {
    if (has_long_pixels(p)) return pool_channels_last(b, kind, x, p);
    int64_t from[PN_MAX_RANK], to[PN_MAX_RANK];
    sizes_as_planes(p, x->sizes, from);
    sizes_as_planes(p, p->sizes, to);
    pn_value *planes = pn_reshape(b, pn_widen(b, x), 1 + p->spatial_rank, from);
    return pn_reshape(b, pn_pool(b, kind, planes, &p->window, to), x->rank, p->sizes);
}

static void expect_pooled(pn_builder *b, const pn_value *y, pn_dtype dtype, const pn_pooler *p) {
    if (y->dtype != dtype || !pn_has_shape(y, p->first + p->spatial_rank, p->sizes))
        pn_refuse(b, "a tensor does not match the pooled one");
}

void pn_return_sliding_maxima(pn_call *c, pn_value *x, const pn_pooler *p) {
    pn_builder *b = c->b;
    pn_return_in_format(c, pn_convert(b, pool(b, PN_POOL_MAX, x, p), x->dtype), p->format);
    pn_return_in_format(c, pool(b, PN_POOL_ARGMAX, x, p), p->format);
}

// As [outer, area, inner], where only channels that come last are inner. x's axes are in the order
// of the pooler's format.
static pn_value *as_planes(pn_builder *b, pn_value *x, const pn_pooler *p) {
    bool is_last = p->format != PN_CONTIGUOUS;
    int first = is_last ? 1 : p->first;
    return pn_reshape(b, x,
                      PN_SIZES(pn_product(x->sizes, first),
                               pn_product(x->sizes + first, p->spatial_rank),
                               is_last ? p->sizes[1] : 1));
}

// From [outer, ..., inner], in the pooler's format.
static void return_pooled(pn_call *c, pn_value *y, const pn_pooler *p) {
    int rank = p->first + p->spatial_rank, order[PN_MAX_RANK];
    int64_t sizes[PN_MAX_RANK];
    pn_format_order(p->format, rank, order);
    for (int i = 0; i < rank; i++)
        sizes[i] = p->sizes[order[i]];
    pn_return_in_order(c, pn_unpermute(c->b, pn_reshape(c->b, y, rank, sizes), order), order);
}

// Turns each spatial axis's [planes or 1, taps, windows] into the same for a whole plane.
static pn_value *positions_in_plane(pn_builder *b, const pn_value *x, pn_value *const *along,
                                    const pn_pooler *p) {
    pn_value *at = along[0];
    for (int j = 1; j < p->spatial_rank && b->status == PN_OK; j++) {
        at = pn_mul(b, at, pn_position(b, x->sizes[p->first + j]));
        at = pn_unsqueeze(b, pn_unsqueeze(b, at, 3), 2);
        at = pn_add(b, at, pn_unsqueeze(b, pn_unsqueeze(b, along[j], 2), 1));
        const int64_t *sizes = at->sizes;
        at = pn_reshape(b, at, PN_SIZES(sizes[0], sizes[1] * sizes[2], sizes[3] * sizes[4]));
    }
    return at;
}

void pn_return_maxima(pn_call *c, pn_value *x, pn_value *const *positions, const pn_pooler *p) {
    pn_builder *b = c->b;
    int order[PN_MAX_RANK];
    pn_format_order(p->format, x->rank, order);
    pn_value *at = positions_in_plane(b, x, positions, p), *taps;
    pn_value *planes = as_planes(b, pn_permute(b, x, order), p);
    if (b->status != PN_OK) return;
    int64_t area = planes->sizes[1];
    if (at->sizes[0] == 1) {
        taps = pn_gather(b, planes, 1, pn_reshape(b, at, 2, at->sizes + 1));
    } else {
        pn_value *starts = pn_mul(b, pn_coordinates(b, planes->sizes[0], 2), pn_position(b, area));
        taps = pn_gather(b, pn_flatten(b, x), 0, pn_unsqueeze(b, pn_add(b, starts, at), 3));
    }
    pn_value *maxima = pn_reduce(b, PN_FOLD_MAX, pn_widen(b, taps), 2);
    // The highest rank goes to the last NaN, or else to the first maximum.
    taps = pn_widen(b, taps);
    at = pn_convert(b, pn_unsqueeze(b, at, 3), pn_dtype_for_ranks(b, area + 1));
    pn_value *ranks = pn_select(b, pn_eq(b, taps, maxima), pn_sub(b, pn_literal(b, at, -1), at),
                                pn_literal(b, at, -1 - (double)area));
    ranks = pn_reduce(b, PN_FOLD_MAX, pn_select(b, pn_is_nan(b, taps), at, ranks), 2);
    at = pn_max(b, ranks, pn_sub(b, pn_literal(b, ranks, -1), ranks));
    return_pooled(c, pn_convert(b, maxima, x->dtype), p);
    return_pooled(c, pn_convert(b, at, PN_I64), p);
}

// [taps, windows] along spatial axis j.
static pn_value *tap_positions(pn_builder *b, const pn_pooler *p, int j) {
    const pn_window *w = &p->window;
    pn_value *at =
        pn_tap_positions(b, w->sizes[j], w->dilations[j], p->sizes[p->first + j], w->strides[j]);
    return pn_sub(b, at, pn_position(b, w->padding[j]));
}

// [1, taps, windows]. A tap that misses the input stands in for the window's first that does not.
static pn_value *sliding_positions(pn_builder *b, const pn_value *x, const pn_pooler *p, int j) {
    int64_t size = x->sizes[p->first + j];
    if (p->window.dilations[j] > size)
        return pn_refuse(b, "a window may miss the input altogether");
    pn_value *at = tap_positions(b, p, j);
    at = pn_replace(b, at, pn_is_below(b, at, 0), (double)size);
    at = pn_select(b, pn_is_below(b, at, (double)size), at, pn_reduce(b, PN_FOLD_MIN, at, 1));
    return pn_unsqueeze(b, at, 0);
}

// The window primitive takes only floats. The CPU has no narrow integers in channels-last volumes.
static void max_pool(pn_call *c) {
    pn_builder *b = c->b;
    pn_value *x = pn_tensor_at(c, 0), *positions[PN_MAX_SPATIAL_RANK] = {0};
    pn_pooler p = sliding_at(c, 0, x, true);
    if (b->status != PN_OK) return;
    if (pn_is_float(x->dtype)) {
        pn_return_sliding_maxima(c, x, &p);
        return;
    }
    bool is_narrow = x->dtype == PN_U8 || x->dtype == PN_I8 || x->dtype == PN_I16;
    if (is_narrow ? p.format == PN_CHANNELS_LAST_3D : x->dtype != PN_I32 && x->dtype != PN_I64)
        pn_refuse(b, "cannot pool %s", pn_dtype_name(x->dtype));
    for (int j = 0; j < p.spatial_rank; j++)
        positions[j] = sliding_positions(b, x, &p, j);
    pn_return_maxima(c, x, positions, &p);
}

// Puts each of y's elements at its position within its plane, in a tensor of `sizes` that is laid
// out in the pooler's format.
static pn_value *spread(pn_builder *b, pn_scatter combine, pn_value *y, pn_value *positions,
                        const int64_t *sizes, const pn_pooler *p) {
    pn_value *zeros = pn_zeros(b, y->dtype, y->rank, sizes);
    if (b->status != PN_OK) return zeros;
    int order[PN_MAX_RANK];
    pn_format_order(p->format, y->rank, order);
    zeros = pn_permute(b, zeros, order);
    positions = as_planes(b, pn_permute(b, positions, order), p);
    y = as_planes(b, pn_permute(b, y, order), p);
    pn_value *planes = as_planes(b, zeros, p);
    if (pn_suits_combining_elements(b, planes, 1, positions))
        y = pn_combine_elements(b, combine, planes, 1, positions, y);
    else
        y = pn_combine(b, combine, pn_flatten(b, zeros), 0,
                       pn_flatten(b, pn_flat_positions(b, positions, 1, planes->sizes)),
                       pn_flatten(b, y));
    return pn_unpermute(b, pn_reshape(b, y, zeros->rank, zeros->sizes), order);
}

void pn_return_gradient_of_maxima(pn_call *c, int i, const pn_pooler *p) {
    pn_builder *b = c->b;
    pn_value *grad = pn_tensor_at(c, 0), *x = pn_tensor_at(c, 1), *positions = pn_tensor_at(c, i);
    expect_pooled(b, grad, x->dtype, p);
    expect_pooled(b, positions, PN_I64, p);
    if (!pn_is_float(x->dtype)) pn_refuse(b, "only floats have gradients");
    pn_return_in_format(c, spread(b, PN_SCATTER_ADD, grad, positions, x->sizes, p), p->format);
}

static void max_pool_backward(pn_call *c) {
    pn_pooler p = sliding_at(c, 1, pn_tensor_at(c, 1), true);
    pn_return_gradient_of_maxima(c, 7, &p);
}

// (input, indices, output_size), and for a volume a stride and a padding that are only checked.
static void max_unpool(pn_call *c) {
    pn_builder *b = c->b;
    pn_value *x = pn_tensor_at(c, 0), *positions = pn_tensor_at(c, 1);
    pn_pooler p = pn_float_pooler_of(c, 0, x);
    expect_pooled(b, positions, PN_I64, &p);
    for (int i = 2; i < (p.spatial_rank == 3 ? 5 : 3); i++)
        if (c->args[i].count != p.spatial_rank) pn_refuse(b, "a list has the wrong length");
    int64_t area = 1;
    for (int j = 0; j < p.spatial_rank && b->status == PN_OK; j++) {
        p.sizes[p.first + j] = c->args[2].integers[j];
        if (!pn_multiply(area, p.sizes[p.first + j], &area) ||
            (p.spatial_rank == 3 && c->args[3].integers[j] < 1))
            pn_refuse(b, "a size or a stride is out of range");
    }
    positions = pn_checked_indices(b, positions, area, (pn_index_rule){"max_unpool", PN_FAILED});
    pn_return_in_format(c, spread(b, PN_SCATTER_REPLACE, x, positions, p.sizes, &p), p.format);
}

// What each window's sum is divided by. From argument `i` on: count_include_pad, divisor_override.
static pn_value *divisors(pn_call *c, int i, const pn_value *x, const pn_pooler *p) {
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

// One axis at a time, from the last.
static pn_value *integer_sums(pn_builder *b, pn_value *x, const pn_pooler *p) {
    if (x->dtype != PN_I64) return pn_refuse(b, "cannot average %s", pn_dtype_name(x->dtype));
    for (int j = p->spatial_rank - 1; j >= 0 && b->status == PN_OK; j--) {
        int axis = p->first + j;
        pn_value *at = tap_positions(b, p, j), *taps = pn_gather(b, x, axis, at);
        while (at->rank < taps->rank - axis && b->status == PN_OK)
            at = pn_unsqueeze(b, at, at->rank);
        pn_value *misses = pn_ne(b, at, pn_clamp(b, at, 0, (double)x->sizes[axis] - 1));
        x = pn_reduce(b, PN_FOLD_SUM, pn_replace(b, taps, misses, 0), 1U << axis);
    }
    return pn_reshape(b, x, p->first + p->spatial_rank, p->sizes);
}

// Whole pixels are summed along one axis, and then along the other.
static bool blends_pixels(const pn_builder *b, const pn_value *x, const pn_pooler *p) {
    return has_long_pixels(p) && pn_has_kernel(b, PN_SPARSE_DOT, x->dtype);
}

static pn_taps taps_along(pn_builder *b, const pn_value *x, const pn_pooler *p, int j) {
    pn_value *at = tap_positions(b, p, j);
    return (pn_taps){at, .is_used =
                             pn_eq(b, at, pn_clamp(b, at, 0, (double)x->sizes[p->first + j] - 1))};
}

static pn_value *over_divisors(pn_builder *b, pn_value *pixels, pn_value *divisor) {
    return pn_div(b, pixels, divisor->rank ? pn_unsqueeze(b, divisor, divisor->rank) : divisor);
}

static void average_pool(pn_call *c) {
    pn_builder *b = c->b;
    pn_value *x = pn_tensor_at(c, 0);
    pn_pooler p = sliding_at(c, 0, x, false);
    if (b->status != PN_OK) return;
    if (blends_pixels(b, x, &p)) {
        pn_value *y = pn_permute(b, x, channels_last);
        for (int j = 0; j < 2; j++)
            y = pn_blend(b, y, 1 + j, taps_along(b, x, &p, j));
        return_pooled(c, pn_convert(b, over_divisors(b, y, divisors(c, 5, x, &p)), x->dtype), &p);
        return;
    }
    pn_value *sums = pn_is_float(x->dtype) ? pool(b, PN_POOL_SUM, x, &p) : integer_sums(b, x, &p);
    pn_value *means = pn_div(b, sums, divisors(c, 5, x, &p));
    pn_return_in_format(c, pn_convert(b, means, x->dtype), p.format);
}

// Summing windows is a convolution of each plane with ones, and so has that gradient.
static void average_pool_backward(pn_call *c) {
    pn_builder *b = c->b;
    pn_value *grad = pn_tensor_at(c, 0), *x = pn_tensor_at(c, 1);
    pn_pooler p = sliding_at(c, 1, x, false);
    expect_pooled(b, grad, x->dtype, &p);
    if (b->status != PN_OK) return;
    if (blends_pixels(b, x, &p)) {
        grad = pn_widen(b, pn_permute(b, grad, channels_last));
        grad = over_divisors(b, grad, divisors(c, 6, x, &p));
        for (int j = 1; j >= 0; j--)
            grad = pn_blend_gradient(b, grad, 1 + j, x->sizes[2 + j], taps_along(b, x, &p, j));
        pn_return_in_format(c, pn_unpermute(b, pn_convert(b, grad, x->dtype), channels_last),
                            p.format);
        return;
    }
    // Each plane is an image of its own.
    int rank = 2 + p.spatial_rank;
    int64_t planes = pn_product(x->sizes, p.first);
    int64_t taps[PN_MAX_RANK] = {1, 1}, from[PN_MAX_RANK] = {planes, 1},
            to[PN_MAX_RANK] = {planes, 1};
    for (int i = 0; i < p.spatial_rank; i++) {
        taps[2 + i] = p.window.sizes[i];
        from[2 + i] = grad->sizes[p.first + i];
        to[2 + i] = x->sizes[p.first + i];
    }
    pn_value *shares = pn_div(b, pn_widen(b, grad), divisors(c, 6, x, &p));
    pn_value *ones = pn_broadcast(b, pn_literal(b, shares, 1), rank, taps);
    pn_value *sums = pn_convolve(b, PN_CONVOLVE_INPUT, pn_reshape(b, shares, rank, from), ones,
                                 &(pn_convolution){p.window, .groups = 1}, to);
    sums = pn_reshape(b, sums, x->rank, x->sizes);
    pn_return_in_format(c, pn_convert(b, sums, x->dtype), p.format);
}

const pn_operator pn_pooling_operators[] = {
    {"max_pool2d_with_indices", max_pool, 2},
    {"max_pool3d_with_indices", max_pool, 3},
    {"max_pool2d_with_indices_backward", max_pool_backward, 2},
    {"max_pool3d_with_indices_backward", max_pool_backward, 3},
    {"max_unpool2d", max_unpool, 2},
    {"max_unpool3d", max_unpool, 3},
    {"avg_pool2d", average_pool, 2},
    {"avg_pool3d", average_pool, 3},
    {"avg_pool2d_backward", average_pool_backward, 2},
    {"avg_pool3d_backward", average_pool_backward, 3},
    {0},
};
