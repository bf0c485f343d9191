// Resizing images, one axis at a time. Along an axis, each output pixel is a weighted sum of a few
// input pixels, its taps. Resizing gathers the taps, and its gradient scatters to the same ones.
// Positions are rounded as on the CPU, since one bit can decide which pixel is the nearest.
#include <float.h>

#include "ir/compounds/sparse_dot.h"
#include "ops/indexing/indices.h"
#include "ops/vision/filters.h"

// An operator's flags are its number of spatial axes, one filter, and some of the rest.
enum {
    SPATIAL_RANK = 3,
    NEAREST = 0 << 2,
    NEAREST_EXACT = 1 << 2,
    LINEAR = 2 << 2,
    CUBIC = 3 << 2,
    LANCZOS = 4 << 2,
    FILTER = 7 << 2,
    ANTIALIASED = 1 << 5,
    BACKWARD = 1 << 6,
    ROW_MAJOR = 1 << 7,
};

// One axis, which goes from `size` pixels to `count`.
typedef struct resizing {
    pn_builder *b;
    unsigned filter;
    bool is_antialiased, aligns_corners;
    int64_t size, count;
    int axis;       // its place in memory order
    pn_dtype dtype; // of positions and weights
    double scale;   // input pixels for each output pixel
} resizing;

static bool is_nearest(const resizing *r) { return r->filter <= NEAREST_EXACT; }
static int radius_of(const resizing *r) {
    return r->filter == LINEAR ? 1 : r->filter == CUBIC ? 2 : 3;
}

static double rounded(const resizing *r, double x) { return r->dtype == PN_F32 ? (float)x : x; }
static pn_value *number(const resizing *r, double x) {
    return pn_scalar(r->b, r->dtype, pn_real(x));
}

static pn_value *counting(const resizing *r, int64_t count, int trailing) {
    return pn_convert(r->b, pn_coordinates(r->b, count, trailing), r->dtype);
}

static pn_value *centres_of(const resizing *r) {
    return pn_plus(r->b, counting(r, r->count, 0), 0.5);
}

// Where each output pixel lies among the input's. The CPU's fused multiply-add rounds once, and so
// does this sum: the scale's leading bits are so few that their product is exact.
static pn_value *sources_of(const resizing *r) {
    pn_builder *b = r->b;
    if (r->aligns_corners) return pn_mul(b, counting(r, r->count, 0), number(r, r->scale));
    int digits = r->dtype == PN_F32 ? FLT_MANT_DIG : DBL_MANT_DIG, exponent;
    int bits = digits - 2 - ilogb((double)r->count);
    double fraction = frexp(r->scale, &exponent);
    double leading = ldexp(floor(ldexp(fraction, bits)), exponent - bits);
    pn_value *centres = centres_of(r);
    pn_value *coarse = pn_plus(b, pn_mul(b, centres, number(r, leading)), -0.5);
    return pn_add(b, coarse, pn_mul(b, centres, number(r, r->scale - leading)));
}

static pn_value *filtered(const resizing *r, pn_value *offsets) {
    pn_value *x = pn_abs(r->b, offsets);
    if (r->filter == LINEAR) return pn_linear_filter(r->b, x);
    if (r->filter == LANCZOS) return pn_lanczos_filter(r->b, x);
    return pn_cubic_filter(r->b, x, r->is_antialiased ? pn_keys_cubic : pn_opencv_cubic);
}

// Two or four neighbours.
static pn_taps plain_taps(const resizing *r) {
    pn_builder *b = r->b;
    pn_value *sources = sources_of(r);
    if (r->filter == LINEAR) sources = pn_max(b, sources, pn_literal(b, sources, 0));
    pn_value *floors = pn_min(b, pn_floor(b, sources), pn_literal(b, sources, (double)r->size - 1));
    pn_value *fractions = pn_clamp(b, pn_sub(b, sources, floors), 0, 1);
    pn_value *steps = pn_plus(b, counting(r, 2 * radius_of(r), 1), 1 - radius_of(r));
    return (pn_taps){pn_add(b, pn_convert(b, floors, PN_I64), pn_convert(b, steps, PN_I64)),
                     filtered(r, pn_sub(b, steps, fractions))};
}

// The filter widens as the image shrinks. It is cut off at the edges, and made to sum to one.
static pn_taps antialiased_taps(const resizing *r) {
    pn_builder *b = r->b;
    double stretch = fmax(r->scale, 1), reach = rounded(r, radius_of(r) * stretch);
    int64_t longest = (int64_t)fmin(2 * ceil(reach) + 1, (double)r->size);
    pn_value *centres = pn_mul(b, centres_of(r), number(r, r->scale));
    pn_value *first = pn_floor(b, pn_plus(b, pn_sub(b, centres, number(r, reach)), 0.5));
    pn_value *end = pn_floor(b, pn_plus(b, pn_add(b, centres, number(r, reach)), 0.5));
    pn_value *at = pn_clamp(b, first, 0, (double)r->size);
    at = pn_add(b, at, counting(r, longest, 1));
    pn_value *is_used = pn_lt(b, at, pn_clamp(b, end, 0, (double)r->size));
    pn_value *offsets = pn_mul(b, pn_plus(b, pn_sub(b, at, centres), 0.5), number(r, 1 / stretch));
    pn_value *weights = pn_select(b, is_used, filtered(r, offsets), pn_literal(b, at, 0));
    pn_value *totals = pn_reduce(b, PN_FOLD_SUM, weights, 1);
    weights = pn_div(b, weights, pn_replace(b, totals, pn_equals(b, totals, 0), 1));
    return (pn_taps){pn_convert(b, at, PN_I64), weights, is_used};
}

static pn_taps taps_of(const resizing *r) {
    return r->is_antialiased ? antialiased_taps(r) : plain_taps(r);
}

// Taps that an edge clamps to one pixel become one tap.
static pn_taps merged(const resizing *r, const pn_taps *t) {
    pn_builder *b = r->b;
    pn_value *at = pn_clamp(b, t->positions, 0, (double)r->size - 1);
    pn_value *first = pn_slice(b, at, 0, 0, 1);
    pn_value *slots = pn_flat_positions(b, pn_sub(b, at, first), 0, at->sizes);
    pn_value *weights = pn_zeros(b, r->dtype, 1, &at->count);
    weights = pn_accumulate(b, weights, 0, slots, t->weights);
    return (pn_taps){pn_add(b, first, pn_coordinates(b, at->sizes[0], 1)),
                     pn_reshape(b, weights, at->rank, at->sizes)};
}

// Bytes are blended in fixed point, with as many fractional bits as keep every weight in an int16.
static pn_value *blend_bytes(const resizing *r, pn_value *x) {
    enum { MOST_BITS = 22 };
    pn_builder *b = r->b;
    pn_taps t = taps_of(r);
    if (!r->is_antialiased) t = merged(r, &t);
    pn_value *two = pn_constant(b, PN_I32, pn_integer(2));
    pn_value *units = pn_shift_left(b, two, pn_convert(b, pn_iota(b, MOST_BITS), PN_I32));
    pn_value *largest = pn_reduce(b, PN_FOLD_MAX, pn_flatten(b, t.weights), 1);
    largest = pn_mul(b, largest, pn_convert(b, units, r->dtype));
    pn_value *fits = pn_convert(b, pn_is_below(b, largest, INT16_MAX + 0.5), PN_I32);
    pn_value *bits = pn_reshape(b, pn_reduce(b, PN_FOLD_SUM, fits, 1), 0, NULL);
    pn_value *unit = pn_shift_left(b, pn_literal(b, bits, 1), bits);
    pn_value *scaled = pn_mul(b, t.weights, pn_convert(b, unit, r->dtype));
    pn_value *half = pn_replace(b, pn_literal(b, scaled, 0.5), pn_is_below(b, scaled, 0), -0.5);
    t.weights = pn_convert(b, pn_add(b, scaled, half), PN_I32);
    pn_value *sums = pn_add(b, pn_blend(b, x, r->axis, t), pn_div(b, unit, two));
    return pn_convert(b, pn_clamp(b, pn_shift_right(b, sums, bits), 0, UINT8_MAX), PN_U8);
}

static pn_value *nearest_positions(const resizing *r, bool is_generic) {
    pn_builder *b = r->b;
    pn_value *at = r->filter == NEAREST ? counting(r, r->count, 0) : centres_of(r);
    at = is_generic && r->filter == NEAREST_EXACT ? pn_plus(b, sources_of(r), 0.5)
                                                  : pn_mul(b, at, number(r, r->scale));
    at = pn_clamp(b, pn_convert(b, at, PN_F32), 0, (double)r->size);
    return pn_flatten(b, pn_convert(b, at, PN_I64));
}

// The whole call: the shapes on the input's side and on the output's, whichever way it goes.
typedef struct request {
    int rank, order[PN_MAX_RANK];
    int64_t input[PN_MAX_RANK], output[PN_MAX_RANK];
    pn_dtype dtype;
    pn_memory_format format;
    // The CPU has two kernels for the nearest pixel, which round differently. The generic one
    // serves the forward pass, unless the image is small or has many channels last.
    bool is_generic;
} request;

static bool takes_dtype(unsigned flags, pn_dtype dtype) {
    if (dtype != PN_U8) return pn_is_float(dtype) && !(flags & ANTIALIASED && pn_is_half(dtype));
    return !(flags & BACKWARD) &&
           ((flags & FILTER) <= NEAREST_EXACT || (flags & SPATIAL_RANK) == 2);
}

static bool has_many_channels_last(const pn_tensor *x) {
    int64_t stride = x->sizes[1];
    for (int i = x->rank - 1; i >= 0; i--) {
        if (x->sizes[i] > 1 && x->strides[i] != (i == 1 ? 1 : stride)) return false;
        if (i != 1) stride *= x->sizes[i];
    }
    return x->rank > 3 && x->sizes[1] > 3;
}

// (input, output_size, ...) or (grad, output_size, input_size, ...)
static request request_of(pn_call *c, const pn_value *x) {
    unsigned flags = c->op->flags;
    bool is_backward = flags & BACKWARD;
    request q = {.rank = 2 + (int)(flags & SPATIAL_RANK), .dtype = x->dtype};
    if (x->rank != q.rank || !takes_dtype(flags, x->dtype) || c->args[1].count != q.rank - 2 ||
        (is_backward && c->args[2].count != q.rank)) {
        pn_refuse(c->b, "cannot resize a tensor of this shape and dtype");
        return q;
    }
    for (int i = 0; i < q.rank; i++) {
        q.input[i] = is_backward ? c->args[2].integers[i] : x->sizes[i];
        q.output[i] = i < 2 ? q.input[i] : c->args[1].integers[i - 2];
        if (i > 0 && (pn_least(q.input[i], q.output[i]) < 1 ||
                      pn_greatest(q.input[i], q.output[i]) > INT32_MAX))
            pn_refuse(c->b, "a size is out of range");
    }
    if (is_backward && !pn_has_shape(x, q.rank, q.output))
        pn_refuse(c->b, "the gradient does not match");
    if (c->b->status != PN_OK) return q;
    q.format = pn_suggested_format(&c->args[0]);
    pn_format_order(q.format, q.rank, q.order);
    q.is_generic = !is_backward && !has_many_channels_last(&c->args[0].tensor) &&
                   !(q.rank == 4 && q.output[2] + q.output[3] <= 128);
    return q;
}

// Whether the CPU copies an axis that keeps its size, even if the scale factor is not quite 1.
static bool ignores_scale(unsigned flags, const request *q) {
    unsigned filter = flags & FILTER;
    if (filter <= NEAREST_EXACT) return filter == NEAREST && !q->is_generic;
    if (flags & ANTIALIASED) return !(flags & BACKWARD);
    if (filter == LINEAR) return true;
    if (flags & BACKWARD) return q->input[2] == q->output[2] && q->input[3] == q->output[3];
    return q->dtype == PN_U8;
}

// After the sizes come align_corners, unless the filter is a nearest one, and the scale factors.
static resizing resizing_of(pn_call *c, const request *q, int axis) {
    unsigned flags = c->op->flags;
    resizing r = {c->b,
                  flags & FILTER,
                  flags & ANTIALIASED,
                  .size = q->input[axis],
                  .count = q->output[axis],
                  .axis = axis - (q->format != PN_CONTIGUOUS)};
    int next = flags & BACKWARD ? 3 : 2;
    if (!is_nearest(&r)) r.aligns_corners = pn_flag_at(c, next++);
    bool is_wide = is_nearest(&r) ? q->dtype == PN_F64 && q->is_generic
                                  : q->dtype == PN_F64 || q->dtype == PN_U8;
    r.dtype = is_wide ? PN_F64 : PN_F32;
    double factor = pn_real_at(c, next + axis - 2, 0), size = (double)r.size;
    double count = (double)r.count;
    if (r.aligns_corners)
        r.scale = r.count > 1 ? (size - 1) / (count - 1) : 0;
    else
        r.scale = factor > 0 ? 1 / factor : size / count;
    if (r.count == r.size && ignores_scale(flags, q)) r.scale = 1;
    if (r.count == 2 * r.size && r.filter == NEAREST && !q->is_generic) r.scale = 0.5;
    if (r.scale > INT32_MAX) pn_refuse(c->b, "the scale factor is too small");
    r.scale = rounded(&r, r.scale);
    return r;
}

// Pixels of the last axis move one by one, so it goes when the image is smallest. Bytes are rounded
// after each axis, and must keep the CPU's order.
static int axis_at_step(const request *q, int step) {
    int last = q->rank - 1;
    return q->output[last] < q->input[last] && q->dtype != PN_U8 ? 2 + step : last - step;
}

static bool is_identity(const resizing *r) { return r->count == r->size && r->scale == 1; }

static void return_resized(pn_call *c, const request *q, pn_value *x) {
    x = pn_unpermute(c->b, pn_convert(c->b, x, q->dtype), q->order);
    pn_return_in_format(c, x, c->op->flags & ROW_MAJOR ? PN_CONTIGUOUS : q->format);
}

static void resize(pn_call *c) {
    pn_builder *b = c->b;
    pn_value *x = pn_tensor_at(c, 0);
    request q = request_of(c, x);
    if (b->status != PN_OK) return;
    x = pn_permute(b, x, q.order);
    for (int step = 0; step < q.rank - 2 && b->status == PN_OK; step++) {
        resizing r = resizing_of(c, &q, axis_at_step(&q, step));
        if (is_identity(&r)) continue;
        if (is_nearest(&r)) {
            x = pn_gather(b, x, r.axis, nearest_positions(&r, q.is_generic));
        } else if (q.dtype == PN_U8) {
            x = blend_bytes(&r, x);
        } else {
            x = pn_blend(b, x, r.axis, taps_of(&r));
        }
    }
    return_resized(c, &q, x);
}

static void resize_backward(pn_call *c) {
    pn_builder *b = c->b;
    pn_value *grad = pn_tensor_at(c, 0);
    request q = request_of(c, grad);
    if (b->status != PN_OK) return;
    grad = pn_permute(b, grad, q.order);
    for (int step = q.rank - 3; step >= 0 && b->status == PN_OK; step--) {
        resizing r = resizing_of(c, &q, axis_at_step(&q, step));
        if (is_identity(&r)) continue;
        pn_taps t = is_nearest(&r)
                        ? (pn_taps){pn_unsqueeze(b, nearest_positions(&r, q.is_generic), 0)}
                        : taps_of(&r);
        grad = pn_blend_gradient(b, grad, r.axis, r.size, t);
    }
    return_resized(c, &q, grad);
}

#define WITH_BACKWARD(name, flags, backward_flags)                                                 \
    {name, resize, flags}, {                                                                       \
        name "_backward", resize_backward, (flags) | BACKWARD | (backward_flags)                   \
    }

const pn_operator pn_resampling_operators[] = {
    WITH_BACKWARD("upsample_nearest1d", 1 | NEAREST, 0),
    WITH_BACKWARD("upsample_nearest2d", 2 | NEAREST, 0),
    WITH_BACKWARD("upsample_nearest3d", 3 | NEAREST, ROW_MAJOR),
    WITH_BACKWARD("_upsample_nearest_exact1d", 1 | NEAREST_EXACT, 0),
    WITH_BACKWARD("_upsample_nearest_exact2d", 2 | NEAREST_EXACT, 0),
    WITH_BACKWARD("_upsample_nearest_exact3d", 3 | NEAREST_EXACT, ROW_MAJOR),
    WITH_BACKWARD("upsample_linear1d", 1 | LINEAR, 0),
    WITH_BACKWARD("upsample_bilinear2d", 2 | LINEAR, 0),
    WITH_BACKWARD("upsample_trilinear3d", 3 | LINEAR, 0),
    WITH_BACKWARD("upsample_bicubic2d", 2 | CUBIC, ROW_MAJOR),
    WITH_BACKWARD("_upsample_bilinear2d_aa", 2 | LINEAR | ANTIALIASED, 0),
    WITH_BACKWARD("_upsample_bicubic2d_aa", 2 | CUBIC | ANTIALIASED, ROW_MAJOR),
    WITH_BACKWARD("_upsample_lanczos2d_aa", 2 | LANCZOS | ANTIALIASED, ROW_MAJOR),
    {0},
};
