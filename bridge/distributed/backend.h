// The "ponte" backend of torch.distributed.
#pragma once

#include <torch/csrc/distributed/c10d/ProcessGroup.hpp>

namespace ponte {

class Launcher;
class Links;
class Neighbors;

// The ways that a group has besides Gloo. Each may be null.
struct Routes {
    std::shared_ptr<Links> links;
    std::shared_ptr<Neighbors> neighbors;
    std::string why_unlinked;
};

void register_ddp_timer();
// A group that gives CPU tensors to Gloo, and takes device tensors too.
c10::intrusive_ptr<c10d::ProcessGroup> create_group(const c10::intrusive_ptr<c10d::Store> &store,
                                                    const c10::intrusive_ptr<c10d::Backend> &gloo,
                                                    const Routes &routes);
// Whether a group's collectives are programs, which a capture can hold.
bool is_linked(const c10::intrusive_ptr<c10d::ProcessGroup> &group);
// The part of a group that takes device tensors.
c10::intrusive_ptr<c10d::Backend> make_backend(const c10::intrusive_ptr<c10d::Backend> &gloo,
                                               std::shared_ptr<Launcher> launcher,
                                               const Routes &routes);
// Waits for the collectives whose results the program uses without having blocked for them, as DDP
// and FSDP do. If one fails, the device then knows.
void await_collectives_in_use();
// Call before the process exits, so that no other rank is left in the middle of a collective.
void finish_collectives();

} // namespace ponte
