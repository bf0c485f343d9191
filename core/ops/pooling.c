// Pooling over the last two or three axes; an operator's flags say how many. All the axes before
// them become one axis of planes, which is what the window primitive takes.
#include "ops/indices.h"

typedef struct pooling {
    int spatial_rank, first; // the first spatial axis
    pn_window window;
    int64_t sizes[PN_MAX_RANK]; // of the pooled tensor
    pn_memory_format format;
} pooling;

// All but the window and the spatial sizes. Only the batch may be empty.
static pooling pooling_of(pn_call *c, int i, const pn_value *x) {
    pooling p = {.spatial_rank = (int)c->op->flags, .first = x->rank - (int)c->op->flags};
    if ((p.first != 1 && p.first != 2) || !pn_is_float(x->dtype) ||
        pn_product(x->sizes + p.first - 1, p.spatial_rank + 1) == 0)
        pn_refuse(c->b, "cannot pool a tensor of this shape and dtype");
    for (int axis = 0; axis < p.first; axis++)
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

const pn_operator pn_pooling_operators[] = {
    {"max_pool2d_with_indices", max_pool, 2},
    {"max_pool3d_with_indices", max_pool, 3},
    {"max_pool2d_with_indices_backward", max_pool_backward, 2},
    {"max_pool3d_with_indices_backward", max_pool_backward, 3},
    {0},
};
