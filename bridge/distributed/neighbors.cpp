#include "neighbors.h"

#include "../arguments.h"
#include "../device.h"

namespace ponte {
namespace {

struct SharedWork final : c10d::Work {
    void end(pn_status status) {
        finish(status == PN_OK ? nullptr
                               : std::make_exception_ptr(std::runtime_error(pn_error_message())));
    }
};

} // namespace

Neighbors::Neighbors(const std::string &path, int rank, int size)
    : neighbors_(nullptr, pn_neighbors_close) {
    pn_neighbors *opened = nullptr;
    check(pn_neighbors_open(path.c_str(), rank, size, &opened));
    neighbors_.reset(opened);
}

Handle Neighbors::queue(pn_collective_kind kind, const at::Tensor &output, const at::Tensor &input,
                        Parts parts, pn_reduction op, Timeout timeout) {
    const auto work = c10::make_intrusive<SharedWork>();
    pn_shared_call call{kind,
                        op,
                        core_dtype(input.scalar_type()).value_or(PN_U8),
                        input.data_ptr(),
                        output.data_ptr(),
                        input.numel(),
                        nullptr,
                        nanoseconds_of(timeout)};
    thread_.run([this, work, call, parts = std::move(parts)]() mutable {
        call.parts = parts.data();
        work->end(pn_neighbors_communicate(neighbors_.get(), &call));
    });
    return work;
}

Handle Neighbors::all_reduce(const at::Tensor &numbers, pn_reduction op, Timeout timeout) {
    return queue(PN_ALL_REDUCE, numbers, numbers, {}, op, timeout);
}

Handle Neighbors::reduce_scatter(const at::Tensor &output, const at::Tensor &input, Parts parts,
                                 pn_reduction op, Timeout timeout) {
    return queue(PN_REDUCE_SCATTER, output, input, std::move(parts), op, timeout);
}

Handle Neighbors::all_gather(const at::Tensor &output, const at::Tensor &input, Timeout timeout) {
    return queue(PN_ALL_GATHER, output, input, {}, PN_REDUCE_BY_SUM, timeout);
}

} // namespace ponte
