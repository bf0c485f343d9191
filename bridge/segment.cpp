// Chooses between replaying, capturing and only interpreting.
#include "segment.h"

#include <ATen/autocast_mode.h>
#include <c10/core/impl/TorchDispatchModeTLS.h>
#include <c10/util/ScopeExit.h>

#include "device.h"
#include "emulation.h"
#include "failure.h"
#include "observer.h"

namespace ponte {
namespace {

constexpr size_t most_calls = 32;
constexpr int most_failures = 3;
// A newcomer must earn its place, or a cycle of too many shapes would be recorded at every turn.
constexpr int calls_to_displace = 8;
// A recording has exact sizes, and costs a compile. Where sizes keep changing, only a common one is
// worth that, and the others are interpreted, and so padded as in eager mode.
constexpr size_t calls_before_padding = 2;
constexpr int calls_to_leave_padding = 256;

// Autocast keeps its casts of weights between calls, where a recording could not find them.
py::list call_uncached(const py::handle &interpret, const py::list &inputs) {
    const bool was_enabled = at::autocast::is_autocast_cache_enabled();
    const auto restore =
        c10::make_scope_exit([&] { at::autocast::set_autocast_cache_enabled(was_enabled); });
    at::autocast::set_autocast_cache_enabled(false);
    return interpret(inputs);
}

} // namespace

bool Segment::is_worth_capturing(const Signature &signature) {
    if (failures_in_a_row_ == most_failures) return false;
    Seen &seen = seen_[signature.hash % seen_.size()];
    if (seen.hash != signature.hash) seen = {signature.hash, 0};
    const pn_device_info &device = use_device();
    int needed = calls_.size() < most_calls ? device.calls_before_capture + 1 : calls_to_displace;
    if (device.pads && calls_.size() >= calls_before_padding) needed = calls_to_leave_padding;
    if (++seen.count < needed) return false;
    seen.count = 0;
    return true;
}

py::list Segment::run(const py::handle &interpret, const py::list &inputs) {
    const InCompiledGraph in_graph;
    watch_backward();
    const CompiledScope compiled;
    if (observe_graph(this, inputs) || pn_open_captures()) return call_uncached(interpret, inputs);
    std::optional<Signature> signature = Signature::of(inputs, device_);
    // A dispatch mode has asked to see each operator.
    if (!signature || c10::impl::dispatch_mode_enabled()) return call_uncached(interpret, inputs);
    for (auto call = calls_.begin(); call != calls_.end(); ++call) {
        pn_replay *replay = (*call)->bind(*signature);
        if (!replay) continue;
        calls_.splice(calls_.begin(), calls_, call);
        // Another thread may drop it from the list while this one waits.
        return std::shared_ptr(*call)->replay(replay, inputs);
    }
    if (!is_worth_capturing(*signature)) return call_uncached(interpret, inputs);

    auto call = std::make_shared<RecordedCall>(std::move(*signature), device_);
    py::list outputs =
        call->record([&] { return call_uncached(interpret, inputs); }, inputs, pins_offsets_);
    failures_in_a_row_ = call->is_complete() ? 0 : std::min(failures_in_a_row_ + 1, most_failures);
    if (call->is_complete()) calls_.push_front(std::move(call));
    if (calls_.size() > most_calls) calls_.pop_back();
    return outputs;
}

} // namespace ponte
