// The "ponte" backend of torch.distributed.
#pragma once

namespace c10d {
class ProcessGroup;
}

namespace ponte {

void register_ddp_timer();
// Lets a group whose CPU backend is Gloo take device tensors too, over the same connections.
void serve_device(c10d::ProcessGroup &group);
// Call before the process exits, so that no other rank is left in the middle of a collective.
void finish_collectives();

} // namespace ponte
