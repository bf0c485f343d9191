// Many of PyTorch's sparse kernels only call dense operators on the parts, and so run on any
// device. Those are used as they are. Every other goes to the CPU, since it would read the parts'
// memory.
#include <c10/core/DeviceGuard.h>

#include <algorithm>
#include <string_view>

#include "../emulation.h"
#include "../fallback.h"
#include "../operators.h"
#include "sparse.h"

namespace ponte {
namespace {

using Names = std::initializer_list<const char *>;

// Each name stands for every overload of the operator, and of its in-place form.
const Names portable_in_every_layout = {
    "_nnz",  "abs",        "ceil",  "clone", "copy",  "dense_dim",        "empty", "empty_like",
    "floor", "isinf",      "isnan", "neg",   "relu",  "resize_as_sparse", "round", "sgn",
    "sign",  "sparse_dim", "sqrt",  "tanh",  "trunc", "values",           "zero",
};
const Names portable_for_coo = {
    "_coalesced",
    "_dimI",
    "_dimV",
    "_indices",
    "_sparse_broadcast_to",
    "_sparse_coo_tensor_with_dims",
    "_sparse_coo_tensor_with_dims_and_tensors",
    "_to_dense",
    "_values",
    "add",
    "cat",
    "copy_sparse_to_sparse",
    "div",
    "indices",
    "is_coalesced",
    "linalg_vector_norm",
    "mul",
    "nan_to_num",
    "native_norm",
    "norm",
    "permute",
    "pow",
    "sparse_resize",
    "sparse_resize_and_clear",
    "sub",
    "unsqueeze",
    "view_as_complex",
    "view_as_real",
    "zeros",
};
const Names portable_when_compressed = {
    "ccol_indices", "col_indices", "crow_indices", "resize", "row_indices", "select",
};

bool is_among(Names names, const c10::OperatorName &op) {
    std::string_view name = op.name;
    name.remove_prefix(std::size("aten::") - 1);
    name.remove_suffix(name.ends_with('_'));
    return std::ranges::any_of(names, [&](const char *listed) { return name == listed; });
}

// So that a check never passes what it has not looked at.
void refuse_under_emulation(const c10::OperatorHandle &op) {
    TORCH_CHECK_NOT_IMPLEMENTED(!emulated_chip(), op.operator_name(),
                                " needs a sparse tensor, which Ponte cannot emulate for a chip");
}

template <c10::DispatchKey cpu>
void run_portable_kernel(const c10::OperatorHandle &op, torch::jit::Stack *stack) {
    refuse_under_emulation(op);
    const c10::DeviceGuard guard(
        device_of_call(torch::jit::last(*stack, op.schema().arguments().size())));
    op.callBoxedForDispatchKey(cpu, *stack);
}

template <c10::DispatchKey cpu>
void run_sparse_on_cpu(const c10::OperatorHandle &op, torch::jit::Stack *stack) {
    refuse_under_emulation(op);
    // A collective would still be running when the fallback copied its result.
    TORCH_CHECK_NOT_IMPLEMENTED(op.schema().name().find("c10d") == std::string::npos,
                                "Ponte's collectives take no sparse tensors; make them dense, or "
                                "build the embedding with sparse=False");
    run_on_cpu(op, *stack, "it has no lowering for sparse tensors", cpu);
}

// The CPU's forward pass notes where the extremes were only if its own arguments require a
// gradient, which the fallback's copies never do. Its backward pass would then read past an empty
// tensor.
void reduce_gradient(const c10::OperatorHandle &op, torch::jit::Stack *stack) {
    constexpr size_t reduce = 3, count = 6;
    const std::string &name = torch::jit::peek(*stack, reduce, count).toStringRef();
    TORCH_CHECK_NOT_IMPLEMENTED(name == "sum" || name == "mean", "torch.sparse.mm with reduce='",
                                name, "' has a gradient only on the CPU");
    run_sparse_on_cpu<c10::DispatchKey::SparseCsrCPU>(op, stack);
}

// A backend fallback alone would lose to the composite kernel that most of these have for dense
// tensors.
template <c10::DispatchKey cpu>
void register_layout(torch::Library &aten, c10::DispatchKey key, Names portable) {
    using torch::CppFunction;
    for (const c10::OperatorName &name : c10::Dispatcher::singleton().getAllOpNames()) {
        const auto op = c10::Dispatcher::singleton().findSchema(name);
        if (!op || !name.name.starts_with("aten::") || !op->hasKernelForDispatchKey(cpu) ||
            op->hasKernelForDispatchKey(key))
            continue;
        aten.impl(c10::toString(name).c_str(),
                  is_among(portable, name) || is_among(portable_in_every_layout, name)
                      ? CppFunction::makeFromBoxedFunction<run_portable_kernel<cpu>>()
                      : CppFunction::makeFromBoxedFunction<run_sparse_on_cpu<cpu>>());
    }
    lasting_library("_", key).fallback(
        CppFunction::makeFromBoxedFunction<run_sparse_on_cpu<cpu>>());
}

} // namespace

void run_coo_kernel(const c10::OperatorHandle &op, torch::jit::Stack *stack) {
    run_portable_kernel<c10::DispatchKey::SparseCPU>(op, stack);
}

void run_coo_on_cpu(const c10::OperatorHandle &op, torch::jit::Stack *stack) {
    run_sparse_on_cpu<c10::DispatchKey::SparseCPU>(op, stack);
}

bool try_sparse_bag_gradient(const c10::OperatorHandle &op, torch::jit::Stack &stack) {
    constexpr size_t sparse = 9, count = 12;
    if (!torch::jit::peek(stack, sparse, count).toBool()) return false;
    run_portable_kernel<c10::DispatchKey::CPU>(op, &stack);
    return true;
}

void register_sparse_layouts() {
    using enum c10::DispatchKey;
    torch::Library &coo = lasting_library("aten", SparsePrivateUse1);
    register_coo_arithmetic(coo);
    register_layout<SparseCPU>(coo, SparsePrivateUse1, portable_for_coo);
    torch::Library &compressed = lasting_library("aten", SparseCsrPrivateUse1);
    compressed.impl("_sparse_mm_reduce_impl_backward",
                    torch::CppFunction::makeFromBoxedFunction<reduce_gradient>());
    register_layout<SparseCsrCPU>(compressed, SparseCsrPrivateUse1, portable_when_compressed);
}

} // namespace ponte
