// Collectives on memory that the CPU can address: the host's own, or a chip's staged copy.
#pragma once

#include <torch/csrc/distributed/c10d/Backend.hpp>

#include "transport.h"

namespace ponte {

class Launcher;
class Neighbors;

// With `neighbors`, what they can do goes through shared memory, and the rest through Gloo.
std::unique_ptr<Transport> make_mapped_transport(c10::intrusive_ptr<c10d::Backend> gloo,
                                                 std::shared_ptr<Launcher> launcher,
                                                 std::shared_ptr<Neighbors> neighbors);

} // namespace ponte
