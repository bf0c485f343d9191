// DDP warns in every run on a device that has no timer. This one measures nothing: the CPU's clock
// would time only the recording, and timed events would cut the graphs of the steps that it
// samples.
#include <c10/core/Device.h>
#include <c10/util/Registry.h>
#include <torch/csrc/distributed/c10d/reducer_timer.hpp>

#include "../device.h"
#include "backend.h"

namespace ponte {
namespace {

struct Timer final : c10d::Timer {
    std::optional<int64_t> measureDifference(Event, Event) override { return std::nullopt; }
};

} // namespace

void register_ddp_timer() {
    c10d::TimerRegistry()->Register(device_type,
                                    [](c10::Device) { return std::make_unique<Timer>(); });
}

} // namespace ponte
