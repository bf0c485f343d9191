// Sampling images and volumes at the points of a grid. Along each axis a point has one, two or four
// neighbours, and their combinations are its taps. All the pixels of the batch form one table, so
// sampling is one gather, and the input's gradient one scatter.
#include "ir/compounds/compound.h"
#include "ir/compounds/sparse_dot.h"
#include "ops/indexing/indices.h"
#include "ops/indexing/merged.h"
#include "ops/vision/filters.h"

// PyTorch's values for `interpolation_mode` and `padding_mode`.
enum { LINEAR, NEAREST, CUBIC };
enum { ZEROS, BORDER, REFLECTION };

// Values broadcast to [taps..., points], with an axis of taps for each spatial one.
typedef struct neighbours {
    pn_value *positions, *is_inside;
    pn_value *weights;
    pn_value *slopes; // of the weights, with respect to the grid
} neighbours;

typedef struct sampling {
    pn_builder *b;
    int64_t mode, padding;
    bool aligns_corners;
    int spatial_rank;
    pn_value *x, *grid;
    int64_t sizes[PN_MAX_RANK]; // of the result
    // The table is [pixels, channels] or [channels, pixels]: which of the two axes is the pixels',
    // and the order of an image's axes that flattens to it.
    int pixel_axis, order[PN_MAX_RANK];
    neighbours along[PN_MAX_SPATIAL_RANK];
    pn_value *positions, *is_inside, *weights; // of the taps
} sampling;

// A coordinate in pixels, and its derivative with respect to the grid.
typedef struct coordinate {
    pn_value *at, *slope;
} coordinate;

static coordinate reflected(const sampling *s, coordinate x, double size) {
    pn_builder *b = s->b;
    double edge = s->aligns_corners ? 0 : -0.5, period = 2 * (size - s->aligns_corners);
    if (period == 0)
        return (coordinate){pn_zeros(b, x.at->dtype, x.at->rank, x.at->sizes), x.slope};
    pn_value *from_edge = pn_plus(b, x.at, -edge), *whole = pn_literal(b, x.at, period);
    pn_value *out = pn_rem(b, pn_abs(b, from_edge), whole), *back = pn_sub(b, whole, out);
    pn_value *flips = pn_xor(b, pn_gt(b, out, back), pn_is_below(b, from_edge, 0));
    return (coordinate){pn_plus(b, pn_min(b, out, back), edge),
                        pn_select(b, flips, pn_neg(b, x.slope), x.slope)};
}

// The CPU sends NaN to the first pixel of an image, and to the last of a volume.
static coordinate padded(const sampling *s, coordinate x, double size) {
    pn_builder *b = s->b;
    if (s->padding == ZEROS) return x;
    if (s->padding == REFLECTION) x = reflected(s, x, size);
    pn_value *at = pn_replace(b, x.at, pn_is_nan(b, x.at), s->spatial_rank == 2 ? 0 : size);
    pn_value *moves = pn_and(b, pn_is_above(b, at, 0), pn_is_below(b, at, size - 1));
    return (coordinate){pn_clamp(b, at, 0, size - 1),
                        pn_select(b, moves, x.slope, pn_literal(b, at, 0))};
}

// The grid lists a point's coordinates from the last axis to the first, each from -1 to 1.
static coordinate coordinate_of(const sampling *s, int axis, double size) {
    pn_builder *b = s->b;
    pn_value *at = pn_slice(b, s->grid, s->spatial_rank + 1, s->spatial_rank - 1 - axis, 1);
    at = pn_plus(b, pn_widen(b, pn_flatten(b, at)), 1);
    pn_value *slope = pn_literal(b, at, (size - s->aligns_corners) / 2);
    at = pn_mul(b, at, slope);
    return (coordinate){s->aligns_corners ? at : pn_plus(b, at, -0.5), slope};
}

static neighbours neighbours_of(const sampling *s, int axis) {
    pn_builder *b = s->b;
    double size = (double)s->x->sizes[2 + axis];
    coordinate x = coordinate_of(s, axis, size);
    // A cubic's neighbours are padded one by one instead.
    if (s->mode != CUBIC) x = padded(s, x, size);
    int count = s->mode == NEAREST ? 1 : s->mode == LINEAR ? 2 : 4;
    pn_value *steps = pn_convert(b, pn_coordinates(b, count, s->spatial_rank - axis), x.at->dtype);
    if (s->mode == CUBIC) steps = pn_plus(b, steps, -1);
    pn_value *start = s->mode == NEAREST ? pn_round(b, x.at) : pn_floor(b, x.at);
    pn_value *at = pn_add(b, start, steps);
    neighbours n = {0};
    if (s->mode != NEAREST) {
        pn_value *distances = pn_abs(b, pn_sub(b, steps, pn_sub(b, x.at, start)));
        pn_value *receding = pn_select(b, pn_is_above(b, steps, 0), pn_neg(b, x.slope), x.slope);
        n.weights = s->mode == LINEAR ? pn_linear_filter(b, distances)
                                      : pn_cubic_filter(b, distances, pn_opencv_cubic);
        n.slopes = pn_mul(b, receding,
                          s->mode == LINEAR ? pn_literal(b, at, -1)
                                            : pn_cubic_filter_slope(b, distances, pn_opencv_cubic));
    }
    if (s->mode == CUBIC) at = padded(s, (coordinate){at, x.slope}, size).at;
    n.is_inside = pn_and(b, pn_is_above(b, at, -1), pn_is_below(b, at, size));
    n.positions = pn_convert(b, pn_select(b, n.is_inside, at, pn_literal(b, at, 0)), PN_I64);
    return n;
}

static void find_taps(sampling *s) {
    pn_builder *b = s->b;
    int64_t images = s->sizes[0], points = pn_product(s->sizes + 2, s->spatial_rank);
    s->positions = pn_broadcast(b, pn_coordinates(b, images, 1), PN_SIZES(images, points));
    s->positions = pn_flatten(b, s->positions);
    for (int axis = 0; axis < s->spatial_rank; axis++) {
        neighbours n = s->along[axis] = neighbours_of(s, axis);
        s->positions = pn_mul(b, s->positions, pn_position(b, s->x->sizes[2 + axis]));
        s->positions = pn_add(b, s->positions, n.positions);
        s->is_inside = axis == 0 ? n.is_inside : pn_and(b, s->is_inside, n.is_inside);
        if (n.weights) s->weights = axis == 0 ? n.weights : pn_mul(b, s->weights, n.weights);
    }
}

// Reads (input, grid, interpolation_mode, padding_mode, align_corners) from argument `i` on.
static sampling sampling_at(pn_call *c, int i) {
    enum { MANY_CHANNELS = 16 };
    sampling s = {c->b, pn_integer_at(c, i + 2, 0), pn_integer_at(c, i + 3, 0),
                  pn_flag_at(c, i + 4), (int)c->op->flags};
    pn_value *x = s.x = pn_tensor_at(c, i), *grid = s.grid = pn_tensor_at(c, i + 1);
    int rank = s.spatial_rank + 2;
    if (x->rank != rank || grid->rank != rank || !pn_is_float(x->dtype) ||
        grid->dtype != x->dtype || grid->sizes[0] != x->sizes[0] ||
        grid->sizes[rank - 1] != s.spatial_rank || pn_product(x->sizes + 2, s.spatial_rank) == 0 ||
        s.mode < LINEAR || s.mode > (s.spatial_rank == 2 ? CUBIC : NEAREST) || s.padding < ZEROS ||
        s.padding > REFLECTION) {
        pn_refuse(c->b, "cannot sample this input with this grid");
        return s;
    }
    for (int axis = 0; axis < rank; axis++)
        s.sizes[axis] = axis < 2 ? x->sizes[axis] : grid->sizes[axis - 1];
    // Many channels are best moved together, and a few are best kept out of the inner loops.
    s.pixel_axis = x->sizes[1] < MANY_CHANNELS;
    for (int axis = 0; axis < rank; axis++)
        s.order[axis] = axis < 2 ? 1 - axis : axis;
    if (s.pixel_axis == 0) pn_format_order(PN_CHANNELS_LAST, rank, s.order);
    find_taps(&s);
    return s;
}

static int64_t pixels_of(const sampling *s, const pn_value *images) {
    return images->sizes[0] * pn_product(images->sizes + 2, s->spatial_rank);
}

static pn_value *with_table_shape(const sampling *s, pn_value *x, int64_t pixels) {
    int64_t sizes[2] = {s->x->sizes[1], s->x->sizes[1]};
    sizes[s->pixel_axis] = pixels;
    return pn_reshape(s->b, x, 2, sizes);
}

static pn_value *as_table(const sampling *s, pn_value *images) {
    return with_table_shape(s, pn_permute(s->b, images, s->order), pixels_of(s, images));
}

static pn_value *as_images(const sampling *s, pn_value *table, const int64_t *sizes) {
    int64_t arranged[PN_MAX_RANK];
    for (int axis = 0; axis < s->x->rank; axis++)
        arranged[axis] = sizes[s->order[axis]];
    table = pn_reshape(s->b, pn_convert(s->b, table, s->x->dtype), s->x->rank, arranged);
    return pn_unpermute(s->b, table, s->order);
}

// Gathering gives [taps..., points, channels] or [channels, taps..., points].

static unsigned tap_axes(const sampling *s) { return (1U << s->spatial_rank) - 1; }

static pn_value *for_each_channel(const sampling *s, pn_value *x) {
    return s->pixel_axis == 0 ? pn_unsqueeze(s->b, x, x->rank) : x;
}

static pn_value *for_each_tap(const sampling *s, pn_value *table) {
    for (int i = 0; i < s->spatial_rank; i++)
        table = pn_unsqueeze(s->b, table, s->pixel_axis);
    return table;
}

static pn_value *zero_outside(const sampling *s, pn_value *x) {
    return pn_select(s->b, for_each_channel(s, s->is_inside), x, pn_literal(s->b, x, 0));
}

// Without making the table, if that would cost more than the taps do.
static pn_value *gathered(const sampling *s) {
    int first = s->pixel_axis, last = first + s->spatial_rank;
    return pn_gather_merged(
        s->b, (pn_merged_axes){pn_permute(s->b, s->x, s->order), first, last, s->positions});
}

// As [taps, points]. NULL stays NULL.
static pn_value *by_tap(const sampling *s, pn_value *x) {
    const pn_value *all = s->positions;
    if (!x || s->b->status != PN_OK) return x;
    return pn_reshape(s->b, pn_broadcast(s->b, x, all->rank, all->sizes),
                      PN_SIZES(pn_product(all->sizes, all->rank - 1), all->sizes[all->rank - 1]));
}

static pn_taps taps_of(const sampling *s, pn_value *is_used) {
    return (pn_taps){by_tap(s, s->positions), by_tap(s, s->weights), by_tap(s, is_used)};
}

// With so few channels, finding and storing the taps would cost more than reading them.
static bool suits_kernel(const sampling *s) {
    pn_value *x = s->x;
    return s->pixel_axis == 1 && s->spatial_rank == 2 && s->mode == LINEAR && x->count > 0 &&
           pn_base_of(x)->count <= INT32_MAX &&
           pn_dtype_for_ranks(s->b, pn_greatest(x->sizes[2], x->sizes[3])) == PN_F32 &&
           pn_has_kernel(s->b, PN_BILINEAR, x->dtype);
}

static pn_value *sampled_by_kernel(const sampling *s) {
    int64_t sizes[] = {s->sizes[0], s->sizes[1], s->sizes[2] * s->sizes[3]};
    pn_value *operands[3] = {s->x};
    for (int axis = 0; axis < 2; axis++) {
        double size = (double)s->x->sizes[2 + axis];
        pn_value *at = padded(s, coordinate_of(s, axis, size), size).at;
        operands[1 + axis] = pn_reshape(s->b, at, PN_SIZES(sizes[0], sizes[2]));
    }
    pn_value *y =
        pn_record(s->b, &(pn_value){PN_BILINEAR, .dtype = PN_F32, .rank = 3, .sizes = sizes,
                                    .operands = operands, .operand_count = 3});
    return pn_reshape(s->b, y, 4, s->sizes);
}

// Outside an image the CPU weighs zeros, so a point at NaN gives NaN. Outside a volume it does not.
static void sample(pn_call *c) {
    enum { SPARSE_TAPS = 8 }; // pixels for each tap
    pn_builder *b = c->b;
    sampling s = sampling_at(c, 0);
    if (b->status != PN_OK) return;
    if (suits_kernel(&s)) {
        pn_return(c, sampled_by_kernel(&s));
        return;
    }
    pn_value *is_used = s.spatial_rank == 2 && s.weights
                            ? pn_or(b, s.is_inside, pn_is_nan(b, s.weights))
                            : s.is_inside;
    pn_taps taps = taps_of(&s, is_used);
    pn_value *table;
    if (s.positions->count < pixels_of(&s, s.x) / SPARSE_TAPS) { // they become a table of their own
        table = with_table_shape(&s, gathered(&s), s.positions->count);
        taps.positions = pn_reshape(b, pn_iota(b, s.positions->count), 2, taps.positions->sizes);
    } else {
        table = as_table(&s, s.x);
    }
    pn_return(c, as_images(&s, pn_blend(b, table, s.pixel_axis, taps), s.sizes));
}

static pn_value *input_gradient(const sampling *s, pn_value *grad) {
    grad =
        pn_blend_gradient(s->b, grad, s->pixel_axis, pixels_of(s, s->x), taps_of(s, s->is_inside));
    return as_images(s, grad, s->x->sizes);
}

static pn_value *grid_gradient(const sampling *s, pn_value *grad) {
    pn_builder *b = s->b;
    const pn_value *grid = s->grid;
    if (s->mode == NEAREST) return pn_zeros(b, grid->dtype, grid->rank, grid->sizes);
    // The gradient of each tap's weight.
    pn_value *pulls = zero_outside(s, pn_mul(b, pn_widen(b, gathered(s)), grad));
    pulls = pn_reduce(b, PN_FOLD_SUM, pulls, s->pixel_axis == 0 ? 2U << s->spatial_rank : 1);
    pulls = pn_reshape(b, pulls, s->positions->rank, s->positions->sizes);
    pn_value *columns[PN_MAX_SPATIAL_RANK];
    for (int axis = 0; axis < s->spatial_rank; axis++) {
        pn_value *terms = pulls;
        for (int i = 0; i < s->spatial_rank; i++)
            terms = pn_mul(b, terms, i == axis ? s->along[i].slopes : s->along[i].weights);
        pn_value *sums = pn_flatten(b, pn_reduce(b, PN_FOLD_SUM, terms, tap_axes(s)));
        columns[s->spatial_rank - 1 - axis] = pn_unsqueeze(b, pn_convert(b, sums, grid->dtype), 1);
    }
    return pn_reshape(b, pn_concatenate(b, s->spatial_rank, columns, 1), grid->rank, grid->sizes);
}

// (grad, sampling..., output_mask). The grid's gradient is computed whatever the mask says.
static void sample_backward(pn_call *c) {
    pn_builder *b = c->b;
    pn_value *grad = pn_tensor_at(c, 0);
    sampling s = sampling_at(c, 1);
    if (!s.is_inside) return; // the sampling was refused
    int64_t is_wanted[2];
    pn_integers_at(c, 6, 2, is_wanted);
    if (grad->dtype != s.x->dtype || !pn_has_shape(grad, s.x->rank, s.sizes))
        pn_refuse(b, "the gradient does not match");
    if (b->status != PN_OK) return;
    grad = as_table(&s, grad);
    pn_return(c, is_wanted[0] ? input_gradient(&s, grad) : NULL);
    pn_return(c, grid_gradient(&s, for_each_tap(&s, pn_widen(b, grad))));
}

const pn_operator pn_grid_sampling_operators[] = {
    {"grid_sampler_2d", sample, 2},
    {"grid_sampler_3d", sample, 3},
    {"grid_sampler_2d_backward", sample_backward, 2},
    {"grid_sampler_3d_backward", sample_backward, 3},
    {0},
};
