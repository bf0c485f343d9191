// The three parts of PN_CONVOLUTION. Each borrows two dense tensors of `dtype`, and fills the third
// in its math dtype. Each starts parallel loops.
#ifndef PN_HOST_KERNELS_CONVOLUTION_H
#define PN_HOST_KERNELS_CONVOLUTION_H

#include "targets/host/kernels/microkernel.h"
#include "targets/host/kernels/staging.h"

typedef struct pn_convolution_tensors {
    pn_dtype dtype;
    void *input, *weight, *output;
} pn_convolution_tensors;

pn_status pn_convolve_output(const pn_geometry *geometry, pn_convolution_tensors tensors);
pn_status pn_convolve_input(const pn_geometry *geometry, pn_convolution_tensors tensors);
pn_status pn_convolve_weight(const pn_geometry *geometry, pn_convolution_tensors tensors);

// As pn_convolve_input, for a geometry that has a thin input.
bool pn_has_thin_input(const pn_geometry *geometry);
pn_status pn_convolve_thin_input(const pn_geometry *geometry, pn_convolution_tensors tensors);

const pn_microkernel *pn_convolution_kernel(const pn_geometry *geometry, pn_dtype dtype);

// As pn_convolve_output, with a weight that already has that kernel's dtype.
pn_status pn_convolve_prepared(const pn_geometry *geometry, pn_convolution_tensors tensors);

// After that: makes the output what it would be if the padding had been skipped.
pn_status pn_recompute_without_padding(const pn_geometry *geometry, pn_convolution_tensors tensors);

// As pn_convolve_prepared, in fewer multiplications, for a weight of f32 and some geometries.
// Unless it sets `*is_done`, the output holds nothing useful.
pn_status pn_convolve_winograd(const pn_geometry *geometry, pn_convolution_tensors tensors,
                               bool *is_done);

#endif
