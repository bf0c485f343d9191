// torch_ponte._bridge: the few functions that the Python package calls. Importing it registers
// nothing until `register` is called.
#include <torch/csrc/Exceptions.h>
#include <torch/csrc/Generator.h>
#include <torch/csrc/distributed/c10d/ProcessGroup.hpp>
#include <torch/csrc/utils/pybind.h>

#include "ahead.h"
#include "arguments.h"
#include "captures.h"
#include "checkpoints.h"
#include "custom.h"
#include "device.h"
#include "device_alias.h"
#include "distributed/backend.h"
#include "distributed/bindings.h"
#include "distributed/counts.h"
#include "emulation.h"
#include "failure.h"
#include "fallback.h"
#include "generator.h"
#include "observer.h"
#include "operators.h"
#include "ponte/cache.h"
#include "ponte/export.h"
#include "profiler.h"
#include "segment.h"
#include "warnings.h"

namespace ponte {
namespace {

SourceLine locate_user() {
    const py::gil_scoped_acquire gil;
    auto [file, line] = py::module_::import("torch_ponte._caller")
                            .attr("user_line")()
                            .cast<std::pair<std::string, uint32_t>>();
    return {std::move(file), line};
}

void register_all(std::vector<std::string> package_folders) {
    using c10::DispatchKey;
    register_device(std::move(package_folders));
    register_profiler();
    register_graphs();
    register_ddp_timer();
    set_source_locator(locate_user);
    torch::Library &aten = lasting_library("aten", DispatchKey::PrivateUse1);
    register_tensor_basics(aten);
    register_attention(aten);
    register_encoder(aten);
    register_lowerings(aten);
    torch::Library &autograd = lasting_library("aten", DispatchKey::AutogradPrivateUse1);
    register_data_swap(autograd);
    register_recurrent_cells(autograd);
    register_lstm(aten, autograd);
    register_fallback(lasting_library("_", DispatchKey::PrivateUse1));
    register_autocast(lasting_library("aten", DispatchKey::AutocastPrivateUse1),
                      lasting_library("_", DispatchKey::AutocastPrivateUse1));
}

void prepare_for_exit(bool runs_checks) {
    try {
        finish_collectives();
    } catch (...) { // Ctrl-C, after which a plugin must still be stopped
        report_errors_at_exit(false);
        throw;
    }
    report_errors_at_exit(runs_checks);
}

void await_checks(bool flushes) {
    if (!flushes) await_collectives_in_use(); // so that a step never begins with lost gradients
    check(pn_await_checks(flushes));
}

bool may_have_faults() {
    bool may_have = false;
    check(pn_may_have_faults(&may_have));
    return may_have;
}

py::dict info() {
    using namespace py::literals;
    const pn_device_info &device = use_device();
    return py::dict("target"_a = device.target, "description"_a = device.description,
                    "memory_bytes"_a = device.memory_bytes,
                    "eager_mode"_a = static_cast<int>(device.eager_mode),
                    "fallback"_a = static_cast<int>(device.fallback),
                    "has_joined_ranks"_a = device.has_joined_ranks,
                    "why_alone"_a = device.why_alone);
}

py::dict statistics() {
    using namespace py::literals;
    pn_statistics s;
    pn_read_statistics(&s);
    const FallbackCounts fallbacks = fallback_counts();
    return py::dict("ops"_a = s.ops, "kernels"_a = s.kernels, "flushes"_a = s.flushes,
                    "host_reads"_a = s.host_reads, "compilations"_a = s.compilations,
                    "cache_hits"_a = s.cache_hits, "compiled_ahead"_a = s.programs_ahead,
                    "padding_waste"_a = s.padding_waste, "unpadded_nodes"_a = s.ruleless_nodes,
                    "staged_collectives"_a = staged_collective_count.load(),
                    "fallbacks"_a = fallbacks.by_operator,
                    "fallback_reasons"_a = fallbacks.by_reason);
}

void expect_changing_size(c10::DeviceIndex device, int64_t size, int64_t greatest) {
    use_device();
    check(pn_expect_changing_size(resolve_device(device), size, greatest));
}

void pad_at_random(uint64_t seed) {
    use_device();
    check(pn_pad_at_random(resolve_device(-1), seed));
}

void reset_statistics() {
    pn_reset_statistics();
    reset_fallback_counts();
    staged_collective_count = 0;
}

pn_eager_mode as_eager_mode(int mode) {
    TORCH_CHECK_VALUE(mode >= PN_FUSED && mode <= PN_DEFAULT_MODE, "unknown eager mode");
    return static_cast<pn_eager_mode>(mode);
}

int set_eager_mode(int mode) { return pn_set_eager_mode(as_eager_mode(mode)); }
void set_process_eager_mode(int mode) { pn_set_process_eager_mode(as_eager_mode(mode)); }

int current_eager_mode() {
    use_device();
    return pn_current_eager_mode();
}

py::dict cache(bool clears) {
    using namespace py::literals;
    pn_cache_usage usage;
    check(clears ? pn_cache_clear(&usage) : pn_cache_measure(&usage));
    return py::dict("folder"_a = py::bytes(usage.folder), "entries"_a = usage.entries,
                    "bytes"_a = usage.bytes, "limit_bytes"_a = usage.limit_bytes);
}

std::vector<pn_tensor> describe_all(const std::vector<at::Tensor> &tensors) {
    std::vector<pn_tensor> all;
    for (const at::Tensor &tensor : tensors) {
        const std::optional<pn_tensor> described =
            tensor.is_privateuseone() && !tensor.is_neg() ? describe(tensor) : std::nullopt;
        TORCH_CHECK_TYPE(described, "a ", tensor.scalar_type(), " tensor of ", tensor.dim(),
                         " dimensions on ", tensor.device(), " cannot be exported");
        all.push_back(*described);
    }
    return all;
}

void begin_export(const std::vector<at::Tensor> &parameters) {
    use_device();
    check(pn_export_begin(resolve_device(-1), describe_all(parameters).data(),
                          static_cast<int>(parameters.size())));
}

std::string end_export(const std::vector<at::Tensor> &results) {
    char *text = nullptr;
    const pn_status status =
        pn_export_end(describe_all(results).data(), static_cast<int>(results.size()), &text);
    const std::unique_ptr<char, void (*)(void *)> owner(text, std::free);
    check(status);
    return text;
}

} // namespace
} // namespace ponte

PYBIND11_MODULE(_bridge, module) {
    using namespace ponte;
    module.def("register", register_all);
    module.def("register_other_layouts", register_other_layouts);
    const py::call_guard<py::gil_scoped_release> waits;
    module.def("prepare_for_exit", prepare_for_exit, waits);
    module.def("await_checks", torch::wrap_pybind_function_no_gil(await_checks));
    module.def("may_have_faults", torch::wrap_pybind_function_no_gil(may_have_faults));
    module.def("is_lost", is_lost);
    module.def("may_have_losses", pn_may_have_losses);
    module.def("await_checks_before_backward", await_checks_before_backward);
    module.def("raise_before_truncation", raise_before_truncation);
    module.def("alias_device_as_cuda", alias_device_as_cuda);
    module.def("resolve_device_argument", resolve_device_argument);
    module.def("limit_threads", [](int most) { check(pn_limit_threads(most)); }, waits);
    module.def("begin_export", begin_export, waits);
    module.def("end_export", end_export, waits);
    module.def("cancel_export", [] { pn_capture_cancel(PN_CAPTURE_EXPORT); }, waits);
    module.def("cache", cache);
    module.def("is_started", is_started);
    module.def("info", info);
    module.def("statistics", statistics);
    module.def("reset_statistics", reset_statistics);
    module.def("expect_changing_size", expect_changing_size);
    module.def("pad_at_random", pad_at_random);
    module.def("set_eager_mode", set_eager_mode);
    module.def("set_process_eager_mode", set_process_eager_mode);
    module.def("current_eager_mode", current_eager_mode);
    module.def("default_generator",
               [](c10::DeviceIndex device) { return at::Generator(default_generator(device)); });
    module.def("seed_every_device", seed_every_device);
    module.def("device_count", device_count);
    module.def("resolve_device", resolve_device);
    module.def("register_own_lowering", register_own_lowering);
    module.def("lowered_overloads", lowered_overloads);
    module.def("unknown_signatures", unknown_signatures);
    module.def("executed_operators", executed_operators, py::arg("forgets") = false);

    bind_captures(module);
    bind_distributed(module);
    bind_emulation(module);
    bind_ahead(module);
    bind_observer(module);

    const py::class_<pn_body> body(module, "Body");
    module.def("entry_body", entry_body, py::return_value_policy::reference);
    module.def("module_body", module_body, py::return_value_policy::reference);
    module.def("compiler_flags", pn_custom_compiler_flags);
    py::class_<CustomCall>(module, "CustomCall")
        .def(py::init<const pn_body *, const std::array<int64_t, PN_GRID_RANK> &, int64_t, uint64_t,
                      uint64_t, bool>())
        .def("invoke",
             [](const CustomCall &call, const std::vector<CustomCall::Parameter> &given) {
                 HANDLE_TH_ERRORS
                 const py::gil_scoped_release released;
                 return call.invoke(given);
                 END_HANDLE_TH_ERRORS_PYBIND
             })
        .def("try_out", &CustomCall::try_out, waits)
        .def("run_here", &CustomCall::run_here, waits);

    module.def("transfer_count", pn_transfer_count);
    py::class_<Source>(module, "Source")
        .def_readonly("note", &Source::note)
        .def_property_readonly(
            "line", [](const Source &source) { return std::pair(source.at.file, source.at.line); });
    module.def("source_at", source_at, py::return_value_policy::reference);
    module.def("set_source", set_source, py::return_value_policy::reference);
    py::class_<Segment>(module, "Segment")
        .def(py::init<c10::DeviceIndex, bool>(), py::arg("device"), py::arg("pins_offsets"))
        .def("run", [](Segment &segment, const py::handle &interpret, const py::list &inputs) {
            HANDLE_TH_ERRORS
            return segment.run(interpret, inputs);
            END_HANDLE_TH_ERRORS_PYBIND
        });
}
