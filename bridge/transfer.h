// Moving tensors between devices and the CPU. None of this counts as a fallback.
#pragma once

#include <ATen/core/Tensor.h>

#include "ponte/device.h"

namespace ponte {

// All the memory from a device tensor's first element to its last, gaps included, as a row-major
// array that the core can move. It borrows the tensor.
class Span {
public:
    explicit Span(const at::Tensor &tensor);
    pn_tensor array() const;
    int64_t units_per_element() const { return static_cast<int64_t>(units_per_element_); }

private:
    const at::Tensor &tensor_;
    pn_dtype unit_;
    size_t units_per_element_;
    at::DimVector sizes_, strides_;
};

// copy_, between two devices, or between one and the CPU.
void transfer(const at::Tensor &to, const at::Tensor &from, bool non_blocking);

// A new CPU tensor with the same elements.
at::Tensor download(const at::Tensor &tensor);

// These move a device tensor's span. `host` has the same sizes and strides.
void download_span(const at::Tensor &tensor, const at::Tensor &host, bool non_blocking = false);
void upload_span(const at::Tensor &tensor, const at::Tensor &host, bool non_blocking = false);

// Gives `to` the lazy conjugation and negation of `from`.
void copy_lazy_bits(const at::Tensor &to, const at::Tensor &from);

} // namespace ponte
