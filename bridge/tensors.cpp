// The operators that compute nothing: they allocate, or change only a tensor's metadata, or answer
// a question about it. Views are PyTorch's own, since they never look at the data.
#include <ATen/EmptyTensor.h>
#include <ATen/native/Resize.h>
#include <ATen/native/ResizeCommon.h>
#include <ATen/ops/_reshape_alias_native.h>
#include <ATen/ops/as_strided_native.h>
#include <ATen/ops/is_set_to_native.h>
#include <ATen/ops/set_native.h>
#include <ATen/ops/unfold_native.h>
#include <ATen/ops/view_as_complex_native.h>
#include <ATen/ops/view_as_real_native.h>
#include <ATen/ops/view_native.h>
#include <c10/core/DeviceGuard.h>

#include "device.h"
#include "observer.h"
#include "operators.h"
#include "transfer.h"

namespace ponte {
namespace {

constexpr c10::DispatchKeySet keys(c10::DispatchKey::PrivateUse1);

void check_options(std::optional<at::Layout> layout, std::optional<bool> pin_memory) {
    TORCH_CHECK_NOT_IMPLEMENTED(layout.value_or(at::kStrided) == at::kStrided, "Ponte has no ",
                                layout.value_or(at::kStrided), " tensors");
    TORCH_CHECK(!pin_memory.value_or(false), "Only dense CPU tensors can be pinned");
}

at::Tensor empty(at::IntArrayRef sizes, std::optional<at::ScalarType> dtype,
                 std::optional<at::Layout> layout, std::optional<at::Device> device,
                 std::optional<bool> pin_memory, std::optional<at::MemoryFormat> format) {
    check_options(layout, pin_memory);
    const c10::OptionalDeviceGuard guard(device);
    return at::detail::empty_generic(sizes, allocator(), keys, c10::dtype_or_default(dtype),
                                     format);
}

at::Tensor empty_strided(at::IntArrayRef sizes, at::IntArrayRef strides,
                         std::optional<at::ScalarType> dtype, std::optional<at::Layout> layout,
                         std::optional<at::Device> device, std::optional<bool> pin_memory) {
    check_options(layout, pin_memory);
    const c10::OptionalDeviceGuard guard(device);
    return at::detail::empty_strided_generic(sizes, strides, allocator(), keys,
                                             c10::dtype_or_default(dtype));
}

// Grows the storage before it changes the tensor, so that running out of memory changes nothing.
void lay_out(const at::Tensor &self, at::IntArrayRef sizes, at::IntArrayRef strides,
             int64_t offset) {
    at::detail::check_size_nonnegative(sizes);
    const bool is_contiguous = strides.data() == nullptr;
    const auto start = static_cast<size_t>(offset);
    const size_t bytes =
        is_contiguous ? at::detail::computeStorageNbytesContiguous(sizes, self.itemsize(), start)
                      : at::detail::computeStorageNbytes(sizes, strides, self.itemsize(), start);
    if (c10::multiply_integers(sizes) > 0 && bytes > self.storage().nbytes())
        at::native::resize_bytes_nocuda(self.storage(), static_cast<int64_t>(bytes));
    c10::TensorImpl &impl = *self.unsafeGetTensorImpl();
    impl.set_storage_offset(offset);
    if (is_contiguous)
        impl.set_sizes_contiguous(sizes);
    else
        impl.set_sizes_and_strides(sizes, strides);
}

const at::Tensor &resize(const at::Tensor &self, at::IntArrayRef sizes,
                         std::optional<at::MemoryFormat> format) {
    TORCH_CHECK(format != at::MemoryFormat::Preserve, "Unsupported memory format Preserve");
    if (self.sizes() != sizes) lay_out(self, sizes, {}, self.storage_offset());
    if (format) self.unsafeGetTensorImpl()->empty_tensor_restride(*format);
    return self; // NOLINT(bugprone-return-const-ref-from-parameter): PyTorch's signature
}

at::Tensor &set_storage(at::Tensor &self, at::Storage storage, int64_t offset,
                        at::IntArrayRef sizes, at::IntArrayRef strides) {
    at::native::checkSetStorage(self, std::move(storage), offset, sizes, strides, false);
    lay_out(self, sizes, strides, offset);
    return self;
}

at::Tensor &set_empty(at::Tensor &self) {
    const c10::DeviceGuard guard(self.device());
    return set_storage(self, at::Storage(at::Storage::use_byte_size_t(), 0, allocator(), true), 0,
                       {0}, {});
}

at::Scalar item(const at::Tensor &self) {
    TORCH_CHECK(self.numel() > 0, "_local_scalar_dense: Empty tensor not supported");
    use_device();
    observe_read(self);
    return download(self.numel() == 1 ? self : self.as_strided({}, {})).item();
}

// Module.to then swaps a parameter's data instead of replacing the parameter, which keeps tied
// weights tied and optimizers attached.
bool can_swap_data(const at::Tensor &self, const at::Tensor &from) {
    const auto is_plain = [](const at::Tensor &tensor) {
        return (tensor.is_cpu() || tensor.is_privateuseone()) && tensor.layout() == at::kStrided &&
               !tensor.is_nested() && !tensor.is_quantized() &&
               !tensor.key_set().has(c10::DispatchKey::Python); // what it wraps would stay behind
    };
    return (is_plain(self) && is_plain(from)) ||
           self.unsafeGetTensorImpl()->has_compatible_shallow_copy_type(from.key_set());
}

void record_stream(at::Tensor &, at::Stream) {}

} // namespace

void register_tensor_basics(torch::Library &aten) {
    aten.impl("empty.memory_format", TORCH_FN(empty));
    aten.impl("empty_strided", TORCH_FN(empty_strided));
    aten.impl("resize_", TORCH_FN(resize));
    aten.impl("set_", TORCH_FN(set_empty));
    aten.impl("set_.source_Storage", TORCH_FN(at::native::set_));
    aten.impl("set_.source_Storage_storage_offset", TORCH_FN(set_storage));
    aten.impl("set_.source_Tensor", TORCH_FN(at::native::set_tensor_));

    aten.impl("view", TORCH_FN(at::native::view));
    aten.impl("as_strided", TORCH_FN(at::native::as_strided_tensorimpl));
    aten.impl("_reshape_alias", TORCH_FN(at::native::_reshape_alias));
    aten.impl("unfold", TORCH_FN(at::native::unfold));
    aten.impl("view_as_real", TORCH_FN(at::native::view_as_real));
    aten.impl("view_as_complex", TORCH_FN(at::native::view_as_complex));

    aten.impl("_local_scalar_dense", TORCH_FN(item));
    aten.impl("is_set_to", TORCH_FN(at::native::is_set_to));
    aten.impl("record_stream", TORCH_FN(record_stream));
    aten.impl("_has_compatible_shallow_copy_type", TORCH_FN(can_swap_data));
}

// Other devices answer here too, before a tensor subclass could be asked.
void register_data_swap(torch::Library &autograd) {
    autograd.impl("_has_compatible_shallow_copy_type", TORCH_FN(can_swap_data));
}

} // namespace ponte
