// Convolutions over one to three spatial axes. The primitive computes any one of input, weight and
// output from the other two, so a transposed convolution only swaps the roles of input and output.
#include "ir/compounds/compound.h"
#include "ops/forms/call.h"

typedef struct geometry {
    pn_convolution convolution;
    bool is_transposed;
    int64_t sizes[PN_MAX_RANK]; // of the result
} geometry;

static bool is_within(int64_t number, int64_t least) {
    return number >= least && number <= INT32_MAX;
}

// Reads (stride, padding, dilation, transposed, output_padding, groups) from argument `first` on.
static geometry geometry_at(pn_call *c, int first, const pn_value *x, const pn_value *weight) {
    geometry g = {.convolution.groups = pn_integer_at(c, first + 5, 1),
                  .is_transposed = pn_flag_at(c, first + 3)};
    pn_window *w = &g.convolution.window;
    int spatial_rank = x->rank - 2;
    if (spatial_rank < 1 || spatial_rank > PN_MAX_SPATIAL_RANK || weight->rank != x->rank ||
        weight->count == 0 || g.convolution.groups < 1 || g.convolution.groups > weight->sizes[0]) {
        pn_refuse(c->b, "the input and the weight make no convolution");
        return g;
    }
    int64_t extra[PN_MAX_SPATIAL_RANK];
    pn_integers_at(c, first, spatial_rank, w->strides);
    pn_integers_at(c, first + 1, spatial_rank, w->padding);
    pn_integers_at(c, first + 2, spatial_rank, w->dilations);
    pn_integers_at(c, first + 4, spatial_rank, extra);
    g.sizes[0] = x->sizes[0];
    g.sizes[1] = g.is_transposed ? weight->sizes[1] * g.convolution.groups : weight->sizes[0];
    for (int i = 0; i < spatial_rank; i++) {
        int64_t size = x->sizes[i + 2], stride = w->strides[i], *result = &g.sizes[i + 2];
        w->sizes[i] = weight->sizes[i + 2];
        if (is_within(size, 1) && is_within(w->sizes[i], 1) && is_within(stride, 1) &&
            is_within(w->dilations[i], 1) && is_within(w->padding[i], 0) && extra[i] >= 0) {
            int64_t reach = (w->sizes[i] - 1) * w->dilations[i] + 1 - 2 * w->padding[i];
            if (!g.is_transposed && size >= reach) *result = (size - reach) / stride + 1;
            if (g.is_transposed && extra[i] < pn_greatest(stride, w->dilations[i]))
                *result = (size - 1) * stride + reach + extra[i];
        }
        if (*result < 1) pn_refuse(c->b, "the window does not fit the input");
    }
    return g;
}

// The CPU follows either operand to channels last, except for float64 volumes.
static pn_memory_format format_following(const pn_arg *input, const pn_arg *weight) {
    pn_memory_format format = pn_suggested_format(input);
    if (format == PN_CONTIGUOUS) format = pn_suggested_format(weight);
    return format == PN_CHANNELS_LAST_3D && input->tensor.dtype == PN_F64 ? PN_CONTIGUOUS : format;
}

static bool suits_depthwise_kernel(pn_builder *b, const geometry *g, const pn_value *x,
                                   const pn_value *weight) {
    enum { FEWEST_CHANNELS = 8 }; // that half fill a vector
    int64_t groups = g->convolution.groups;
    return !g->is_transposed && groups >= FEWEST_CHANNELS && x->sizes[1] == groups &&
           weight->sizes[0] == groups && weight->sizes[1] == 1 && weight->dtype == x->dtype &&
           pn_has_kernel(b, PN_DEPTHWISE, x->dtype);
}

// With the channels last throughout.
static pn_value *by_depthwise_kernel(pn_builder *b, const geometry *g, pn_value *x,
                                     pn_value *weight, pn_value *bias) {
    static const int order[] = {0, 2, 3, 1};
    weight = pn_permute(b, weight, (int[]){2, 3, 0, 1});
    pn_value *operands[2] = {pn_permute(b, x, order)};
    operands[1] = pn_widen(b, pn_reshape(b, weight, 3, weight->sizes));
    pn_value *y = pn_record(
        b, &(pn_value){.primitive = PN_DEPTHWISE,
                       .dtype = PN_F32,
                       .rank = 4,
                       .sizes = (int64_t[]){g->sizes[0], g->sizes[2], g->sizes[3], g->sizes[1]},
                       .attributes = &g->convolution.window,
                       .attribute_words = PN_WORDS(pn_window),
                       .operands = operands,
                       .operand_count = 2});
    if (bias) y = pn_add(b, y, pn_widen(b, bias));
    return pn_unpermute(b, pn_convert(b, y, x->dtype), order);
}

// (input, weight, bias, geometry...)
static void convolution(pn_call *c) {
    pn_builder *b = c->b;
    pn_value *x = pn_tensor_at(c, 0), *weight = pn_tensor_at(c, 1);
    pn_value *bias = pn_optional_tensor_at(c, 2);
    geometry g = geometry_at(c, 3, x, weight);
    if (bias && (bias->dtype != x->dtype || !pn_has_shape(bias, 1, &g.sizes[1])))
        pn_refuse(b, "the bias does not match");
    if (b->status != PN_OK) return;
    if (pn_suggested_format(&c->args[0]) == PN_CHANNELS_LAST &&
        suits_depthwise_kernel(b, &g, x, weight)) {
        pn_return_in_format(c, by_depthwise_kernel(b, &g, x, weight, bias), PN_CHANNELS_LAST);
        return;
    }
    pn_convolution_part part = g.is_transposed ? PN_CONVOLVE_INPUT : PN_CONVOLVE_OUTPUT;
    pn_value *y = pn_convolve(b, part, x, weight, &g.convolution, g.sizes);
    if (bias) {
        int64_t per_channel[1 + PN_MAX_SPATIAL_RANK] = {bias->count, 1, 1, 1};
        y = pn_add(b, y, pn_reshape(b, pn_widen(b, bias), x->rank - 1, per_channel));
    }
    pn_return_in_format(c, pn_convert(b, y, x->dtype), format_following(&c->args[0], &c->args[1]));
}

// (grad, input, weight, bias_sizes, geometry..., output_mask)
static void convolution_backward(pn_call *c) {
    pn_builder *b = c->b;
    pn_value *grad = pn_tensor_at(c, 0), *x = pn_tensor_at(c, 1), *weight = pn_tensor_at(c, 2);
    geometry g = geometry_at(c, 4, x, weight);
    int64_t is_wanted[3];
    pn_integers_at(c, 10, 3, is_wanted);
    if (!pn_has_shape(grad, x->rank, g.sizes) || grad->dtype != x->dtype ||
        weight->dtype != x->dtype)
        pn_refuse(b, "the gradient does not match");
    if (b->status != PN_OK) return;
    pn_value *grads[3] = {0};
    if (is_wanted[0])
        grads[0] = pn_convolve(b, g.is_transposed ? PN_CONVOLVE_OUTPUT : PN_CONVOLVE_INPUT, grad,
                               weight, &g.convolution, x->sizes);
    if (is_wanted[1])
        grads[1] = pn_convolve(b, PN_CONVOLVE_WEIGHT, g.is_transposed ? grad : x,
                               g.is_transposed ? x : grad, &g.convolution, weight->sizes);
    if (is_wanted[2]) {
        unsigned all_but_channels = ((1U << x->rank) - 1) & ~2U;
        grads[2] = pn_flatten(b, pn_reduce(b, PN_FOLD_SUM, pn_widen(b, grad), all_but_channels));
    }
    pn_memory_format format = format_following(&c->args[1], &c->args[2]);
    for (int i = 0; i < 3; i++)
        if (grads[i])
            pn_return_in_format(c, pn_convert(b, grads[i], x->dtype),
                                i < 2 ? format : PN_CONTIGUOUS);
        else
            pn_return_undefined(c);
}

const pn_operator pn_convolution_operators[] = {
    {"convolution _convolution", convolution},
    {"convolution_backward", convolution_backward},
    {0},
};
