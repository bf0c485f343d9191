// The device as PyTorch sees it: its guard, hooks and allocator. All of them are static.
#pragma once

#include <c10/core/Allocator.h>

#include <string>
#include <vector>

#include "ponte/device.h"

namespace ponte {

constexpr c10::DeviceType device_type = c10::DeviceType::PrivateUse1;

// `package_folders` is where to look for plugins.
void register_device(std::vector<std::string> package_folders);

// Starts the core if this is the first use. Call it before anything that touches the device.
const pn_device_info &use_device();
bool is_started();
// `index`, or the thread's current device if it is negative. Throws if there is no such device.
c10::DeviceIndex resolve_device(c10::DeviceIndex index);
// Throws unless `device` names one that exists.
void check_device(c10::Device device);

// Throws the exception that PyTorch uses for a failure, and passes on any warning from the core.
void check(pn_status status);

c10::Allocator *allocator();
// Takes over an address from the core.
c10::DataPtr adopt(void *address, c10::DeviceIndex device);

} // namespace ponte
