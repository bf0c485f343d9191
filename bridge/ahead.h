// Python's side of ponte/ahead.h.
#pragma once

namespace pybind11 {
class module_;
} // namespace pybind11

namespace ponte {

void bind_ahead(pybind11::module_ &module);

} // namespace ponte
