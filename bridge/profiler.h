// The devices' kernels on torch.profiler's timeline.
#pragma once

namespace ponte {

void register_profiler();

} // namespace ponte
