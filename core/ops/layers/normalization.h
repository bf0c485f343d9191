// What the normalizations share. All compute (x - mean) * rstd * weight + bias, and differ in the
// axes that the statistics fold and in those that the parameters span. Values are arranged (see
// folding.h), and belong to the builder.
#ifndef PN_OPS_LAYERS_NORMALIZATION_H
#define PN_OPS_LAYERS_NORMALIZATION_H

#include "ops/forms/call.h"
#include "ops/forms/folding.h"

typedef struct pn_normalization {
    pn_call *c;
    pn_folding folding; // of the statistics
    pn_value *input;    // perhaps reshaped, so that every fold is over whole axes
    pn_value *x;        // the same, arranged
    // Of parameters and statistics alike: the input's, or float32 beside a half type.
    pn_dtype parameter_dtype;
    unsigned parameter_axes;
} pn_normalization;

// Arguments from `first` to `last` are parameters or statistics, of which any may be None.
pn_normalization pn_normalization_of(pn_call *c, pn_value *input, unsigned folded_axes,
                                     unsigned parameter_axes, int first, int last);

// x, arranged, given one element for each position along `axes`.
pn_value *pn_spanning(const pn_normalization *n, pn_value *x, unsigned axes);
// Argument i as it was given, or NULL for None.
pn_value *pn_optional_parameter_at(const pn_normalization *n, int i);
// Argument i, arranged. A parameter that is None gives NULL.
pn_value *pn_parameter_at(const pn_normalization *n, int i);
pn_value *pn_statistic_at(const pn_normalization *n, int i);

// The gradient of the output, which is the first argument of every backward operator: as it was
// given, and arranged.
pn_value *pn_gradient_argument(pn_call *c);
pn_value *pn_output_gradient(const pn_normalization *n);

// These two leave x alone if the parameter is None.
pn_value *pn_weighted(pn_builder *b, pn_value *x, pn_value *weight);
pn_value *pn_biased(pn_builder *b, pn_value *x, pn_value *bias);

pn_value *pn_per_element(const pn_normalization *n, pn_value *total);

// `eps` is the position of that argument.
pn_value *pn_rstd_of(const pn_normalization *n, pn_value *variance, int eps);

// Each use records its own, because computing it again costs less than storing it.
pn_value *pn_normalized(const pn_normalization *n, pn_value *mean, pn_value *rstd);

// For parameters with few elements: one multiplication and one addition over the large tensor.
pn_value *pn_scaled_and_shifted(const pn_normalization *n, pn_value *mean, pn_value *rstd,
                                pn_value *weight, pn_value *bias);

// The gradient of the normalized input, less what reaches x through the statistics, given the sums
// of that gradient and of its product with the normalized input.
pn_value *pn_centered_gradient(const pn_normalization *n, pn_value *grad, pn_value *mean,
                               pn_value *rstd, pn_value *sum, pn_value *correlation);

// A parameter's gradient or a statistic, as PyTorch shapes it.
pn_value *pn_restored_small(const pn_normalization *n, pn_value *x, int rank, const int64_t *sizes);

// Something shaped like argument i, the input, and in its memory format.
void pn_return_large(const pn_normalization *n, pn_value *x, int i);

// Makes the results undefined that the output_mask at argument i does not ask for. Nothing holds
// their values then, so they are never computed.
void pn_drop_unwanted(pn_call *c, int i);

#endif
