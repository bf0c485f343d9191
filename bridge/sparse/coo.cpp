// Sums of sparse COO tensors, in terms of dense operators. With PyTorch's portable kernels, they
// keep an embedding's gradient on the device through SGD, Adagrad and SparseAdam.
#include <ATen/TensorOperators.h>
#include <ATen/ops/_sparse_coo_tensor_unsafe.h>
#include <ATen/ops/_unique2.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/result_type.h>

#include "sparse.h"

namespace ponte {
namespace {

// The row-major position of each entry among the sparse dimensions.
at::Tensor positions_of(const at::Tensor &sparse) {
    const at::Tensor indices = sparse._indices();
    if (sparse.sparse_dim() == 0) return indices.new_zeros({sparse._nnz()});
    at::Tensor positions = indices[0];
    for (int64_t axis = 1; axis < sparse.sparse_dim(); axis++)
        positions = positions * sparse.size(axis) + indices[axis];
    return positions;
}

at::Tensor coo_like(const at::Tensor &model, const at::Tensor &indices, const at::Tensor &values) {
    return at::_sparse_coo_tensor_unsafe(indices, values, model.sizes(),
                                         values.options().layout(at::kSparse));
}

// It reads the number of distinct entries, which is a shape.
at::Tensor coalesce(const at::Tensor &sparse) {
    if (sparse._nnz() < 2) return sparse.clone()._coalesced_(true);
    const auto [distinct, slots, counts] = at::_unique2(positions_of(sparse), true, true);
    const at::Tensor values = sparse._values();
    at::DimVector sizes(values.sizes());
    sizes[0] = distinct.size(0);
    const at::Tensor indices = slots.new_empty({sparse.sparse_dim(), sizes[0]});
    return coo_like(sparse, indices.index_copy_(1, slots, sparse._indices()),
                    values.new_zeros(sizes).index_add_(0, slots, values))
        ._coalesced_(true);
}

at::Tensor scaled(const at::Tensor &values, at::ScalarType dtype, const at::Scalar &alpha) {
    return alpha.equal(1) ? values.to(dtype) : values.to(dtype) * alpha;
}

void add_to_dense(const at::Tensor &out, const at::Tensor &dense, const at::Tensor &sparse,
                  const at::Scalar &alpha) {
    if (!out.is_same(dense)) out.resize_as_(dense).copy_(dense);
    if (sparse._nnz() == 0) return;
    const at::Tensor values = scaled(sparse._values(), out.scalar_type(), alpha);
    if (sparse.sparse_dim() == 0) {
        out.add_(values.sum(0, false, out.scalar_type()));
        return;
    }
    c10::List<std::optional<at::Tensor>> indices;
    for (const at::Tensor &coordinates : sparse._indices().unbind())
        indices.push_back(coordinates);
    out.index_put_(indices, values, true);
}

// Joining the entries reads nothing back. They are merged where the CPU's result would be
// coalesced, and before they can outgrow the dense tensor.
void add_to_sparse(const at::Tensor &out, const at::Tensor &first, const at::Tensor &second,
                   const at::Scalar &alpha) {
    const at::ScalarType dtype = out.scalar_type();
    at::Tensor sum =
        coo_like(first, at::cat({first._indices(), second._indices()}, 1),
                 at::cat({first._values().to(dtype), scaled(second._values(), dtype, alpha)}));
    const auto is_merged = [](const at::Tensor &x) { return x.is_coalesced() || x._nnz() == 0; };
    if ((is_merged(first) && is_merged(second)) || sum._values().numel() > sum.numel())
        sum = coalesce(sum);
    assign_parts(out, sum, [](const at::Tensor &part) { return part; });
}

// add.out. Whatever is unusual, or wrong, is left to the CPU.
void add_out(const c10::OperatorHandle &op, torch::jit::Stack *stack) {
    const c10::ArrayRef<c10::IValue> arguments = torch::jit::last(*stack, 4);
    const at::Tensor &first = arguments[0].toTensor(), &second = arguments[1].toTensor();
    const at::Scalar alpha = arguments[2].toScalar();
    at::Tensor out = arguments[3].toTensor();
    const bool is_usual =
        second.is_sparse() && first.layout() == out.layout() && first.sizes() == second.sizes() &&
        first.device() == second.device() && first.device() == out.device() &&
        at::result_type(first, second) == out.scalar_type() && !alpha.isComplex() &&
        (alpha.equal(1) || out.is_floating_point() || out.is_complex() ||
         (alpha.isIntegral(false) && out.scalar_type() != at::kBool)) &&
        (!first.is_sparse() || first.sparse_dim() == second.sparse_dim());
    if (!is_usual) return run_coo_on_cpu(op, stack);
    (first.is_sparse() ? add_to_sparse : add_to_dense)(out, first, second, alpha);
    torch::jit::drop(*stack, 4);
    stack->emplace_back(std::move(out));
}

// PyTorch's kernel is portable, until it has to find the entries that two sparse tensors share.
void intersect(const c10::OperatorHandle &op, torch::jit::Stack *stack) {
    const c10::ArrayRef<c10::IValue> arguments =
        torch::jit::last(*stack, op.schema().arguments().size());
    const bool are_both_sparse =
        arguments[0].toTensor().is_sparse() && arguments[1].toTensor().is_sparse();
    (are_both_sparse ? run_coo_on_cpu : run_coo_kernel)(op, stack);
}

} // namespace

void register_coo_arithmetic(torch::Library &aten) {
    aten.impl("_coalesce", TORCH_FN(coalesce));
    aten.impl("add.out", torch::CppFunction::makeFromBoxedFunction<add_out>());
    for (const char *name : {"mul.out", "sparse_mask"})
        aten.impl(name, torch::CppFunction::makeFromBoxedFunction<intersect>());
}

} // namespace ponte
