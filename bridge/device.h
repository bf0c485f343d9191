// Starting the devices, and each thread's current one.
#pragma once

#include <c10/core/Storage.h>

#include <string>
#include <vector>

#include "ponte/device.h"

namespace ponte {

constexpr c10::DeviceType device_type = c10::DeviceType::PrivateUse1;

// Tells PyTorch of the guard, the hooks and the allocators, all of which are static.
// `package_folders` is where to look for plugins.
void register_device(std::vector<std::string> package_folders);

// Starts the core if this is the first use. Call it before anything that touches a device.
const pn_device_info &use_device();
bool is_started();
// Whether this process is a rank whose chip, when it starts, waits to join the others.
bool joins_other_ranks();
// Recording is cheap, so backward has no use for a thread of its own. And once autograd has started
// one, backward fails in forked children, even on CPU tensors.
void keep_backward_on_this_thread();

pn_precision matmul_precision();

// It starts the core only if a chip's plugin must be asked.
c10::DeviceIndex device_count();
// `index`, or the thread's current device if it is negative. Throws if there is no such device.
c10::DeviceIndex resolve_device(c10::DeviceIndex index);
// `index` must be one that resolve_device gave.
void set_current_device(c10::DeviceIndex index) noexcept;

// Throws the exception that PyTorch uses for a failure, and passes on any warning from the core.
void check(pn_status status);

// It allocates on the current device.
c10::Allocator *allocator();
// Takes over an allocation from the core.
c10::Storage adopt_storage(void *address, size_t bytes, c10::DeviceIndex device);

} // namespace ponte
