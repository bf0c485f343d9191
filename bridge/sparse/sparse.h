// Sparse tensors. PyTorch keeps one as a few dense tensors, its parts, which are on the device.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>
#include <c10/util/FunctionRef.h>
#include <torch/library.h>

namespace ponte {

inline bool is_any_sparse(const at::Tensor &tensor) {
    return tensor.key_set().has_any(
        c10::DispatchKeySet({c10::DispatchKey::Sparse, c10::DispatchKey::SparseCsr}));
}

using PartChange = c10::function_ref<at::Tensor(const at::Tensor &)>;
// A tensor like `model` on `device`, with `change` applied to each of its parts.
at::Tensor map_parts(const at::Tensor &model, c10::Device device, PartChange change);
// The same, into a tensor of the same layout that exists.
void assign_parts(const at::Tensor &to, const at::Tensor &model, PartChange change);

// It takes a pass over every operator, so it waits for the device's first use.
void register_sparse_layouts();
// What a sparse gradient needs, on its way through an optimizer.
void register_coo_arithmetic(torch::Library &aten);

// Runs PyTorch's own kernel for sparse COO tensors, which must not read their memory.
void run_coo_kernel(const c10::OperatorHandle &op, torch::jit::Stack *stack);
void run_coo_on_cpu(const c10::OperatorHandle &op, torch::jit::Stack *stack);
// For _embedding_bag_backward. False, with nothing done, if the gradient is to be dense.
bool try_sparse_bag_gradient(const c10::OperatorHandle &op, torch::jit::Stack &stack);

} // namespace ponte
