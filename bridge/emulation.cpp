// An operator that the chip would send to the CPU still runs on the device, with none of the chip's
// rules. So it draws the same random numbers as without emulation, and needs no data.
#include "emulation.h"

#include <c10/util/ScopeExit.h>
#include <torch/csrc/utils/pybind.h>

#include <array>
#include <utility>

#include "arguments.h"
#include "device.h"
#include "fallback.h"
#include "observer.h"

namespace ponte {
namespace {

// A thread's choice is a chip's index, or one of these.
constexpr int no_chip = -1, chip_of_process = -2;

thread_local int chosen_chip = chip_of_process;
thread_local bool is_in_compiled_graph = false;
// Set while an operator runs whose fallback must not be counted, or not again.
thread_local bool *has_fallen_back = nullptr;

unsigned dtype_bit(at::ScalarType type) {
    const std::optional<pn_dtype> dtype = core_dtype(type);
    return dtype ? 1U << *dtype : 0;
}

unsigned dtypes_in(const c10::IValue &value) {
    if (value.isTensor()) {
        const at::Tensor &tensor = value.toTensor();
        return tensor.defined() && tensor.is_privateuseone() ? dtype_bit(tensor.scalar_type()) : 0;
    }
    unsigned dtypes = 0;
    if (value.isList())
        for (const c10::IValue &item : value.toListRef())
            dtypes |= dtypes_in(item);
    return dtypes;
}

unsigned dtypes_of_call(const c10::FunctionSchema &schema, c10::ArrayRef<c10::IValue> values) {
    unsigned dtypes = 0;
    for (size_t i = 0; i < values.size(); i++)
        dtypes |= values[i].isInt() && meaning_of(schema.arguments()[i]) == Meaning::dtype
                      ? dtype_bit(values[i].toScalarType())
                      : dtypes_in(values[i]);
    return dtypes;
}

// Whether the operator really ran on the CPU.
bool run_uncounted(c10::function_ref<void(pn_emulation &)> run, pn_emulation &emulation) {
    bool fell_back = false;
    bool *const outer = std::exchange(has_fallen_back, &fell_back);
    const auto restore = c10::make_scope_exit([&] { has_fallen_back = outer; });
    run(emulation);
    return fell_back;
}

py::list describe_chips() {
    using namespace py::literals;
    static constexpr std::array effects = {
#define PN_NAME(NAME, name) #name,
        PN_EFFECTS(PN_NAME)
#undef PN_NAME
    };
    py::list chips;
    for (int i = 0; const pn_chip *chip = pn_chip_at(i); i++) {
        py::list rules;
        for (const pn_chip_rule *rule = chip->rules; rule->name; rule++)
            rules.append(py::dict("name"_a = rule->name, "statement"_a = rule->statement,
                                  "source"_a = rule->source, "effect"_a = effects.at(rule->effect),
                                  "is_documented"_a = rule->evidence == PN_DOCUMENTED,
                                  "operators"_a = rule->operators, "exempt"_a = rule->exempt));
        py::list models;
        for (const pn_chip_model *model = chip->models; model->name; model++)
            models.append(py::dict("name"_a = model->name, "source"_a = model->source,
                                   "gibibytes"_a = model->memory_gibibytes,
                                   "teraflops"_a = model->bfloat16_teraflops,
                                   "memory_gigabytes"_a = model->memory_gigabytes,
                                   "link_gigabytes"_a = model->link_gigabytes));
        chips.append(py::dict("name"_a = chip->name, "software"_a = chip->software,
                              "rules"_a = rules, "models"_a = models, "caveat"_a = chip->caveat));
    }
    return chips;
}

} // namespace

const pn_chip *emulated_chip() {
    const pn_chip *const by_variable = use_device().emulated;
    if (chosen_chip != chip_of_process) return pn_chip_at(chosen_chip);
    const pn_chip *const observed = observed_chip();
    return observed ? observed : by_variable;
}

void emulate(const c10::OperatorHandle &op, torch::jit::Stack &stack,
             c10::function_ref<void(pn_emulation &)> run) {
    const c10::FunctionSchema &schema = op.schema();
    const unsigned dtypes =
        dtypes_of_call(schema, torch::jit::last(stack, schema.arguments().size()));
    pn_emulation emulation =
        pn_emulation_of(emulated_chip(), schema.name().c_str(), dtypes, is_in_compiled_graph);
    // A check reports what the chip refuses, and goes on, to find the rest.
    if (is_for_a_check())
        return observe_operator(op, stack, emulation, is_in_compiled_graph,
                                [&] { return run_uncounted(run, emulation); });
    const char *const software = emulation.chip->software;
    const pn_chip_rule *const refusal = emulation.rules[PN_RAISES];
    TORCH_CHECK_NOT_IMPLEMENTED(!refusal, op.operator_name(), " would fail under ", software, ". ",
                                refusal->statement);
    if (!emulation.rules[PN_FALLS_BACK]) return run(emulation);
    account_for_fallback(op, "would run", c10::str("under ", software));
    run_uncounted(run, emulation);
}

bool claim_fallback() {
    if (has_fallen_back) *has_fallen_back = true;
    return has_fallen_back != nullptr;
}

CompiledScope::CompiledScope() : was_compiled_(std::exchange(is_in_compiled_graph, true)) {}

CompiledScope::~CompiledScope() { is_in_compiled_graph = was_compiled_; }

void bind_emulation(py::module_ &module) {
    module.attr("NO_CHIP") = no_chip;
    module.def("chips", describe_chips);
    module.def("set_chip", [](int index) { return std::exchange(chosen_chip, index); });
    module.def("set_compiled",
               [](bool is_so) { return std::exchange(is_in_compiled_graph, is_so); });
    module.def("matmul_flops", pn_matmul_flops);
    module.def("set_shapes_only", [](bool is_on) {
        use_device();
        pn_set_shapes_only(is_on);
    });
}

} // namespace ponte
