// A reduce operator with NCCL's meaning, in terms of those that Gloo has.
#pragma once

#include <torch/csrc/distributed/c10d/Types.hpp>

namespace ponte {

class Reduction {
public:
    // Throws for what Gloo would only refuse later, on its own thread, with the tensor given up.
    Reduction(const c10d::ReduceOp &op, at::ScalarType dtype, int ranks);

    // On the device: what this rank puts in. It may be `tensor` itself.
    at::Tensor contribution(const at::Tensor &tensor) const;
    // On the CPU: the numbers that Gloo combines, how, and what is left to do to them.
    at::Tensor numbers(const at::Tensor &bytes) const { return bytes.view(part_dtype_); }
    c10d::ReduceOp gloo_op() const { return gloo_op_; }
    void conclude(const at::Tensor &bytes) const;

private:
    at::ScalarType part_dtype_;
    c10d::ReduceOp::RedOpType gloo_op_;
    at::Tensor factor_;
    int divisor_ = 1;
};

} // namespace ponte
