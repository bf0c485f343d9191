// Cutting an image into patches, and summing them back, one axis at a time.
#include "base/strides.h"
#include "ops/vision/pooling.h"

typedef struct patching {
    pn_window window;
    int64_t counts[2];      // of windows
    pn_value *positions[2]; // in the padded image
} patching;

// Reads (kernel_size, dilation, padding, stride) from argument `i` on, for an image of `sizes`.
static patching patching_at(pn_call *c, int i, pn_dtype dtype, const int64_t *sizes) {
    patching p = {0};
    pn_window *w = &p.window;
    int64_t *lists[] = {w->sizes, w->dilations, w->padding, w->strides};
    if (dtype != PN_BOOL && !pn_is_float(dtype)) pn_refuse(c->b, "patches cannot be integers");
    for (int j = 0; j < PN_LENGTH(lists); j++) {
        if (c->args[i + j].count != 2) pn_refuse(c->b, "a window needs pairs of numbers");
        pn_integers_at(c, i + j, 2, lists[j]);
        if (pn_least(lists[j][0], lists[j][1]) < (lists[j] != w->padding) ||
            pn_greatest(lists[j][0], lists[j][1]) > INT32_MAX)
            pn_refuse(c->b, "a window's number is out of range");
    }
    for (int j = 0; j < 2 && c->b->status == PN_OK; j++) {
        int64_t room = -1;
        if (sizes[j] >= 1 && sizes[j] <= INT32_MAX)
            room += sizes[j] + 2 * w->padding[j] - (w->sizes[j] - 1) * w->dilations[j];
        if (room < 0) pn_refuse(c->b, "the window does not fit the image");
        p.counts[j] = room / w->strides[j] + 1;
        p.positions[j] =
            pn_tap_positions(c->b, w->sizes[j], w->dilations[j], p.counts[j], w->strides[j]);
    }
    return p;
}

// Adds the batch axis if there is none, after checking that only it is empty.
static pn_value *batched(pn_builder *b, pn_value *x, int rank) {
    if (x->rank == rank - 1) x = pn_unsqueeze(b, x, 0);
    if (x->rank == rank && pn_product(x->sizes + 1, rank - 1) > 0) return x;
    return pn_refuse(b, "the tensor has the wrong shape for patches");
}

static void im2col(pn_call *c) {
    pn_builder *b = c->b;
    pn_value *self = pn_tensor_at(c, 0), *x = batched(b, self, 4);
    patching p = patching_at(c, 1, x->dtype, x->sizes + 2);
    for (int j = 1; j >= 0 && b->status == PN_OK; j--) {
        int64_t sizes[PN_MAX_RANK];
        for (int axis = 0; axis < x->rank; axis++)
            sizes[axis] = axis == 2 + j ? p.window.padding[j] : x->sizes[axis];
        pn_value *margin = pn_zeros(b, x->dtype, x->rank, sizes);
        x = pn_concatenate(b, 3, (pn_value *[]){margin, x, margin}, 2 + j);
        x = pn_gather(b, x, 2 + j, p.positions[j]);
    }
    x = pn_transpose(b, x, 3, 4); // [batch, channels, taps..., windows...]
    if (b->status != PN_OK) return;
    int64_t sizes[] = {x->sizes[0], pn_product(x->sizes + 1, 3), pn_product(x->sizes + 4, 2)};
    pn_return(c, pn_reshape(b, x, self->rank - 1, sizes + 4 - self->rank));
}

// (columns, output_size, window...)
static void col2im(pn_call *c) {
    pn_builder *b = c->b;
    pn_value *self = pn_tensor_at(c, 0), *x = batched(b, self, 3);
    int64_t image[4] = {x->sizes[0]};
    if (c->args[1].count != 2) pn_refuse(b, "the output size needs two numbers");
    pn_integers_at(c, 1, 2, image + 2);
    patching p = patching_at(c, 2, x->dtype, image + 2);
    if (b->status != PN_OK) return;
    const int64_t *taps = p.window.sizes, *padding = p.window.padding;
    image[1] = x->sizes[1] / (taps[0] * taps[1]);
    if (x->sizes[1] != image[1] * taps[0] * taps[1] || x->sizes[2] % p.counts[0] != 0 ||
        x->sizes[2] / p.counts[0] != p.counts[1])
        pn_refuse(b, "the columns do not match the windows");
    if (b->status != PN_OK) return;
    x = pn_reshape(b, x, PN_SIZES(image[0], image[1], taps[0], taps[1], p.counts[0], p.counts[1]));
    x = pn_transpose(b, x, 3, 4);
    pn_dtype wide = pn_math_dtype(self->dtype);
    pn_value *rows = pn_zeros(
        b, wide, PN_SIZES(image[0], image[1], image[2] + 2 * padding[0], taps[1], p.counts[1]));
    x = pn_slice(b, pn_accumulate(b, rows, 2, p.positions[0], x), 2, padding[0], image[2]);
    pn_value *pixels =
        pn_zeros(b, wide, PN_SIZES(image[0], image[1], image[2], image[3] + 2 * padding[1]));
    x = pn_slice(b, pn_accumulate(b, pixels, 3, p.positions[1], x), 3, padding[1], image[3]);
    x = pn_reshape(b, x, self->rank + 1, image + 3 - self->rank);
    pn_return(c, pn_convert(b, x, self->dtype));
}

// Windows that do not overlap have nothing to add up, so they are written where they lie.
static pn_value *written_apart(pn_builder *b, pn_value *zeros, int axis, int64_t step,
                               pn_value *grad) {
    int64_t own[PN_MAX_RANK], strides[PN_MAX_RANK];
    int order[PN_MAX_RANK];
    pn_row_major_strides(zeros->rank, zeros->sizes, own);
    for (int i = 0; i < grad->rank; i++) {
        order[i] = i == axis + 1 ? grad->rank - 1 : i - (i > axis);
        strides[i] = own[i - (i > axis)] * (i == axis ? pn_least(step, zeros->sizes[axis]) : 1);
    }
    return pn_write(b, zeros, 0, strides, pn_permute(b, grad, order));
}

// (grad, input_sizes, dim, size, step). The gradient has the windows along `dim`, and the taps
// last.
static void unfold_backward(pn_call *c) {
    pn_builder *b = c->b;
    pn_value *grad = pn_tensor_at(c, 0);
    const pn_arg *input = &c->args[1];
    int64_t taps = pn_integer_at(c, 3, 0), step = pn_integer_at(c, 4, 1);
    if (input->count != grad->rank - 1 || step < 1 || taps != grad->sizes[grad->rank - 1] ||
        (pn_is_unsigned(grad->dtype) && grad->dtype != PN_U8)) {
        pn_refuse(b, "the gradient does not match");
        return;
    }
    pn_value *zeros = pn_zeros(b, grad->dtype, grad->rank - 1, input->integers);
    pn_value *sums = pn_with_an_axis(b, zeros);
    if (grad->rank == 1) grad = pn_unsqueeze(b, grad, 0);
    int axis = pn_axis_at(c, 2, sums->rank), order[PN_MAX_RANK];
    if (b->status != PN_OK) return;
    int64_t room = sums->sizes[axis] - taps, count = room / step + 1;
    for (int i = 0; i < grad->rank; i++) {
        order[i] = i == axis ? grad->rank - 1 : i - (i > axis);
        if (room < 0 || (i < sums->rank && grad->sizes[i] != (i == axis ? count : sums->sizes[i])))
            pn_refuse(b, "the gradient does not match");
    }
    if (b->status != PN_OK) return;
    sums = step >= taps ? written_apart(b, sums, axis, step, grad)
                        : pn_accumulate(b, sums, axis, pn_tap_positions(b, taps, 1, count, step),
                                        pn_permute(b, grad, order));
    pn_return(c, pn_reshape(b, sums, zeros->rank, zeros->sizes));
}

const pn_operator pn_patches_operators[] = {
    {"im2col", im2col},
    {"col2im", col2im},
    {"unfold_backward", unfold_backward},
    {0},
};
