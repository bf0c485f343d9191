// torch_ponte._bridge: the few functions that the Python package calls. Importing it registers
// nothing until `register` is called.
#include <torch/csrc/Exceptions.h>
#include <torch/csrc/Generator.h>
#include <torch/csrc/utils/pybind.h>

#include "device.h"
#include "fallback.h"
#include "generator.h"
#include "operators.h"

namespace ponte {
namespace {

torch::Library &library(const char *name_space, c10::DispatchKey key) {
    // Never destroyed, since that would undo its registrations.
    return *new torch::Library(torch::Library::IMPL, name_space, key, __FILE__, __LINE__);
}

SourceLine locate_user() {
    const py::gil_scoped_acquire gil;
    auto [file, line] = py::module_::import("torch_ponte._caller")
                            .attr("user_line")()
                            .cast<std::pair<std::string, uint32_t>>();
    return {std::move(file), line};
}

void register_all() {
    using c10::DispatchKey;
    register_device();
    set_source_locator(locate_user);
    torch::Library &aten = library("aten", DispatchKey::PrivateUse1);
    register_tensor_basics(aten);
    register_lowerings(aten);
    register_fallback(library("_", DispatchKey::PrivateUse1));
    register_autocast(library("aten", DispatchKey::AutocastPrivateUse1),
                      library("_", DispatchKey::AutocastPrivateUse1));
}

py::dict info() {
    using namespace py::literals;
    const pn_device_info &device = use_device();
    return py::dict("target"_a = device.target, "description"_a = device.description,
                    "memory_bytes"_a = device.memory_bytes,
                    "eager_mode"_a = static_cast<int>(device.eager_mode),
                    "fallback"_a = static_cast<int>(device.fallback));
}

py::dict statistics() {
    using namespace py::literals;
    pn_statistics s;
    pn_read_statistics(&s);
    return py::dict("ops"_a = s.ops, "kernels"_a = s.kernels, "flushes"_a = s.flushes,
                    "host_reads"_a = s.host_reads, "compilations"_a = s.compilations,
                    "cache_hits"_a = s.cache_hits, "fallbacks"_a = fallback_counts());
}

void reset_statistics() {
    pn_reset_statistics();
    reset_fallback_counts();
}

int set_eager_mode(int mode) {
    TORCH_CHECK_VALUE(mode >= PN_FUSED && mode <= PN_DEFAULT_MODE, "unknown eager mode");
    return pn_set_eager_mode(static_cast<pn_eager_mode>(mode));
}

} // namespace
} // namespace ponte

PYBIND11_MODULE(_bridge, module) {
    using namespace ponte;
    module.def("register", register_all);
    module.def("is_started", is_started);
    module.def("info", info);
    module.def("statistics", statistics);
    module.def("reset_statistics", reset_statistics);
    module.def("set_eager_mode", set_eager_mode);
    module.def("default_generator", [] { return at::Generator(default_generator()); });
    module.def("lowered_overloads", lowered_overloads);
}
