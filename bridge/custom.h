// The bodies of custom kernels, for the Python package to call.
#pragma once

#include <ATen/core/Tensor.h>

#include <array>
#include <variant>

#include "ponte/custom.h"

namespace ponte {

// Each lasts as long as the process. `entry` is a pn_tile_entry's address.
const pn_body *entry_body(const std::string &name, uintptr_t entry);
const pn_body *module_body(const std::string &name, const std::string &stablehlo);

// A body, and all about its calls that does not change while their shapes do not.
class CustomCall {
public:
    using Parameter = std::variant<std::monostate, at::Tensor, bool, int64_t, double>;

    CustomCall(const pn_body *body, const std::array<int64_t, PN_GRID_RANK> &grid,
               int64_t scratch_bytes, uint64_t written, uint64_t fresh, bool has_single_floats);

    // Both are false if the device cannot take the call.
    bool invoke(const std::vector<Parameter> &parameters) const {
        return pass_to(pn_custom_invoke, parameters);
    }
    bool try_out(const std::vector<Parameter> &parameters) const {
        return pass_to(pn_custom_try, parameters);
    }
    // On CPU tensors, with each number as one of rank 0.
    void run_here(const std::vector<std::optional<at::Tensor>> &tensors,
                  const at::Tensor &scratch) const;

private:
    bool pass_to(pn_status (*function)(const pn_custom_call *),
                 const std::vector<Parameter> &parameters) const;

    pn_custom custom_;
    bool has_single_floats_;
};

} // namespace ponte
