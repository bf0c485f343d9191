#include "observer.h"

#include <c10/util/ScopeExit.h>
#include <torch/csrc/utils/pybind.h>

#include <atomic>
#include <utility>

#include "device.h"

namespace torch::jit {
// Its header would bring in all of TorchScript.
TORCH_PYTHON_API py::object toPyObject(c10::IValue ivalue);
} // namespace torch::jit

namespace ponte {
namespace {

std::atomic<const pn_chip *> chip_being_checked{nullptr};
// What an operator does inside, and what the observer itself does, is not the program's work.
thread_local bool is_unobserved = false;

// Guarded by the GIL, and never destroyed, since Python may have gone by then.
py::object &observer() {
    static auto *const object = new py::object;
    return *object;
}

bool is_observed() { return observed_chip() && !is_unobserved; }

auto unobserved_scope() {
    return c10::make_scope_exit(
        [was = std::exchange(is_unobserved, true)] { is_unobserved = was; });
}

// Another thread may have ended the check in the meantime.
template <typename... Arguments> void tell(const char *method, const Arguments &...arguments) {
    const auto scope = unobserved_scope();
    const py::gil_scoped_acquire gil;
    if (const py::object told = observer()) told.attr(method)(arguments...);
}

py::list last_values(const torch::jit::Stack &stack, size_t count) {
    py::list values;
    for (const c10::IValue &value : torch::jit::last(stack, count))
        values.append(torch::jit::toPyObject(value));
    return values;
}

// For each rule that applied, by its place among the chip's.
py::dict changes_of(const pn_emulation &emulation) {
    py::dict changes;
    for (int effect = 0; effect < PN_EFFECT_COUNT; effect++)
        if (const pn_chip_rule *rule = emulation.rules[effect])
            changes[py::int_(rule - emulation.chip->rules)] = emulation.changes[effect];
    return changes;
}

// Empty if Ponte's own target for the chip would run the operator.
const char *why_target_falls_back(const pn_emulation &emulation, bool host_fell_back) {
    const bool is_unlowered = host_fell_back && !emulation.suits_target;
    return is_unlowered && !*emulation.target_refusal ? "it has no lowering"
                                                      : emulation.target_refusal;
}

int64_t reads_so_far() {
    pn_statistics statistics;
    pn_read_statistics(&statistics);
    return statistics.host_reads;
}

int64_t allocated_bytes() {
    pn_memory_report report;
    check(pn_measure_memory(resolve_device(-1), 0, &report));
    return report.allocated_bytes.current;
}

void set_observer(const py::object &told, int chip) {
    observer() = told.is_none() ? py::object() : told;
    chip_being_checked = pn_chip_at(chip);
}

} // namespace

const pn_chip *observed_chip() { return chip_being_checked.load(std::memory_order_relaxed); }

bool is_for_a_check() { return observed_chip() || is_unobserved; }

void observe_operator(const c10::OperatorHandle &op, const torch::jit::Stack &stack,
                      pn_emulation &emulation, bool is_compiled, c10::function_ref<bool()> run) {
    if (is_unobserved || emulation.chip != observed_chip()) return (void)run();
    const auto scope = unobserved_scope();
    const c10::FunctionSchema &schema = op.schema();
    const py::gil_scoped_acquire gil;
    const py::object told = observer();
    if (!told) return (void)run();
    const py::object call =
        told.attr("begin")(schema.name(), schema.overload_name(),
                           last_values(stack, schema.arguments().size()), is_compiled);
    emulation.is_judged = true;
    const int64_t reads_before = reads_so_far();
    bool fell_back = false;
    {
        const py::gil_scoped_release waits;
        fell_back = run();
    }
    told.attr("end")(call, last_values(stack, schema.returns().size()), changes_of(emulation),
                     why_target_falls_back(emulation, fell_back), reads_so_far() - reads_before,
                     fell_back);
}

void observe_transfer(const at::Tensor &to, const at::Tensor &from, c10::function_ref<void()> run) {
    if (!is_observed()) return run();
    if (!to.is_privateuseone()) observe_read(from);
    {
        const auto scope = unobserved_scope();
        run();
    }
    if (to.is_privateuseone()) observe_write(to);
}

void observe_read(const at::Tensor &tensor) {
    if (is_observed()) tell("read", tensor);
}

void observe_write(const at::Tensor &tensor) {
    if (is_observed()) tell("written", tensor);
}

bool observe_graph(const void *graph, const py::list &inputs) {
    if (is_observed()) tell("graph", reinterpret_cast<uintptr_t>(graph), inputs);
    return observed_chip() != nullptr;
}

void bind_observer(py::module_ &module) {
    module.def("allocated_bytes", allocated_bytes);
    module.def("set_observer", set_observer);
    module.def("set_unobserved", [](bool is_so) { return std::exchange(is_unobserved, is_so); });
}

} // namespace ponte
