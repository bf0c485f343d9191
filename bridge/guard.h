// PyTorch's way to devices, streams and events.
#pragma once

namespace ponte {

void register_guard();

} // namespace ponte
