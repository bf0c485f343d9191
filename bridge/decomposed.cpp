#include "decomposed.h"

#include <torch/csrc/utils/pybind.h>

namespace ponte {
namespace {

// A null object for any other kind of argument.
py::object to_python(const c10::IValue &value) {
    if (value.isNone()) return py::none();
    if (value.isTensor()) return py::cast(value.toTensor());
    if (value.isBool()) return py::bool_(value.toBool());
    if (value.isInt()) return py::int_(value.toInt());
    if (value.isDouble()) return py::float_(value.toDouble());
    if (value.isIntList()) return py::cast(value.toIntVector());
    return {};
}

} // namespace

bool try_decomposition(const c10::OperatorHandle &op, torch::jit::Stack &stack) {
    const c10::FunctionSchema &schema = op.schema();
    const size_t count = schema.arguments().size();
    const py::gil_scoped_acquire gil;
    const py::module_ decompositions = py::module_::import("torch_ponte._decompositions");
    if (!decompositions.attr("is_allowed")(schema.name()).cast<bool>()) return false;
    py::list values;
    for (const c10::IValue &value : torch::jit::last(stack, count)) {
        const py::object converted = to_python(value);
        if (!converted) return false;
        values.append(converted);
    }
    // The operator has had its turn with these, and its parts must not have another.
    const c10::impl::ExcludeDispatchKeyGuard below(
        c10::autocast_dispatch_keyset | c10::autograd_dispatch_keyset_with_ADInplaceOrView);
    const py::object result =
        decompositions.attr("attempt")(schema.name(), schema.overload_name(), values);
    if (result.is_none()) return false;
    torch::jit::drop(stack, count);
    stack.emplace_back(result.cast<at::Tensor>());
    return true;
}

} // namespace ponte
