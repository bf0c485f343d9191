// The three parts of PN_CONVOLUTION against their definition: one walk over every (image, output
// channel, input channel, position, tap) adds each term to the references of all three.
#ifndef PN_TESTS_CONVOLUTION_CASES_H
#define PN_TESTS_CONVOLUTION_CASES_H

#include "products.h"

typedef struct case_axis {
    int64_t input, taps, stride, dilation, padding;
    int64_t extra_outputs; // beyond those that equal padding at both ends would give
} case_axis;

typedef struct convolution_case {
    pn_dtype dtype;
    int64_t images, groups, input_channels, output_channels; // channels of one group
    int rank;
    case_axis axes[PN_MAX_SPATIAL_RANK];
} convolution_case;

enum { OUTPUT = PN_CONVOLVE_OUTPUT, INPUT = PN_CONVOLVE_INPUT, WEIGHT = PN_CONVOLVE_WEIGHT, PARTS };

typedef struct problem {
    pn_convolution attributes;
    pn_array tensors[PARTS];
    double *values[PARTS];
    reference *expected[PARTS];
} problem;

static int64_t count_from(const pn_array *x, int first) {
    return pn_product(x->sizes + first, x->rank - first);
}

static problem make_problem(const convolution_case *c) {
    int64_t outputs = c->groups * c->output_channels;
    problem p = {.attributes.groups = c->groups};
    p.tensors[OUTPUT] = (pn_array){NULL, c->dtype, c->rank + 2, {c->images, outputs}};
    p.tensors[INPUT] =
        (pn_array){NULL, c->dtype, c->rank + 2, {c->images, c->groups * c->input_channels}};
    p.tensors[WEIGHT] = (pn_array){NULL, c->dtype, c->rank + 2, {outputs, c->input_channels}};
    for (int i = 0; i < c->rank; i++) {
        case_axis a = c->axes[i];
        int64_t room = a.input + 2 * a.padding - (a.taps - 1) * a.dilation - 1;
        p.tensors[OUTPUT].sizes[2 + i] = pn_greatest(room / a.stride + 1 + a.extra_outputs, 1);
        p.tensors[INPUT].sizes[2 + i] = a.input;
        p.tensors[WEIGHT].sizes[2 + i] = p.attributes.window.sizes[i] = a.taps;
        p.attributes.window.strides[i] = a.stride;
        p.attributes.window.dilations[i] = a.dilation;
        p.attributes.window.padding[i] = a.padding;
    }
    for (int part = 0; part < PARTS; part++) {
        make_dense(&p.tensors[part]);
        p.values[part] = fill_randomly(&p.tensors[part], count_from(&p.tensors[part], 0));
        p.expected[part] = test_allocate(count_from(&p.tensors[part], 0), sizeof(reference));
    }
    return p;
}

static void free_problem(problem *p) {
    for (int part = 0; part < PARTS; part++) {
        free(p->tensors[part].data);
        free(p->values[part]);
        free(p->expected[part]);
    }
}

// Negative if the tap misses the input.
static int64_t input_position(const convolution_case *c, const problem *p, int64_t position,
                              int64_t tap) {
    int64_t offset = 0;
    for (int i = c->rank - 1; i >= 0; i--) {
        case_axis a = c->axes[i];
        int64_t outputs = p->tensors[OUTPUT].sizes[2 + i];
        int64_t at = position % outputs * a.stride + tap % a.taps * a.dilation - a.padding;
        if (at < 0 || at >= a.input) return -1;
        offset += at * p->tensors[INPUT].strides[2 + i];
        position /= outputs;
        tap /= a.taps;
    }
    return offset;
}

static void add_terms(const convolution_case *c, problem *p, int64_t position, int64_t tap) {
    int64_t at = input_position(c, p, position, tap);
    if (at < 0) return;
    const int64_t *input = p->tensors[INPUT].strides, *weight = p->tensors[WEIGHT].strides;
    const int64_t *output = p->tensors[OUTPUT].strides;
    for (int64_t n = 0; n < c->images; n++)
        for (int64_t o = 0; o < c->groups * c->output_channels; o++) {
            int64_t first_channel = o / c->output_channels * c->input_channels;
            for (int64_t i = 0; i < c->input_channels; i++) {
                int64_t x = n * input[0] + (first_channel + i) * input[1] + at;
                int64_t w = o * weight[0] + i * weight[1] + tap;
                int64_t y = n * output[0] + o * output[1] + position;
                add_term(&p->expected[OUTPUT][y], p->values[INPUT][x] * p->values[WEIGHT][w]);
                add_term(&p->expected[INPUT][x], p->values[OUTPUT][y] * p->values[WEIGHT][w]);
                add_term(&p->expected[WEIGHT][w], p->values[INPUT][x] * p->values[OUTPUT][y]);
            }
        }
}

static pn_launch launch_of(const problem *p, int part, pn_array operands[2], pn_array *result) {
    operands[0] = p->tensors[part == INPUT ? OUTPUT : INPUT];
    operands[1] = p->tensors[part == WEIGHT ? OUTPUT : WEIGHT];
    *result = p->tensors[part];
    result->dtype = pn_math_dtype(result->dtype);
    return (pn_launch){part, &p->attributes, 2, operands, result};
}

static void check_convolution(convolution_case c) {
    problem p = make_problem(&c);
    for (int64_t position = 0; position < count_from(&p.tensors[OUTPUT], 2); position++)
        for (int64_t tap = 0; tap < count_from(&p.tensors[WEIGHT], 2); tap++)
            add_terms(&c, &p, position, tap);
    for (int part = 0; part < PARTS; part++) {
        if (count_from(&p.tensors[part], 0) == 0) continue;
        pn_array operands[2], result;
        run_kernel(pn_host_convolution, launch_of(&p, part, operands, &result), &result);
        int64_t wrong = 0;
        for (int64_t i = 0; i < count_from(&result, 0); i++)
            wrong += !is_close(&result, i, p.expected[part][i]);
        CHECKF(wrong == 0, "%d wrong in part %d: %s, %d axes, %d groups of %d to %d channels",
               (int)wrong, part, pn_dtype_name(c.dtype), c.rank, (int)c.groups,
               (int)c.input_channels, (int)c.output_channels);
        free(result.data);
    }
    free_problem(&p);
}

#endif
