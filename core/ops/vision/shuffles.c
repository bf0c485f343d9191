// Shuffles, which move pixels among an image's channels, or between those and its spatial axes.
#include "ops/forms/call.h"

enum { SHUFFLE, UNSHUFFLE };

// With the channels last, it turns [rows, width, channels, r, r] into [rows, r, width, r,
// channels].
static pn_value *shuffled_pixels(pn_builder *b, pn_value *x, bool shuffles, int64_t r,
                                 const int64_t *sizes) {
    static const int channels_last[] = {0, 2, 3, 1}, order[] = {0, 3, 1, 4, 2};
    const int64_t *deep = shuffles ? x->sizes : sizes;
    int64_t rows = deep[0] * deep[2], width = deep[3], channels = deep[1] / (r * r);
    x = pn_permute(b, x, channels_last);
    x = shuffles ? pn_permute(b, pn_reshape(b, x, PN_SIZES(rows, width, channels, r, r)), order)
                 : pn_unpermute(b, pn_reshape(b, x, PN_SIZES(rows, r, width, r, channels)), order);
    return pn_unpermute(b, pn_reshape(b, x, PN_SIZES(sizes[0], sizes[2], sizes[3], sizes[1])),
                        channels_last);
}

// Shuffling turns [channels, r, r, height, width] into [channels, height, r, width, r].
static void shuffle_pixels(pn_call *c) {
    pn_builder *b = c->b;
    pn_value *x = pn_tensor_at(c, 0);
    pn_memory_format format = pn_suggested_format(&c->args[0]);
    int64_t r = pn_integer_at(c, 1, 1), sizes[PN_MAX_RANK] = {0};
    if (x->rank < 3 || r < 1 || r > INT32_MAX || format == PN_CHANNELS_LAST_3D) {
        pn_refuse(b, "cannot shuffle this tensor by this factor");
        return;
    }
    bool shuffles = c->op->flags == SHUFFLE;
    int rank = x->rank, first = rank - 3;
    for (int axis = 0; axis < rank; axis++) {
        int64_t factor = axis < first ? 1 : axis == first ? r * r : r;
        sizes[axis] = x->sizes[axis] / factor;
        if (shuffles == (axis == first) ? x->sizes[axis] % factor != 0
                                        : !pn_multiply(x->sizes[axis], factor, &sizes[axis]))
            pn_refuse(b, "the factor does not divide the sizes");
    }
    if (b->status != PN_OK) return;
    if (format == PN_CHANNELS_LAST) {
        pn_return_in_format(c, shuffled_pixels(b, x, shuffles, r, sizes), format);
        return;
    }
    const int64_t *deep = shuffles ? x->sizes : sizes;
    int64_t planes = pn_product(shuffles ? sizes : x->sizes, first + 1);
    int64_t height = deep[first + 1], width = deep[first + 2];
    static const int order[] = {0, 3, 1, 4, 2};
    x = shuffles ? pn_permute(b, pn_reshape(b, x, PN_SIZES(planes, r, r, height, width)), order)
                 : pn_unpermute(b, pn_reshape(b, x, PN_SIZES(planes, height, r, width, r)), order);
    pn_return_in_format(c, pn_reshape(b, x, rank, sizes), format);
}

static void shuffle_channels(pn_call *c) {
    pn_builder *b = c->b;
    pn_value *x = pn_tensor_at(c, 0);
    int64_t groups = pn_integer_at(c, 1, 1);
    if (x->rank < 3 || groups < 1 || x->sizes[1] % groups != 0) {
        pn_refuse(b, "the channels do not form these groups");
        return;
    }
    int order[PN_MAX_RANK];
    pn_memory_format format = pn_suggested_format(&c->args[0]);
    pn_format_order(format, x->rank, order);
    pn_value *sources = pn_iota(b, x->sizes[1]);
    sources = pn_transpose(b, pn_reshape(b, sources, PN_SIZES(groups, x->sizes[1] / groups)), 0, 1);
    x = pn_gather(b, pn_permute(b, x, order), format == PN_CONTIGUOUS ? 1 : x->rank - 1,
                  pn_flatten(b, sources));
    pn_return_in_order(c, pn_unpermute(b, x, order), order);
}

const pn_operator pn_shuffles_operators[] = {
    {"pixel_shuffle", shuffle_pixels, SHUFFLE},
    {"pixel_unshuffle", shuffle_pixels, UNSHUFFLE},
    {"channel_shuffle", shuffle_channels},
    {0},
};
