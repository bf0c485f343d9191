#include "transport.h"

#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/ops/cat.h>

namespace ponte {

bool is_plain(const at::Tensor &tensor) {
    return tensor.is_contiguous() && !tensor.is_conj() && !tensor.is_neg();
}

at::Tensor plain(const at::Tensor &tensor) {
    const at::AutoDispatchBelowADInplaceOrView below_autograd;
    return is_plain(tensor) ? tensor : tensor.resolve_conj().resolve_neg().contiguous();
}

at::Tensor private_copy(const at::Tensor &tensor) {
    const at::AutoDispatchBelowADInplaceOrView below_autograd;
    return tensor.clone(at::MemoryFormat::Contiguous);
}

at::Tensor join(const Tensors &tensors) {
    const at::AutoDispatchBelowADInplaceOrView below_autograd;
    Tensors flat;
    for (const at::Tensor &tensor : tensors)
        flat.push_back(tensor.reshape({-1}));
    return at::cat(flat);
}

Parts parts_of(const Tensors &tensors) {
    Parts parts;
    for (const at::Tensor &tensor : tensors)
        parts.push_back(tensor.numel());
    return parts;
}

Parts scaled(Parts parts, int64_t factor) {
    for (int64_t &part : parts)
        part *= factor;
    return parts;
}

} // namespace ponte
