#include "exchange.h"

#include <ATen/core/LegacyTypeDispatch.h>
#include <c10/core/InferenceMode.h>
#include <c10/util/ScopeExit.h>

#include <algorithm>

#include "../device.h"
#include "../interrupts.h"
#include "../transfer.h"
#include "transport.h"
#include "waits.h"

namespace ponte {

Exchange::~Exchange() {
    if (!is_finished()) wait_for_gloo(); // a launch failed part of the way
}

at::Tensor Exchange::borrow(const at::Tensor &tensor, pn_mapping_kind kind,
                            const at::Tensor &result) {
    void *data = nullptr;
    if (tensor.numel() > 0) {
        const at::AutoDispatchBelowADInplaceOrView below_autograd;
        const bool is_blank = kind == PN_MAPPING_TO_FILL && !is_plain(tensor);
        const at::Tensor dense =
            is_blank ? at::empty(tensor.sizes(), tensor.options()) : plain(tensor);
        Mapping &mapping =
            (result.defined() ? outputs_ : inputs_).emplace_back(nullptr, pn_mapping_release);
        if (result.defined()) results_.push_back({result, kind == PN_MAPPING_TO_UPDATE});
        pn_mapping *made = nullptr;
        const Span span(dense);
        const pn_tensor array = span.array();
        // Once Gloo has a part, the other ranks need the rest.
        std::optional<Uninterruptible> until_launched;
        if (!works_.empty()) until_launched.emplace();
        check(pn_mapping_open(&array, kind, &made, &data));
        mapping.reset(made);
    }
    const c10::InferenceMode ordinary(false); // other threads write to it
    const auto bytes = static_cast<int64_t>(tensor.nbytes());
    return data ? at::from_blob(data, {bytes}, at::kByte) : at::empty({0}, at::kByte);
}

at::Tensor Exchange::read(const at::Tensor &tensor) {
    return borrow(tensor, PN_MAPPING_TO_READ, {});
}

at::Tensor Exchange::fill(const at::Tensor &result) {
    return borrow(result, PN_MAPPING_TO_FILL, result);
}

at::Tensor Exchange::update(const at::Tensor &tensor, const at::Tensor &result) {
    return borrow(tensor, PN_MAPPING_TO_UPDATE, result);
}

void Exchange::wait_for_gloo() noexcept {
    for (const c10::intrusive_ptr<c10d::Work> &work : works_)
        attempt([&] { TORCH_CHECK(work->wait(), "it was abandoned"); }, failure_);
}

void Exchange::finish() noexcept {
    wait_for_gloo();
    for (const std::function<void()> &step : steps_)
        if (failure_.empty()) attempt(step, failure_);
    steps_.clear();
    if (!failure_.empty()) {
        failure_ = c10::str(name_, " failed: ", failure_);
        has_failed_ = true;
    }
    // First, so that whoever the outputs wake finds the inputs' memory free to be written. After
    // a failure Gloo may still have its address.
    if (!has_failed_) inputs_.clear();
    for (const Mapping &mapping : outputs_)
        pn_mapping_end(mapping.get(), has_failed_ ? failure_.c_str() : nullptr);
    finishing_.set_value();
}

void Exchange::abandon() {
    if (kind_ != Kind::collective) works_.front()->abort();
}

void Exchange::commit() {
    if (is_committed_) return;
    const WithoutGil while_committing = without_gil();
    const std::scoped_lock lock(committing_);
    const Uninterruptible while_locked;
    // In any other mode, the copies below would wait for the other ranks.
    const auto restore_mode =
        c10::make_scope_exit([mode = pn_set_eager_mode(PN_FUSED)] { pn_set_eager_mode(mode); });
    const at::AutoDispatchBelowADInplaceOrView below_autograd;
    const std::vector<Result> results = std::exchange(results_, {});
    for (size_t i = 0; i < results.size(); i++) {
        const at::Tensor &result = results[i].tensor;
        if (has_failed_ && !results[i].is_in_place) continue;
        const at::Tensor dense =
            is_plain(result) ? result : at::empty(result.sizes(), result.options());
        const Span span(dense);
        const pn_tensor array = span.array();
        check(pn_mapping_commit(outputs_[i].get(), &array));
        if (!dense.is_same(result)) result.copy_(dense);
    }
    is_committed_ = true;
}

bool Exchange::gloo_ends_within(std::chrono::milliseconds timeout) const {
    return std::ranges::all_of(works_, [&](const auto &x) { return ends_within(*x, timeout); });
}

bool Exchange::wait(std::chrono::milliseconds timeout) const {
    return is_finished() ||
           wait_interruptibly([&](auto time) { return is_finished(time); }, timeout);
}

bool Exchange::is_finished(std::chrono::milliseconds within) const {
    return finished_.wait_for(within) == std::future_status::ready;
}

void Exchange::raise_failure() const {
    finished_.wait(); // Gloo has already ended
    for (const Mapping &mapping : outputs_)
        pn_mapping_excuse(mapping.get());
    C10_THROW_ERROR(DistBackendError, failure_);
}

} // namespace ponte
