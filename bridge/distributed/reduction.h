// A reduce operator with NCCL's meaning, in terms of those that Gloo and the core have.
#pragma once

#include <torch/csrc/distributed/c10d/Types.hpp>

#include "ponte/collective.h"

namespace ponte {

class Reduction {
public:
    // Throws for what Gloo would only refuse later, on its own thread, with the tensor given up.
    Reduction(const c10d::ReduceOp &op, at::ScalarType dtype, int ranks);

    // On the device: what this rank puts in. It may be `tensor` itself.
    at::Tensor contribution(const at::Tensor &tensor) const;
    // A tensor's bytes, as the numbers that are combined.
    at::Tensor numbers(const at::Tensor &bytes) const { return bytes.view(part_dtype_); }
    c10d::ReduceOp gloo_op() const { return gloo_op_; }
    pn_reduction core_op() const;
    // What is left to do to the combined numbers, in place, on the CPU or on the device.
    void conclude(const at::Tensor &result) const;

private:
    at::ScalarType part_dtype_;
    c10d::ReduceOp::RedOpType gloo_op_;
    at::Tensor factor_;
    int divisor_ = 1;
};

} // namespace ponte
