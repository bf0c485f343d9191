// Which chip each thread emulates, and the rules that act on a whole operator. The rest are the
// core's business.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>
#include <c10/util/FunctionRef.h>

#include "ponte/emulation.h"

namespace pybind11 {
class module_;
}

namespace ponte {

// Null for none. Like use_device, it starts the core.
const pn_chip *emulated_chip();

// Calls `run` for an operator whose arguments end the stack, unless the chip would refuse it.
void emulate(const c10::OperatorHandle &op, torch::jit::Stack &stack,
             c10::function_ref<void(pn_emulation &)> run);

// Call when an operator really has run on the CPU. True if the emulation answers for that.
bool claim_fallback();

// Marks the calling thread's operators as part of a compiled graph, for its lifetime.
class CompiledScope {
public:
    CompiledScope();
    ~CompiledScope();
    CompiledScope(const CompiledScope &) = delete;
    CompiledScope &operator=(const CompiledScope &) = delete;

private:
    bool was_compiled_;
};

void bind_emulation(pybind11::module_ &module);

} // namespace ponte
