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
    for (int i = 0; i < absent; i++)
        g.axes[i] = (pn_window_axis){1, 1, 1, 1, 1, 0};
    for (int i = 0; i < input->rank - 2; i++)
        g.axes[absent + i] = (pn_window_axis){
            .input = input->sizes[2 + i],
            .output = output->sizes[2 + i],
            .taps = weight->sizes[2 + i],
            .stride = window->strides[i],
            .dilation = window->dilations[i],
            .padding = window->padding[i],
        };
    return g;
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
    pn_convolution_tensors tensors = {first->dtype, input->data, weight->data, output->data};
    if (part == PN_CONVOLVE_OUTPUT) return pn_convolve_output(&geometry, tensors);
    if (part == PN_CONVOLVE_INPUT) return pn_convolve_input(&geometry, tensors);
    return pn_convolve_weight(&geometry, tensors);
}
