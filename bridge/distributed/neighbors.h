// The ranks of a group that are all on one machine, and so can share memory. Collectives run in
// order on a thread of their own, and give works as Gloo's do.
#pragma once

#include <c10/core/thread_pool.h>

#include "ponte/shared_memory.h"
#include "transport.h"

namespace ponte {

class Neighbors {
public:
    // Throws if the file cannot be shared.
    Neighbors(const std::string &path, int rank, int size);

    // The tensors are flat, on the CPU, and must stay valid until the work has ended.
    Handle all_reduce(const at::Tensor &numbers, pn_reduction op, Timeout timeout);
    Handle reduce_scatter(const at::Tensor &output, const at::Tensor &input, Parts parts,
                          pn_reduction op, Timeout timeout);
    Handle all_gather(const at::Tensor &output, const at::Tensor &input, Timeout timeout);
    void abandon() { pn_neighbors_abandon(neighbors_.get()); }

private:
    Handle queue(pn_collective_kind kind, const at::Tensor &output, const at::Tensor &input,
                 Parts parts, pn_reduction op, Timeout timeout);

    std::unique_ptr<pn_neighbors, decltype(&pn_neighbors_close)> neighbors_;
    c10::ThreadPool thread_{1}; // last, so that it ends first
};

} // namespace ponte
