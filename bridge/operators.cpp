// Finds the overloads that each lowering serves, and registers them by name. A backend fallback
// would not do: most operators have a composite kernel, which would be chosen before it.
#include "operators.h"

#include <torch/headeronly/version.h>

#include <algorithm>
#include <deque>
#include <sstream>
#include <unordered_map>
#include <unordered_set>

#include "emulation.h"
#include "fallback.h"
#include "lowered.h"
#include "observer.h"
#include "sparse/sparse.h"
#include "transfer.h"

namespace ponte {
namespace {

using Overloads = std::unordered_multimap<std::string, c10::OperatorName>;

std::vector<std::string> &registered() {
    static std::vector<std::string> names;
    return names;
}

std::vector<c10::TypePtr> input_types(const c10::FunctionSchema &schema) {
    std::vector<c10::TypePtr> types;
    for (const c10::Argument &argument : schema.arguments())
        if (!argument.is_out()) types.push_back(argument.type());
    return types;
}

bool is_form_of(const c10::FunctionSchema &form, const c10::FunctionSchema &functional) {
    return form.returns().size() == functional.returns().size() &&
           std::ranges::equal(input_types(form), input_types(functional),
                              [](const auto &a, const auto &b) { return *a == *b; });
}

// An int and a SymInt reach a lowering as the same thing.
std::string type_name(const c10::Argument &argument) {
    const bool is_plain = meaning_of(argument) == Meaning::plain;
    const c10::AliasInfo *alias = argument.alias_info();
    return (is_plain ? argument.type() : argument.real_type())->str() +
           (alias && alias->isWrite() ? "!" : "");
}

std::string signature_of(const c10::FunctionSchema &schema) {
    std::string text = schema.name().substr(std::size("aten::") - 1);
    if (!schema.overload_name().empty()) text.append(".").append(schema.overload_name());
    text += '(';
    for (const c10::Argument &argument : schema.arguments())
        text.append(text.ends_with('(') ? "" : ", ")
            .append(type_name(argument))
            .append(" ")
            .append(argument.name());
    text += ") ->";
    for (const c10::Argument &result : schema.returns())
        text.append(" ").append(type_name(result));
    return text;
}

std::set<std::string> &unknown() {
    static std::set<std::string> signatures;
    return signatures;
}

bool has_known_signature(const c10::FunctionSchema &schema) {
    std::string signature = signature_of(schema);
    if (pn_is_known_signature(signature.c_str())) return true;
    unknown().insert(std::move(signature));
    return false;
}

bool has_out_arguments(const c10::FunctionSchema &schema) {
    return std::ranges::any_of(schema.arguments(), &c10::Argument::is_out);
}

// Copies between devices are the bridge's own business. The rest goes on to the lowering.
struct Copy final : c10::OperatorKernel {
    explicit Copy(std::unique_ptr<Lowered> lowered) : on_device(std::move(lowered)) {}
    std::unique_ptr<Lowered> on_device;

    void operator()(const c10::OperatorHandle &op, c10::DispatchKeySet keys,
                    torch::jit::Stack *stack) const {
        const at::Tensor &to = torch::jit::peek(stack, 0, 3).toTensor();
        const at::Tensor &from = torch::jit::peek(stack, 1, 3).toTensor();
        if (to.device() == from.device()) return (*on_device)(op, keys, stack);
        const bool non_blocking = torch::jit::peek(stack, 2, 3).toBool();
        observe_transfer(to, from, [&] { transfer(to, from, non_blocking); });
        torch::jit::drop(stack, 2);
    }
};

struct BagGradient final : c10::OperatorKernel {
    explicit BagGradient(std::unique_ptr<Lowered> lowered) : dense(std::move(lowered)) {}
    std::unique_ptr<Lowered> dense;

    void operator()(const c10::OperatorHandle &op, c10::DispatchKeySet keys,
                    torch::jit::Stack *stack) const {
        if (!try_sparse_bag_gradient(op, *stack)) (*dense)(op, keys, stack);
    }
};

// PyTorch's own shares the storage until a kernel asks for a pointer to write to, which none does
// here. But any copy of a whole storage is just as lazy.
at::Tensor lazy_clone(const at::Tensor &self) {
    const at::Tensor whole = self.new_empty({0}).set_(self.storage()).clone();
    const at::Tensor copy = whole.as_strided(self.sizes(), self.strides(), self.storage_offset());
    copy_lazy_bits(copy, self);
    return copy;
}

void serve(torch::Library &aten, const pn_operator *lowering, const c10::OperatorHandle &op) {
    // A kernel here would hide the composite one, and with it the only gradient there is.
    if (op.hasKernelForDispatchKey(c10::DispatchKey::CompositeImplicitAutograd) &&
        !op.hasKernelForDispatchKey(c10::DispatchKey::Autograd))
        return;
    if (op.hasKernelForDispatchKey(c10::DispatchKey::PrivateUse1)) return;
    const std::string &name = registered().emplace_back(c10::toString(op.operator_name()));
    auto kernel = std::make_unique<Lowered>(lowering, op);
    const auto serve_with = [&](auto functor) {
        aten.impl(name.c_str(), torch::CppFunction::makeFromBoxedFunctor(std::move(functor)));
    };
    if (name == "aten::copy_")
        serve_with(std::make_unique<Copy>(std::move(kernel)));
    else if (name == "aten::_embedding_bag_backward")
        serve_with(std::make_unique<BagGradient>(std::move(kernel)));
    else
        serve_with(std::move(kernel));
}

// Serves the overloads of `name` and of its in-place twin that are `wanted`.
template <typename Wanted>
void serve_forms(torch::Library &aten, const pn_operator *lowering, const Overloads &all,
                 const std::string &name, Wanted wanted) {
    for (const std::string &form : {name, name + "_"})
        for (auto [entry, end] = all.equal_range(form); entry != end; ++entry) {
            const auto op = c10::Dispatcher::singleton().findSchema(entry->second);
            // A generated out= form calls the functional one, and has rules of its own for `out`.
            if (!op || (op->hasTag(at::Tag::generated) && has_out_arguments(op->schema())))
                continue;
            if (wanted(op->schema())) serve(aten, lowering, *op);
        }
}

// Those that this version of PyTorch has, with the arguments that the lowering expects.
std::vector<c10::OperatorHandle> named_overloads(const pn_operator *lowering) {
    std::vector<c10::OperatorHandle> ops;
    std::istringstream words(pn_operator_overloads(lowering));
    for (std::string word; words >> word;) {
        const size_t dot = std::min(word.find('.'), word.size());
        const std::string overload = word.substr(std::min(dot + 1, word.size()));
        const c10::OperatorName name("aten::" + word.substr(0, dot), overload);
        const auto op = c10::Dispatcher::singleton().findSchema(name);
        if (op && has_known_signature(op->schema())) ops.push_back(*op);
    }
    return ops;
}

void run_unlowered(const c10::OperatorHandle &op, torch::jit::Stack *stack) {
    const auto run = [&] { run_on_cpu(op, *stack, "it has no lowering"); };
    if (!emulated_chip()) return run();
    emulate(op, *stack, [&](pn_emulation &) { run(); });
}

torch::CppFunction fallback_kernel() {
    return torch::CppFunction::makeFromBoxedFunction<run_unlowered>();
}

void refuse_layout(const c10::OperatorHandle &op, torch::jit::Stack *) {
    TORCH_CHECK_NOT_IMPLEMENTED(false, op.operator_name(),
                                " needs a strided nested or a quantized tensor, which Ponte does "
                                "not have; keep it on the CPU, or nest with layout=torch.jagged");
}

// For a structured operator, PyTorch would allocate the results itself and fall back only for the
// out= form. That asserts on mixed devices, and names an overload that the user never called.
void send_structured_operators_to_cpu(torch::Library &aten, const Overloads &all) {
    std::unordered_set<std::string> has_lowering;
    for (const std::string &name : registered())
        has_lowering.insert(name.substr(0, name.find('.')));
    for (const auto &[base, name] : all) {
        if (has_lowering.contains(base.substr(0, base.size() - base.ends_with('_')))) continue;
        const auto op = c10::Dispatcher::singleton().findSchema(name);
        if (op &&
            op->hasKernelForDispatchKey(c10::DispatchKey::CompositeExplicitAutogradNonFunctional) &&
            op->hasKernelForDispatchKey(c10::DispatchKey::CPU) &&
            !op->hasKernelForDispatchKey(c10::DispatchKey::CompositeImplicitAutograd) &&
            !op->hasKernelForDispatchKey(c10::DispatchKey::PrivateUse1))
            aten.impl(c10::toString(name).c_str(), fallback_kernel());
    }
}

// Composites that PyTorch offers to every device, but that are right only on the CPU. Most would
// take a device address for real memory.
void send_false_composites_to_cpu(torch::Library &aten) {
    for (const char *name :
         {"_grid_sampler_2d_cpu_fallback", "_grid_sampler_2d_cpu_fallback_backward",
          "_rowwise_prune", "_saturate_weight_to_fp16", "_sobol_engine_draw", "_sobol_engine_ff_",
          "_sobol_engine_initialize_state_", "_sobol_engine_scramble_", "_stack.out",
          "choose_qparams_optimized"})
        aten.impl(name, fallback_kernel());
}

} // namespace

torch::Library &lasting_library(const char *name_space, c10::DispatchKey key) {
    static auto *const libraries = new std::deque<torch::Library>;
    return libraries->emplace_back(torch::Library::IMPL, name_space, key, __FILE__, __LINE__);
}

void register_lowerings(torch::Library &aten) {
    pn_set_torch_version(TORCH_VERSION_MAJOR, TORCH_VERSION_MINOR);
    Overloads all;
    std::vector<c10::OperatorName> names = c10::Dispatcher::singleton().getAllOpNames();
    all.reserve(names.size());
    for (c10::OperatorName &name : names)
        all.emplace(std::string(name.name), std::move(name));
    // An overload that a lowering names outranks one that it only resembles.
    std::vector<std::pair<const pn_operator *, c10::OperatorHandle>> named;
    for (int i = 0; const pn_operator *lowering = pn_operator_at(i); i++)
        for (const c10::OperatorHandle &op : named_overloads(lowering))
            serve(aten, lowering, named.emplace_back(lowering, op).second);
    for (const auto &[lowering, op] : named) {
        const c10::FunctionSchema &functional = op.schema();
        const std::string &name = functional.name();
        if (name.starts_with("aten::_foreach_")) continue;
        serve_forms(aten, lowering, all, name,
                    [&](const auto &form) { return is_form_of(form, functional); });
        if (pn_operator_is_elementwise(lowering))
            serve_forms(aten, lowering, all, "aten::_foreach_" + name.substr(name.find("::") + 2),
                        [](const auto &form) {
                            return !has_out_arguments(form) && has_known_signature(form);
                        });
    }
    aten.impl("_lazy_clone", TORCH_FN(lazy_clone));
    send_structured_operators_to_cpu(aten, all);
    send_false_composites_to_cpu(aten);
}

void register_own_lowering(const std::string &name) {
    const c10::OperatorHandle op = c10::Dispatcher::singleton().findSchemaOrThrow(name.c_str(), "");
    for (int i = 0; const pn_operator *lowering = pn_operator_at(i); i++)
        if (name == pn_operator_overloads(lowering))
            lasting_library("ponte", c10::DispatchKey::PrivateUse1)
                .impl(name.c_str(), torch::CppFunction::makeFromBoxedFunctor(
                                        std::make_unique<Lowered>(lowering, op)));
}

void register_fallback(torch::Library &all_namespaces) {
    all_namespaces.fallback(fallback_kernel());
}

void register_other_layouts() {
    register_sparse_layouts();
    using enum c10::DispatchKey;
    for (const c10::DispatchKey key : {NestedTensorPrivateUse1, QuantizedPrivateUse1})
        lasting_library("_", key).fallback(
            torch::CppFunction::makeFromBoxedFunction<refuse_layout>());
}

const std::vector<std::string> &lowered_overloads() { return registered(); }

const std::set<std::string> &unknown_signatures() { return unknown(); }

} // namespace ponte
