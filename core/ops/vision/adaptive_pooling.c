// Pooling to a given size. The windows differ in length or in spacing, so their taps are gathered.
#include "ir/compounds/sparse_dot.h"
#include "ir/formulas.h"
#include "ops/vision/pooling.h"

// Window o of n covers floor(o * size / n) up to ceil((o + 1) * size / n).
typedef struct spans {
    pn_taps taps; // a shorter window repeats its last position, unused
    pn_value *lengths;
} spans;

static spans adaptive_spans(pn_builder *b, int64_t size, int64_t count) {
    int64_t longest = pn_least(pn_divide_up(size, count) + (size % count != 0), size);
    pn_value *n = pn_position(b, count),
             *scaled = pn_mul(b, pn_iota(b, count), pn_position(b, size));
    pn_value *start = pn_div(b, scaled, n);
    pn_value *end = pn_div(b, pn_add(b, scaled, pn_position(b, size + count - 1)), n);
    pn_value *positions = pn_add(b, start, pn_coordinates(b, longest, 1));
    pn_value *last = pn_sub(b, end, pn_position(b, 1));
    return (spans){{pn_min(b, positions, last), .is_used = pn_lt(b, positions, end)},
                   pn_sub(b, end, start)};
}

// x has a slice for each window along the axis.
static pn_value *over_lengths(pn_builder *b, pn_value *x, int axis, const spans *s) {
    pn_value *lengths = pn_convert(b, s->lengths, x->dtype);
    for (int i = axis + 1; i < x->rank; i++)
        lengths = pn_unsqueeze(b, lengths, 1);
    return pn_div(b, x, lengths);
}

// Reads the output size from argument `i`.
static void read_sizes(pn_call *c, int i, pn_pooler *p, int64_t least) {
    if (c->args[i].count != p->spatial_rank)
        pn_refuse(c->b, "the output size has the wrong length");
    for (int j = 0; j < p->spatial_rank && c->b->status == PN_OK; j++) {
        int64_t count = p->sizes[p->first + j] = c->args[i].integers[j];
        if (count < least || count > INT32_MAX) pn_refuse(c->b, "the output size is out of range");
    }
}

static pn_value *average_along(pn_builder *b, pn_value *x, int axis, int64_t count) {
    if (count == 0 || count == x->sizes[axis]) return pn_slice(b, x, axis, 0, count);
    spans s = adaptive_spans(b, x->sizes[axis], count);
    return over_lengths(b, pn_blend(b, x, axis, s.taps), axis, &s);
}

static void adaptive_average_pool(pn_call *c) {
    pn_builder *b = c->b;
    pn_value *x = pn_tensor_at(c, 0);
    pn_pooler p = pn_float_pooler_of(c, 0, x);
    read_sizes(c, 1, &p, 0);
    int order[PN_MAX_RANK];
    pn_format_order(p.format, x->rank, order);
    pn_value *y = pn_permute(b, x, order);
    for (int i = 0; i < x->rank && b->status == PN_OK; i++)
        y = average_along(b, y, i, p.sizes[order[i]]);
    pn_return_in_format(c, pn_unpermute(b, pn_convert(b, y, x->dtype), order), p.format);
}

static void adaptive_average_pool_backward(pn_call *c) {
    pn_builder *b = c->b;
    pn_value *grad = pn_tensor_at(c, 0), *x = pn_tensor_at(c, 1);
    pn_pooler p = pn_float_pooler_of(c, 1, x);
    if (grad->rank != x->rank || grad->dtype != x->dtype)
        pn_refuse(b, "the gradient does not match");
    int order[PN_MAX_RANK];
    pn_format_order(p.format, x->rank, order);
    grad = pn_widen(b, pn_permute(b, grad, order));
    for (int i = x->rank - 1; i >= 0 && b->status == PN_OK; i--) {
        int64_t count = grad->sizes[i], size = x->sizes[order[i]];
        if (count == size) continue;
        if (order[i] < p.first || count == 0) {
            pn_refuse(b, "the gradient does not match");
            return;
        }
        spans s = adaptive_spans(b, size, count);
        grad = pn_blend_gradient(b, over_lengths(b, grad, i, &s), i, size, s.taps);
    }
    pn_return_in_format(c, pn_unpermute(b, pn_convert(b, grad, x->dtype), order), p.format);
}

static void adaptive_max_pool(pn_call *c) {
    pn_builder *b = c->b;
    pn_value *x = pn_tensor_at(c, 0), *positions[PN_MAX_SPATIAL_RANK] = {0};
    pn_pooler p = pn_float_pooler_of(c, 0, x);
    read_sizes(c, 1, &p, 0);
    if (b->status != PN_OK) return;
    if (pn_product(p.sizes + p.first, p.spatial_rank) == 0) {
        pn_return(c, pn_zeros(b, x->dtype, x->rank, p.sizes));
        pn_return(c, pn_zeros(b, PN_I64, x->rank, p.sizes));
        return;
    }
    bool slides = true;
    for (int j = 0; j < p.spatial_rank; j++) {
        int64_t size = x->sizes[p.first + j], count = p.sizes[p.first + j];
        // With one position left over, each window overlaps the next by one.
        slides &= size >= count && size % count <= 1;
        p.window.sizes[j] = pn_divide_up(size, count);
        p.window.strides[j] = size / count;
        p.window.dilations[j] = 1;
        positions[j] = pn_unsqueeze(b, adaptive_spans(b, size, count).taps.positions, 0);
    }
    if (slides)
        pn_return_sliding_maxima(c, x, &p);
    else
        pn_return_maxima(c, x, positions, &p);
}

static void adaptive_max_pool_backward(pn_call *c) {
    pn_value *grad = pn_tensor_at(c, 0), *x = pn_tensor_at(c, 1);
    pn_pooler p = pn_float_pooler_of(c, 1, x);
    if (grad->rank != x->rank) pn_refuse(c->b, "the gradient does not match");
    for (int axis = p.first; axis < x->rank && c->b->status == PN_OK; axis++)
        if ((p.sizes[axis] = grad->sizes[axis]) == 0) pn_refuse(c->b, "the gradient is empty");
    pn_return_gradient_of_maxima(c, 2, &p);
}

// Graham, "Fractional max-pooling" (2014). Reads (input, kernel_size, output_size) from `i` on.
static pn_pooler fractional_at(pn_call *c, int i, const pn_value *x) {
    pn_pooler p = pn_float_pooler_of(c, i, x);
    p.format = PN_CONTIGUOUS;
    read_sizes(c, i + 2, &p, 1);
    if (c->args[i + 1].count != p.spatial_rank) pn_refuse(c->b, "the window has the wrong length");
    for (int j = 0; j < p.spatial_rank && c->b->status == PN_OK; j++) {
        int64_t taps = p.window.sizes[j] = c->args[i + 1].integers[j];
        // The CPU wants a volume to have one position to spare.
        int64_t room = x->sizes[p.first + j] - p.sizes[p.first + j] + (p.spatial_rank == 2);
        if (taps < 1 || taps > room) pn_refuse(c->b, "the windows do not fit the input");
    }
    return p;
}

// [planes, 1, count]: the windows are evenly spaced up to `last`, but for each plane's random
// phase.
static pn_value *fractional_starts(pn_builder *b, pn_value *phases, int64_t count, int64_t last) {
    pn_dtype dtype = phases->dtype;
    pn_value *i = pn_iota(b, count), *end = pn_position(b, last);
    pn_value *gaps = pn_position(b, pn_greatest(count - 1, 1));
    pn_value *step =
        pn_rounded(b, pn_div(b, pn_rounded(b, end, dtype), pn_rounded(b, gaps, dtype)), dtype);
    phases = pn_widen(b, phases);
    pn_value *at = pn_rounded(b, pn_add(b, pn_rounded(b, i, dtype), phases), dtype);
    at = pn_convert(b, pn_rounded(b, pn_mul(b, at, step), dtype), PN_I64);
    at = pn_sub(b, at, pn_slice(b, at, 2, 0, 1));
    at = pn_select(b, pn_equals(b, i, (double)count - 1), end, at);
    return pn_checked_indices(b, at, last + 1, (pn_index_rule){"fractional_max_pool", PN_FAILED});
}

static void fractional_max_pool(pn_call *c) {
    pn_builder *b = c->b;
    pn_value *x = pn_tensor_at(c, 0), *samples = pn_tensor_at(c, 3);
    pn_pooler p = fractional_at(c, 0, x);
    if (b->status != PN_OK) return;
    int64_t images = p.first == 2 ? x->sizes[0] : 1, channels = x->sizes[p.first - 1];
    samples = pn_slice(b, samples, 0, 0, images);
    if (samples->dtype != x->dtype ||
        !pn_has_shape(samples, PN_SIZES(images, channels, p.spatial_rank)))
        pn_refuse(b, "the random samples do not match the input");
    samples = pn_reshape(b, samples, PN_SIZES(images * channels, 1, p.spatial_rank));
    pn_value *positions[PN_MAX_SPATIAL_RANK] = {0};
    for (int j = 0; j < p.spatial_rank; j++) {
        // An image's samples are for its width first.
        pn_value *phases = pn_slice(b, samples, 2, p.spatial_rank == 2 ? 1 - j : j, 1);
        int64_t taps = p.window.sizes[j], last = x->sizes[p.first + j] - taps;
        pn_value *starts = fractional_starts(b, phases, p.sizes[p.first + j], last);
        positions[j] = pn_add(b, starts, pn_coordinates(b, taps, 1));
    }
    pn_return_maxima(c, x, positions, &p);
}

static void fractional_max_pool_backward(pn_call *c) {
    pn_pooler p = fractional_at(c, 1, pn_tensor_at(c, 1));
    pn_return_gradient_of_maxima(c, 4, &p);
}

const pn_operator pn_adaptive_pooling_operators[] = {
    {"_adaptive_avg_pool2d", adaptive_average_pool, 2},
    {"_adaptive_avg_pool3d", adaptive_average_pool, 3},
    {"_adaptive_avg_pool2d_backward", adaptive_average_pool_backward, 2},
    {"_adaptive_avg_pool3d_backward", adaptive_average_pool_backward, 3},
    {"adaptive_max_pool2d", adaptive_max_pool, 2},
    {"adaptive_max_pool3d", adaptive_max_pool, 3},
    {"adaptive_max_pool2d_backward", adaptive_max_pool_backward, 2},
    {"adaptive_max_pool3d_backward", adaptive_max_pool_backward, 3},
    {"fractional_max_pool2d", fractional_max_pool, 2},
    {"fractional_max_pool3d", fractional_max_pool, 3},
    {"fractional_max_pool2d_backward", fractional_max_pool_backward, 2},
    {"fractional_max_pool3d_backward", fractional_max_pool_backward, 3},
    {0},
};
