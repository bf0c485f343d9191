#include "custom.h"

#include "arguments.h"
#include "device.h"
#include "observer.h"

namespace ponte {
namespace {

const char *lasting(const std::string &text) { return (new std::string(text))->c_str(); }

struct ToValue {
    c10::IValue operator()(std::monostate) const { return {}; }
    c10::IValue operator()(const auto &value) const { return value; }
};

} // namespace

const pn_body *entry_body(const std::string &name, uintptr_t entry) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): it comes from ctypes
    return new pn_body{lasting(name), reinterpret_cast<pn_tile_entry *>(entry), nullptr};
}

const pn_body *module_body(const std::string &name, const std::string &stablehlo) {
    return new pn_body{lasting(name), nullptr, lasting(stablehlo)};
}

CustomCall::CustomCall(const pn_body *body, const std::array<int64_t, PN_GRID_RANK> &grid,
                       int64_t scratch_bytes, uint64_t written, uint64_t fresh,
                       bool has_single_floats)
    : custom_{body, {grid[0], grid[1], grid[2]}, scratch_bytes, written, fresh, 0},
      has_single_floats_(has_single_floats) {}

bool CustomCall::pass_to(pn_status (*function)(const pn_custom_call *),
                         const std::vector<Parameter> &parameters) const {
    use_device();
    Arguments arguments;
    std::vector<pn_arg> args(parameters.size());
    for (size_t i = 0; i < args.size(); i++) {
        if (!arguments.convert(std::visit(ToValue(), parameters[i]), Meaning::plain, args[i]))
            return false;
        if (has_single_floats_ && std::holds_alternative<double>(parameters[i])) {
            args[i].kind = PN_ARG_CPU_SCALAR;
            args[i].scalar_dtype = PN_F32;
        }
    }
    const pn_custom_call call = {custom_, arguments.device(), static_cast<int>(args.size()),
                                 args.data()};
    const pn_status status = function(&call);
    if (status != PN_REFUSED) check(status);
    for (size_t i = 0; i < parameters.size() && status == PN_OK; i++)
        if (custom_.written >> i & 1) observe_write(std::get<at::Tensor>(parameters[i]));
    return status == PN_OK;
}

void CustomCall::run_here(const std::vector<std::optional<at::Tensor>> &tensors,
                          const at::Tensor &scratch) const {
    std::vector<pn_parameter> parameters;
    for (const std::optional<at::Tensor> &x : tensors) {
        TORCH_CHECK(!x || x->is_cpu(), "a body can only run here on CPU tensors");
        parameters.push_back(x ? pn_parameter{x->data_ptr(), static_cast<int>(x->dim()),
                                              x->sizes().data(), x->strides().data()}
                               : pn_parameter{});
    }
    check(pn_custom_run_here(&custom_, parameters.data(), scratch.data_ptr()));
}

} // namespace ponte
