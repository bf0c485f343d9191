// Random generators: a seed and a counter, as on CUDA.
#pragma once

#include <ATen/core/Generator.h>

#include "ponte/operator.h"

namespace ponte {

// A negative index means the current device.
const at::Generator &default_generator(c10::DeviceIndex device);
at::Generator new_generator(c10::DeviceIndex device);
// It does not need to know how many devices there are, so it starts none.
void seed_every_device(uint64_t seed);

// The state inside `generator`, which must be the device's. Hold its mutex while using it.
pn_generator &state_of(const at::Generator &generator);

// A CPU generator that stands for one draw from `generator`, for an operator that falls back.
at::Generator cpu_generator_from(at::Generator generator);

} // namespace ponte
