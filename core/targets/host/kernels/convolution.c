// PN_CONVOLUTION: reads one geometry, of three spatial axes, from whichever tensors are the
// operands and the result, and hands it to the part that was asked for.
#include "targets/host/kernels/convolution.h"

#include <string.h>

#include "targets/host/kernels/kernels.h"

static pn_geometry geometry_of(const pn_convolution *attributes, const pn_array *input,
                               const pn_array *weight, const pn_array *output) {
    const pn_window *window = &attributes->window;
    pn_geometry g = {input->sizes[0], attributes->groups, weight->sizes[1],
                     weight->sizes[0] / attributes->groups};
    int absent = PN_MAX_SPATIAL_RANK - (input->rank - 2);
    for (int axis = 0, i = 0; axis < PN_MAX_SPATIAL_RANK; axis++) {
        if (axis < absent) {
            g.axes[axis] = (pn_window_axis){1, 1, 1, 1, 1, 0};
            continue;
        }
        g.axes[axis] = (pn_window_axis){
            .input = input->sizes[2 + i],
            .output = output->sizes[2 + i],
            .taps = weight->sizes[2 + i],
            .stride = window->strides[i],
            .dilation = window->dilations[i],
            .padding = window->padding[i],
        };
        i++;
    }
    return g;
}

// Whether each image is already its own patch matrix, and wide enough to be multiplied alone.
static bool is_plain_product(const pn_geometry *g) {
    enum { WIDE_IMAGE = 128 };
    for (int i = 0; i < PN_MAX_SPATIAL_RANK; i++) {
        pn_window_axis axis = g->axes[i];
        if (axis.taps != 1 || axis.stride != 1 || axis.padding != 0 || axis.input != axis.output)
            return false;
    }
    return pn_input_positions(g) >= WIDE_IMAGE;
}

// x as [image, group, channel, position].
static pn_array grouped(const pn_geometry *g, const pn_array *x) {
    int64_t channels = x->sizes[1] / g->groups, positions = pn_input_positions(g);
    return (pn_array){x->data,
                      x->dtype,
                      4,
                      {g->images, g->groups, channels, positions},
                      {x->sizes[1] * positions, channels * positions, positions, 1}};
}

// The output from the input, or the input from the output.
static pn_status multiply_images(const pn_geometry *g, const pn_launch *launch) {
    const pn_array *weight = &launch->operands[1];
    pn_array from = grouped(g, &launch->operands[0]), to = grouped(g, launch->results);
    bool transposes = launch->variant == PN_CONVOLVE_INPUT;
    int64_t inputs = g->input_channels;
    pn_array factors[2] = {
        {weight->data,
         weight->dtype,
         4,
         {g->images, g->groups, to.sizes[2], from.sizes[2]},
         {0, g->output_channels * inputs, transposes ? 1 : inputs, transposes ? inputs : 1}},
        from,
    };
    return pn_host_dot(&(pn_launch){.operand_count = 2, .operands = factors, .results = &to});
}

static bool is_empty(const pn_array *x) {
    for (int i = 0; i < x->rank; i++)
        if (x->sizes[i] == 0) return true;
    return false;
}

pn_status pn_host_convolution(const pn_launch *launch) {
    const pn_array *first = &launch->operands[0], *second = &launch->operands[1];
    const pn_array *result = launch->results;
    if (is_empty(first) || is_empty(second)) {
        int64_t count = pn_product(result->sizes, result->rank);
        memset(result->data, 0, (size_t)(count * pn_dtype_size(result->dtype)));
        return PN_OK;
    }
    pn_convolution_part part = (pn_convolution_part)launch->variant;
    const pn_array *input = part == PN_CONVOLVE_INPUT ? result : first;
    const pn_array *weight = part == PN_CONVOLVE_WEIGHT ? result : second;
    const pn_array *output = part == PN_CONVOLVE_OUTPUT  ? result
                             : part == PN_CONVOLVE_INPUT ? first
                                                         : second;
    pn_geometry geometry = geometry_of(launch->attributes, input, weight, output);
    if (part != PN_CONVOLVE_WEIGHT && is_plain_product(&geometry))
        return multiply_images(&geometry, launch);
    pn_convolution_tensors tensors = {first->dtype, input->data, weight->data, output->data};
    if (part == PN_CONVOLVE_OUTPUT) return pn_convolve_output(&geometry, tensors);
    if (part == PN_CONVOLVE_INPUT && pn_has_thin_input(&geometry))
        return pn_convolve_thin_input(&geometry, tensors);
    if (part == PN_CONVOLVE_INPUT) return pn_convolve_input(&geometry, tensors);
    return pn_convolve_weight(&geometry, tensors);
}
