// Random generators: a seed and a counter, as on CUDA.
#pragma once

#include <ATen/core/Generator.h>

#include "ponte/operator.h"

namespace ponte {

const at::Generator &default_generator(c10::DeviceIndex device = -1);
at::Generator new_generator();

// The state inside `generator`, which must be the device's. Hold its mutex while using it.
pn_generator &state_of(const at::Generator &generator);

// A CPU generator that stands for one draw from `generator`, for an operator that falls back.
at::Generator cpu_generator_from(at::Generator generator);

} // namespace ponte
