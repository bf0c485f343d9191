// PyTorch's values in the core's terms. Every description borrows from what it describes.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/function_schema.h>
#include <ATen/core/ivalue.h>

#include <forward_list>
#include <optional>
#include <vector>

#include "ponte/operator.h"

namespace ponte {

// Empty for the types that the core does not compute with, such as complex32.
std::optional<pn_dtype> core_dtype(at::ScalarType type);
at::ScalarType torch_dtype(pn_dtype dtype);

// Empty if no value can have the tensor's dtype or rank, so also for a composed dtype.
std::optional<pn_tensor> describe(const at::Tensor &tensor);

// What a schema says that a value cannot: dtypes and memory formats travel as integers.
enum class Meaning : uint8_t { plain, dtype, memory_format, ignored };
Meaning meaning_of(const c10::Argument &argument);

// Converts the arguments of one call, and owns what their descriptions need.
class Arguments {
public:
    // False if the core cannot take the value; `problem()` then says why.
    bool convert(const c10::IValue &value, Meaning meaning, pn_arg &arg);
    const char *problem() const { return problem_; }
    // The one that the arguments name, or are on; or else the current one.
    c10::DeviceIndex device() const;

private:
    bool convert_tensor(const at::Tensor &tensor, pn_arg &arg);
    bool convert_number(const at::Scalar &number, pn_arg &arg);
    bool convert_list(c10::ArrayRef<c10::IValue> list, pn_arg &arg);
    bool note_device(c10::DeviceIndex device);
    bool refuse(const char *problem) { return problem_ = problem, false; }

    const char *problem_ = "";
    c10::DeviceIndex device_ = -1;
    std::forward_list<c10::SmallVector<int64_t, 8>> integers_;
    std::forward_list<std::vector<pn_arg>> lists_;
};

} // namespace ponte
