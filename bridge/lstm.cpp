// On a device that it does not know, PyTorch runs nn.LSTM a step at a time. Where the target has a
// kernel for all the steps, a layer is instead one product and that kernel, and so is its gradient.
// Whatever traces, transforms or emulates the program still sees PyTorch's steps.
#include <ATen/Functions.h>
#include <ATen/TensorOperators.h>
#include <ATen/TensorSubclassLikeUtils.h>
#include <ATen/autocast_mode.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/autograd/custom_function.h>
#include <torch/csrc/autograd/forward_grad.h>

#include "device.h"
#include "emulation.h"
#include "observer.h"
#include "operators.h"
#include "ponte/operator.h"

namespace ponte {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

// The tensors of one direction of one layer, in a list.
enum Operand : uint8_t {
    Sequence,
    InputWeight,
    HiddenWeight,
    Bias,
    FirstHidden,
    FirstCell,
    Operands
};

bool reaches_lstm_kernel(at::TensorList tensors) {
    if (at::areAnyTensorSubclassLike(tensors) ||
        torch::autograd::ForwardADLevel::try_get_by_idx(0) ||
        at::autocast::is_autocast_enabled(at::kPrivateUse1) || emulated_chip() || is_for_a_check())
        return false;
    bool has_kernel = false;
    check(pn_has_lstm_kernel(tensors[0].device().index(), &has_kernel));
    return has_kernel;
}

variable_list call_own(const char *name, torch::jit::Stack stack) {
    const at::AutoDispatchBelowADInplaceOrView below_autograd;
    c10::Dispatcher::singleton().findSchemaOrThrow(name, "").callBoxed(stack);
    variable_list results;
    for (const c10::IValue &result : stack)
        results.push_back(result.toTensor());
    return results;
}

// For a gradient that must itself have one: the layer again, in operators that autograd follows.
variable_list gradients_by_steps(const variable_list &x, const variable_list &grads, bool reverse) {
    const at::AutoGradMode with_gradients(true);
    variable_list leaves;
    for (int i = 0; i < Operands; i++) // a view of its own, since two may be one tensor
        leaves.push_back(x[i].requires_grad() ? x[i].alias() : x[i].detach().requires_grad_());
    const variable_list inputs =
        at::linear(leaves[Sequence], leaves[InputWeight], leaves[Bias]).unbind();
    variable_list hiddens(inputs.size());
    at::Tensor hidden = leaves[FirstHidden], cell = leaves[FirstCell];
    for (size_t i = 0; i < inputs.size(); i++) {
        const size_t step = reverse ? inputs.size() - 1 - i : i;
        std::tie(hidden, cell, std::ignore) =
            at::_thnn_fused_lstm_cell(inputs[step], at::linear(hidden, leaves[HiddenWeight]), cell);
        hiddens[step] = hidden;
    }
    return torch::autograd::grad({at::stack(hiddens), cell}, leaves, grads, true, true);
}

struct LstmLayer : torch::autograd::Function<LstmLayer> {
    // Gives every step's hidden state, and the last cell.
    static variable_list forward(AutogradContext *context, at::TensorList x, bool reverse) {
        const at::Tensor inputs = at::linear(x[Sequence], x[InputWeight], x[Bias]);
        const variable_list y = call_own(
            "ponte::lstm_steps", {inputs, x[HiddenWeight], x[FirstHidden], x[FirstCell], reverse});
        const at::Tensor first = x[FirstHidden].unsqueeze(0);
        variable_list kept = x.vec();
        kept.push_back(y[1]);
        kept.push_back(reverse ? at::cat({y[0].slice(0, 1), first})
                               : at::cat({first, y[0].slice(0, 0, -1)}));
        context->save_for_backward(kept);
        context->saved_data["reverse"] = reverse;
        const at::Tensor cell = y[1][reverse ? 0 : -1].slice(1, -x[FirstCell].size(1));
        return {y[0], cell.to(y[0].scalar_type(), false, true)};
    }

    static variable_list backward(AutogradContext *context, const variable_list &grads) {
        const variable_list x = context->get_saved_variables();
        const bool reverse = context->saved_data["reverse"].toBool();
        const bool is_plain = !at::GradMode::is_enabled() && reaches_lstm_kernel(grads);
        variable_list results = is_plain ? gradients(*context, x, grads, reverse)
                                         : gradients_by_steps(x, grads, reverse);
        results.emplace_back(); // of `reverse`
        return results;
    }

    static variable_list gradients(const AutogradContext &context, const variable_list &x,
                                   const variable_list &grads, bool reverse) {
        const at::Tensor &saved = x[Operands], &earlier_hiddens = x[Operands + 1];
        const variable_list y =
            call_own("ponte::lstm_steps_backward",
                     {grads[0], x[HiddenWeight], grads[1], x[FirstCell], saved, reverse});
        const at::Tensor gates = y[0].flatten(0, 1);
        const auto of_weight = [&](Operand weight, const at::Tensor &inputs) {
            return context.needs_input_grad(weight) ? gates.t().mm(inputs.flatten(0, 1))
                                                    : at::Tensor();
        };
        return {context.needs_input_grad(Sequence) ? y[0].matmul(x[InputWeight]) : at::Tensor(),
                of_weight(InputWeight, x[Sequence]),
                of_weight(HiddenWeight, earlier_hiddens),
                gates.sum(0),
                y[1],
                y[2]};
    }
};

struct Lstm {
    at::Tensor input;
    variable_list states, parameters;
    bool has_biases;
    int64_t layers;
    double dropout;
    bool trains;
    int64_t directions;
    bool is_batch_first;

    // Anything unusual is left to PyTorch, which also has the errors.
    [[nodiscard]] bool is_plain() const {
        const size_t each = has_biases ? 4 : 2;
        if (input.dim() != 3 || states.size() != 2 || states[0].dim() != 3 || layers < 1 ||
            parameters.size() != static_cast<size_t>(layers * directions) * each)
            return false;
        variable_list all = parameters;
        all.insert(all.end(), {input, states[0], states[1]});
        const at::ScalarType dtype = input.scalar_type();
        const auto is_alike = [&](const at::Tensor &x) {
            return x.defined() && x.is_privateuseone() && x.device() == input.device() &&
                   x.scalar_type() == dtype && x.layout() == at::kStrided && x.sym_numel() > 0;
        };
        if ((dtype != at::kFloat && dtype != at::kBFloat16 && dtype != at::kHalf) ||
            at::areAnyTensorSubclassLike(all) || !std::ranges::all_of(all, is_alike) ||
            !reaches_lstm_kernel(all))
            return false;
        const int64_t units = states[0].size(2);
        const std::array shape{layers * directions, input.size(is_batch_first ? 0 : 1), units};
        for (size_t i = 1; i < parameters.size(); i += each)
            if (parameters[i].sizes() != at::IntArrayRef{4 * units, units}) return false;
        return states[0].sizes() == at::IntArrayRef(shape) &&
               states[1].sizes() == at::IntArrayRef(shape);
    }

    void run(torch::jit::Stack &stack) const {
        at::Tensor x = is_batch_first ? input.transpose(0, 1) : input;
        variable_list hiddens, cells;
        const at::Tensor *own = parameters.data();
        for (int64_t layer = 0; layer < layers; layer++) {
            if (layer > 0 && dropout != 0 && trains) x = at::dropout(x, dropout, true);
            variable_list outputs;
            for (int64_t direction = 0; direction < directions;
                 direction++, own += has_biases ? 4 : 2) {
                const int64_t i = layer * directions + direction;
                const at::Tensor bias =
                    has_biases ? own[2] + own[3] : own[1].new_zeros({own[1].size(0)});
                const variable_list operands{x, own[0], own[1], bias, states[0][i], states[1][i]};
                const variable_list y = LstmLayer::apply(at::TensorList(operands), direction == 1);
                outputs.push_back(y[0]);
                hiddens.push_back(y[0][direction == 1 ? 0 : -1]);
                cells.push_back(y[1]);
            }
            x = at::cat(outputs, 2);
        }
        torch::jit::push(stack, is_batch_first ? x.transpose(0, 1) : x, at::stack(hiddens),
                         at::stack(cells));
    }
};

void run_lstm(const c10::OperatorHandle &op, torch::jit::Stack *stack) {
    const c10::ArrayRef<c10::IValue> given =
        torch::jit::last(*stack, op.schema().arguments().size());
    const Lstm lstm{given[0].toTensor(), given[1].toTensorVector(), given[2].toTensorVector(),
                    given[3].toBool(),   given[4].toInt(),          given[5].toDouble(),
                    given[6].toBool(),   given[7].toBool() ? 2 : 1, given[8].toBool()};
    if (!lstm.is_plain())
        return op.callBoxedForDispatchKey(c10::DispatchKey::CompositeImplicitAutograd, *stack);
    torch::jit::drop(*stack, given.size());
    lstm.run(*stack);
}

} // namespace

void register_lstm(torch::Library &aten, torch::Library &autograd) {
    static auto *const own =
        new torch::Library(torch::Library::FRAGMENT, "ponte", std::nullopt, __FILE__, __LINE__);
    own->def("lstm_steps(Tensor inputs, Tensor weight, Tensor hidden, Tensor cell, bool reverse) "
             "-> (Tensor, Tensor)");
    own->def("lstm_steps_backward(Tensor grad_hidden, Tensor weight, Tensor grad_cell, Tensor "
             "cell, Tensor saved, bool reverse) -> (Tensor, Tensor, Tensor)");
    register_own_lowering("ponte::lstm_steps");
    register_own_lowering("ponte::lstm_steps_backward");
    for (torch::Library *library : {&aten, &autograd}) // inference mode leaves autograd out
        library->impl("lstm.input", torch::CppFunction::makeFromBoxedFunction<run_lstm>());
}

} // namespace ponte
