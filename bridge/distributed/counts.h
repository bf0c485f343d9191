// What the rest of the bridge needs to know of the process groups.
#pragma once

#include <atomic>
#include <cstdint>

namespace ponte {

// Of a chip's collectives that went through the CPU's memory.
inline std::atomic<int64_t> staged_collective_count{0};
// Of groups with links that have been destroyed. A recording must not outlive one that it names.
inline std::atomic<int64_t> closed_group_count{0};

} // namespace ponte
