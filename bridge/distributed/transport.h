// What carries a group's collectives on device tensors. Their arguments have been checked.
#pragma once

#include <torch/csrc/distributed/c10d/Types.hpp>
#include <torch/csrc/distributed/c10d/Work.hpp>

namespace ponte {

using Tensors = std::vector<at::Tensor>;
using Lists = std::vector<Tensors>;
using Handle = c10::intrusive_ptr<c10d::Work>;
using Timeout = std::chrono::milliseconds;
// How many elements of a tensor are for, or from, each rank.
using Parts = std::vector<int64_t>;

struct Manner {
    bool is_async;
    Timeout timeout;
};

constexpr int any_rank = -1;

// Users say "never" with a timeout so long that it would overflow.
inline int64_t nanoseconds_of(Timeout timeout) {
    return std::chrono::nanoseconds(std::min<Timeout>(timeout, std::chrono::years(10))).count();
}

class Transport {
public:
    virtual ~Transport() = default;

    virtual Handle broadcast(const at::Tensor &tensor, int root, Manner) = 0;
    virtual Handle all_reduce(const Tensors &tensors, const c10d::ReduceOp &op, Manner) = 0;
    virtual Handle reduce(const at::Tensor &tensor, const c10d::ReduceOp &op, int root, Manner) = 0;
    // Each input has an output from each rank in the first, and one from all in the second.
    virtual Handle all_gather_lists(const Lists &outputs, const Tensors &inputs, Manner) = 0;
    virtual Handle all_gather(const Tensors &outputs, const Tensors &inputs, Manner) = 0;
    // The list is empty except on the root.
    virtual Handle gather(const Tensors &outputs, const at::Tensor &input, int root, Manner) = 0;
    virtual Handle scatter(const at::Tensor &output, const Tensors &inputs, int root, Manner) = 0;
    virtual Handle reduce_scatter(const Tensors &outputs, const Tensors &inputs,
                                  const std::vector<Parts> &parts, const c10d::ReduceOp &op,
                                  Manner) = 0;
    // There is one output for all ranks, or one for each. Unless `may_be_uneven`, every rank's
    // parts are equal.
    virtual Handle all_to_all(const Tensors &outputs, const Parts &received,
                              const at::Tensor &input, const Parts &sent, bool may_be_uneven,
                              Manner) = 0;
    virtual Handle send(const at::Tensor &tensor, int peer, int tag) = 0;
    virtual Handle receive(const at::Tensor &tensor, int peer, int tag) = 0;

    // The second gives one work for all that was called since the first.
    virtual void start_batch() = 0;
    virtual Handle end_batch() = 0;
};

// None of these is seen by autograd.

// Its memory has its elements, in row-major order.
bool is_plain(const at::Tensor &tensor);
// `tensor`, or a plain copy.
at::Tensor plain(const at::Tensor &tensor);
at::Tensor private_copy(const at::Tensor &tensor);
// All their elements in one flat tensor.
at::Tensor join(const Tensors &tensors);
Parts parts_of(const Tensors &tensors);
Parts scaled(Parts parts, int64_t factor);

} // namespace ponte
