#include <ATen/SparseCsrTensorImpl.h>
#include <ATen/SparseTensorImpl.h>
#include <c10/core/DeviceGuard.h>

#include "sparse.h"

namespace ponte {
namespace {

template <typename Impl> Impl &impl_of(const at::Tensor &tensor) {
    return *static_cast<Impl *>(tensor.unsafeGetTensorImpl());
}

} // namespace

void assign_parts(const at::Tensor &to, const at::Tensor &model, PartChange change) {
    if (model.is_sparse()) {
        const auto &from = impl_of<at::SparseTensorImpl>(model);
        const at::Tensor indices = change(from.indices()), values = change(from.values());
        auto &impl = impl_of<at::SparseTensorImpl>(to);
        impl.raw_resize_(from.sparse_dim(), from.dense_dim(), model.sizes());
        impl.set_indices_and_values_unsafe(indices, values);
        impl.set_coalesced(from.coalesced());
    } else {
        const auto &from = impl_of<at::SparseCsrTensorImpl>(model);
        impl_of<at::SparseCsrTensorImpl>(to).set_member_tensors(
            change(from.compressed_indices()), change(from.plain_indices()), change(from.values()),
            model.sizes());
    }
}

at::Tensor map_parts(const at::Tensor &model, c10::Device device, PartChange change) {
    const c10::DeviceGuard guard(device);
    const c10::DispatchKeySet keys(model.options().device(device).computeDispatchKey());
    const at::Tensor made = model.is_sparse()
                                ? at::detail::make_tensor<at::SparseTensorImpl>(keys, model.dtype())
                                : at::detail::make_tensor<at::SparseCsrTensorImpl>(
                                      keys, device, model.layout(), model.dtype());
    assign_parts(made, model, change);
    return made;
}

} // namespace ponte
