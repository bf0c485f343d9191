// What Python needs to make a process group.
#pragma once

#include <pybind11/pybind11.h>

namespace ponte {

void bind_distributed(pybind11::module_ &module);

} // namespace ponte
