// Tells a check of all that the program does on the device. With no observer, each of these only
// runs what it is given. They take the GIL, so the caller must hold no lock of the core's.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>
#include <c10/util/FunctionRef.h>

#include "ponte/emulation.h"

namespace pybind11 {
class module_;
class list;
} // namespace pybind11

namespace ponte {

// The chip that is being checked for, or null.
const pn_chip *observed_chip();
// Whether the calling thread's operators are a checked program's, or a check's own.
bool is_for_a_check();

// `run` replaces the arguments with the results, and says whether it had to use the CPU.
void observe_operator(const c10::OperatorHandle &op, const torch::jit::Stack &stack,
                      pn_emulation &emulation, bool is_compiled, c10::function_ref<bool()> run);
void observe_transfer(const at::Tensor &to, const at::Tensor &from, c10::function_ref<void()> run);
void observe_read(const at::Tensor &tensor);
// For a tensor that something other than an operator has written.
void observe_write(const at::Tensor &tensor);
// `graph` tells one compiled graph from another. True if its operators must be run one by one.
bool observe_graph(const void *graph, const pybind11::list &inputs);

void bind_observer(pybind11::module_ &module);

} // namespace ponte
