// The kernel for one overload of a lowered operator. The dispatcher owns it.
#pragma once

#include <ATen/core/boxing/OperatorKernel.h>
#include <ATen/core/dispatch/Dispatcher.h>

#include <atomic>

#include "arguments.h"

namespace ponte {

class Lowered final : public c10::OperatorKernel {
public:
    Lowered(const pn_operator *lowering, const c10::OperatorHandle &op);
    void operator()(const c10::OperatorHandle &op, c10::DispatchKeySet keys,
                    torch::jit::Stack *stack) const;

private:
    void run(const c10::OperatorHandle &op, torch::jit::Stack &stack,
             pn_emulation *emulation) const;
    // Replaces the arguments with the results; or leaves them, and says why it cannot.
    const char *try_lowering(torch::jit::Stack &stack, pn_emulation *emulation) const;
    pn_status invoke(pn_invocation &invocation, c10::ArrayRef<c10::IValue> values) const;
    void push_results(torch::jit::Stack &stack, c10::ArrayRef<pn_result> results,
                      c10::DeviceIndex device) const;

    const pn_operator *lowering_;
    const char *name_;
    std::atomic<bool> *has_run_;
    std::vector<Meaning> meanings_;
    std::vector<size_t> written_lists_;
    size_t input_count_ = 0, return_count_ = 0;
    int generator_index_ = -1;
    bool is_foreach_, is_out_, is_in_place_, draws_;
};

} // namespace ponte
