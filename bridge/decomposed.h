// The step before the CPU for an operator without a lowering: PyTorch's own decomposition. Those
// are written in Python, so torch_ponte._decompositions chooses and runs them.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

namespace ponte {

// Replaces the arguments with the result; or leaves them, and gives false.
bool try_decomposition(const c10::OperatorHandle &op, torch::jit::Stack &stack);

} // namespace ponte
