#include "recorded_call.h"

#include <ATen/Context.h>
#include <ATen/autocast_mode.h>
#include <c10/core/DefaultDtype.h>
#include <c10/util/hash.h>
#include <torch/csrc/autograd/python_variable.h>

#include <bit>
#include <cstring>
#include <unordered_map>

#include "device.h"
#include "distributed/counts.h"
#include "emulation.h"
#include "failure.h"
#include "interrupts.h"

namespace ponte {
namespace {

enum Kind : uint8_t { none, boolean, integer, real, cpu_scalar, device_tensor };

// Null unless it is an ordinary strided tensor, with no tangent.
const at::Tensor *tensor_in(py::handle value) {
    if (!THPVariable_CheckExact(value.ptr())) return nullptr;
    const at::Tensor &tensor = THPVariable_Unpack(value.ptr());
    static constexpr c10::DispatchKeySet unusual =
        c10::python_ks | c10::functorch_transforms_ks |
        c10::DispatchKeySet({c10::DispatchKey::ZeroTensor, c10::DispatchKey::Functionalize});
    const bool is_ordinary = tensor.has_storage() && tensor.layout() == at::kStrided &&
                             !tensor.is_nested() && !tensor.key_set().has_any(unusual) &&
                             !tensor._fw_grad(0).defined();
    return is_ordinary ? &tensor : nullptr;
}

bool add_number(py::handle value, std::vector<int64_t> &words) {
    int overflows = 0;
    if (value.is_none())
        words.push_back(none);
    else if (PyBool_Check(value.ptr()))
        words.insert(words.end(), {boolean, value.ptr() == Py_True});
    else if (PyLong_CheckExact(value.ptr()))
        words.insert(words.end(), {integer, PyLong_AsLongLongAndOverflow(value.ptr(), &overflows)});
    else if (PyFloat_CheckExact(value.ptr()))
        words.insert(words.end(), {real, std::bit_cast<int64_t>(PyFloat_AS_DOUBLE(value.ptr()))});
    else
        return false;
    return !overflows;
}

bool add_tensor(const at::Tensor &tensor, c10::DeviceIndex device, Signature &signature) {
    std::vector<int64_t> &words = signature.words;
    words.insert(words.end(), {tensor.is_cpu() ? cpu_scalar : device_tensor,
                               static_cast<int64_t>(tensor.scalar_type()),
                               tensor.dim() << 2 | tensor.is_conj() << 1 | tensor.is_neg()});
    if (tensor.is_cpu() && tensor.dim() == 0 && tensor.itemsize() <= sizeof(int64_t)) {
        std::memcpy(&words.emplace_back(), tensor.const_data_ptr(), tensor.itemsize());
        return true;
    }
    words.insert(words.end(), tensor.sizes().begin(), tensor.sizes().end());
    words.insert(words.end(), tensor.strides().begin(), tensor.strides().end());
    signature.locations.push_back(
        {tensor.storage().data(), tensor.storage_offset() * tensor.element_size()});
    return tensor.device() == c10::Device(device_type, device);
}

// All that an operator could change about a tensor, apart from its elements.
std::vector<int64_t> layout_of(const c10::TensorImpl &tensor) {
    std::vector<int64_t> layout = {std::bit_cast<intptr_t>(tensor.storage().data()),
                                   tensor.storage_offset()};
    layout.insert(layout.end(), tensor.sizes().begin(), tensor.sizes().end());
    layout.insert(layout.end(), tensor.strides().begin(), tensor.strides().end());
    return layout;
}

// Calls `visit` with each input that has a location, and its position among those.
template <typename Visit> void for_device_inputs(const py::list &inputs, Visit visit) {
    size_t position = 0;
    for (const py::handle input : inputs)
        if (const at::Tensor *tensor = tensor_in(input); tensor && !tensor->is_cpu())
            visit(*tensor, position++);
}

} // namespace

std::optional<Signature> Signature::of(const py::list &inputs, c10::DeviceIndex device) {
    constexpr size_t usual_words = 8;
    Signature signature;
    signature.words.reserve(usual_words * (inputs.size() + 1));
    signature.locations.reserve(inputs.size());
    const at::ScalarType autocast = at::autocast::is_autocast_enabled(device_type)
                                        ? at::autocast::get_autocast_dtype(device_type)
                                        : at::ScalarType::Undefined;
    signature.words.insert(signature.words.end(),
                           {matmul_precision(), std::bit_cast<intptr_t>(emulated_chip()),
                            resolve_device(-1), static_cast<int64_t>(autocast), is_in_derivative(),
                            at::globalContext().deterministicAlgorithms(), closed_group_count,
                            static_cast<int64_t>(c10::get_default_dtype_as_scalartype())});
    for (const py::handle input : inputs) {
        const at::Tensor *tensor = tensor_in(input);
        if (!(tensor ? add_tensor(*tensor, device, signature) : add_number(input, signature.words)))
            return std::nullopt;
    }
    signature.hash = c10::get_hash(signature.words);
    return signature;
}

bool RecordedCall::describe(const py::list &outputs, const std::vector<Input> &inputs,
                            std::vector<const void *> &fresh) {
    std::unordered_map<const void *, size_t> positions; // of tensors and of storages
    for (size_t i = 0; i < inputs.size(); i++) {
        const auto survivor = inputs[i].tensor.lock();
        if (survivor && layout_of(*survivor) != inputs[i].layout) return false;
        positions.emplace(inputs[i].tensor._unsafe_get_target(), i);
        positions.emplace(inputs[i].storage._unsafe_get_target(), i);
    }
    for (const py::handle value : outputs) {
        if (std::vector<int64_t> unused; add_number(value, unused)) {
            outputs_.push_back({py::reinterpret_borrow<py::object>(value)});
            continue;
        }
        const at::Tensor *tensor = tensor_in(value);
        if (!tensor || tensor->device() != c10::Device(device_type, device_)) return false;
        const c10::Storage &storage = tensor->storage();
        const bool is_input = positions.contains(tensor->unsafeGetTensorImpl());
        const void *key = tensor->unsafeGetTensorImpl();
        const auto [entry, is_new] = positions.emplace(
            is_input ? key : storage.unsafeGetStorageImpl(), inputs.size() + fresh.size());
        if (is_new) {
            fresh.push_back(storage.data());
            new_storage_bytes_.push_back(storage.nbytes());
        }
        if (entry->second < inputs.size()) stays_alive_[entry->second] = true;
        const auto kinship = is_input            ? Output::same
                             : tensor->is_view() ? Output::view
                                                 : Output::detached;
        outputs_.push_back({{},
                            entry->second,
                            kinship,
                            tensor->storage_offset(),
                            at::DimVector(tensor->sizes()),
                            at::DimVector(tensor->strides()),
                            tensor->dtype(),
                            tensor->is_conj(),
                            tensor->is_neg()});
    }
    return true;
}

py::list RecordedCall::record(c10::function_ref<py::list()> run, const py::list &inputs,
                              bool pins_offsets) {
    std::vector<Input> watched;
    for_device_inputs(inputs, [&](const at::Tensor &tensor, size_t) {
        watched.push_back({decltype(Input::tensor)(tensor.getIntrusivePtr()),
                           tensor.storage().getWeakStorageImpl(),
                           layout_of(*tensor.unsafeGetTensorImpl())});
    });
    stays_alive_.resize(watched.size());
    check(pn_compiled_call_begin(device_, signature_.locations.data(),
                                 static_cast<int>(watched.size()), pins_offsets));
    py::list outputs;
    std::vector<const void *> fresh;
    bool can_replay = false;
    const auto end = [&] {
        const py::gil_scoped_release waits;
        pn_recording *recording = nullptr;
        const pn_status status =
            pn_compiled_call_end(fresh.data(), static_cast<int>(fresh.size()), &recording);
        recording_.reset(recording);
        if (!can_replay) recording_.reset();
        return status;
    };
    try {
        outputs = run();
        can_replay = describe(outputs, watched, fresh);
    } catch (...) { // what came before the error still takes effect
        const Uninterruptible while_unwinding;
        (void)end();
        throw;
    }
    check(end());
    for (size_t i = 0; i < watched.size() && recording_; i++)
        if (pn_recording_writes(recording_.get(), static_cast<int>(i))) stays_alive_[i] = true;
    return outputs;
}

pn_replay *RecordedCall::bind(const Signature &signature) const {
    pn_replay *bound = nullptr;
    if (signature.hash != signature_.hash || signature.words != signature_.words) return nullptr;
    // A view of an input moves with it, which it can do only by whole elements.
    for (const Output &output : outputs_) {
        if (output.constant || output.storage >= stays_alive_.size()) continue;
        const int64_t shift = signature.locations[output.storage].offset_bytes -
                              signature_.locations[output.storage].offset_bytes;
        if (shift % static_cast<int64_t>(output.dtype.itemsize()) != 0) return nullptr;
    }
    const pn_status status = pn_replay_bind(recording_.get(), signature.locations.data(), &bound);
    if (status != PN_REFUSED && status != PN_OK) check(status);
    return bound;
}

at::Tensor RecordedCall::make(const Output &output, const c10::Storage &storage, int64_t shift) {
    at::Tensor tensor = at::detail::make_tensor<c10::TensorImpl>(
        c10::Storage(storage), c10::DispatchKeySet(c10::DispatchKey::PrivateUse1), output.dtype);
    tensor.unsafeGetTensorImpl()->set_sizes_and_strides(
        output.sizes, output.strides, output.offset + shift / tensor.element_size());
    if (output.is_conj) tensor._set_conj(true);
    if (output.is_neg) tensor._set_neg(true);
    return tensor;
}

// Autograd must know it for an alias, or it would miss a write through it.
at::Tensor RecordedCall::alias_of(const at::Tensor &input, const Output &output) const {
    if (output.kinship == Output::same) return input;
    const int64_t shift = input.storage_offset() * input.element_size() -
                          signature_.locations[output.storage].offset_bytes;
    at::Tensor alias = make(output, input.storage(), shift);
    if (output.kinship == Output::view && output.dtype == input.dtype() &&
        output.is_conj == input.is_conj() && output.is_neg == input.is_neg())
        return input.as_strided(output.sizes, output.strides, alias.storage_offset());
    if (!input.is_inference() && !alias.is_inference())
        alias.unsafeGetTensorImpl()->set_version_counter(
            input.unsafeGetTensorImpl()->version_counter());
    return alias;
}

py::list RecordedCall::replay(pn_replay *bound, const py::list &inputs) const {
    c10::SmallVector<at::Tensor, 16> kept(stays_alive_.size());
    c10::SmallVector<void *, 16> addresses(new_storage_bytes_.size());
    c10::SmallVector<c10::Storage, 16> storages;
    storages.reserve(addresses.size());
    for_device_inputs(inputs, [&](const at::Tensor &tensor, size_t i) {
        if (stays_alive_[i]) kept[i] = tensor;
        if (pn_recording_writes(recording_.get(), static_cast<int>(i)) && !tensor.is_inference())
            tensor.unsafeGetTensorImpl()->bump_version();
    });
    PyList_SetSlice(inputs.ptr(), 0, PY_SSIZE_T_MAX, nullptr);
    pn_status status = PN_OK;
    {
        const py::gil_scoped_release waits;
        status = pn_replay_run(bound, addresses.data());
    }
    for (size_t i = 0; i < addresses.size() && status == PN_OK; i++)
        storages.push_back(adopt_storage(addresses[i], new_storage_bytes_[i], device_));
    check(status);

    py::list results;
    for (const Output &output : outputs_) {
        if (output.constant)
            results.append(output.constant);
        else if (output.storage < kept.size())
            results.append(alias_of(kept[output.storage], output));
        else
            results.append(make(output, storages[output.storage - kept.size()], 0));
    }
    return results;
}

} // namespace ponte
