// One collective or transfer between ranks: what it has borrowed from the device, and what Gloo is
// doing with that. Shared memory gives works as Gloo does, and counts as Gloo here.
#pragma once

#include <torch/csrc/distributed/c10d/Work.hpp>

#include <atomic>
#include <functional>
#include <future>
#include <memory>
#include <mutex>

#include "ponte/mapping.h"

namespace ponte {

// One thread borrows and adds, and then some thread calls `finish`. Any may call the rest.
class Exchange {
public:
    enum class Kind : uint8_t { collective, send, receive };

    explicit Exchange(const char *name, Kind kind = Kind::collective) : name_(name), kind_(kind) {}
    ~Exchange();

    // Each gives a flat CPU tensor of a device tensor's bytes in row-major order, which is valid
    // until `finish` returns. What Gloo leaves there goes to `result`, unless that is undefined.
    at::Tensor read(const at::Tensor &tensor);
    at::Tensor fill(const at::Tensor &result);
    at::Tensor update(const at::Tensor &tensor, const at::Tensor &result);

    void add(c10::intrusive_ptr<c10d::Work> gloo_work) { works_.push_back(std::move(gloo_work)); }
    // `step` runs on the borrowed memory once Gloo has succeeded.
    void afterwards(std::function<void()> step) { steps_.push_back(std::move(step)); }

    // Waits for Gloo, and ends the mappings. It never needs the device's lock, or Python's.
    void finish() noexcept;
    // Makes a send or a receive fail soon.
    void abandon();
    // Gives the results their contents, without waiting for them. Only the first call does
    // anything. After a failure, those that were only to be filled keep what they had.
    void commit();

    // Whether Gloo has ended its part of a collective by then, so that `finish` would not block.
    bool gloo_ends_within(std::chrono::milliseconds timeout) const;
    // Ctrl-C ends it. False if it is still under way after `timeout`, unless that is zero.
    bool wait(std::chrono::milliseconds timeout = {}) const;
    bool is_finished(std::chrono::milliseconds within = {}) const;
    // True before any result shows the failure. Only then may the next two be called.
    bool has_failed() const { return has_failed_; }
    const std::string &failure() const { return failure_; }
    [[noreturn]] void raise_failure() const;

    // The caller has gone on as if it had finished, as it does with a future.
    void presume_finished() { is_presumed_finished_ = true; }
    bool is_presumed_finished() const { return is_presumed_finished_; }

    const char *name() const { return name_; }
    Kind kind() const { return kind_; }
    int source_rank() const { return works_.front()->sourceRank(); }

private:
    using Mapping = std::unique_ptr<pn_mapping, decltype(&pn_mapping_release)>;
    struct Result {
        at::Tensor tensor;
        bool is_in_place; // so Gloo may have written to its own memory
    };

    at::Tensor borrow(const at::Tensor &tensor, pn_mapping_kind kind, const at::Tensor &result);
    void wait_for_gloo() noexcept;

    const char *name_;
    Kind kind_;
    // Declared before Gloo's works, so that the memory outlives them.
    std::vector<Mapping> inputs_, outputs_;
    std::vector<c10::intrusive_ptr<c10d::Work>> works_;
    std::vector<std::function<void()>> steps_;

    std::mutex committing_;
    std::vector<Result> results_; // one for each output, until they are committed
    std::atomic<bool> is_committed_ = false, is_presumed_finished_ = false;
    std::string failure_;
    std::atomic<bool> has_failed_ = false;
    std::promise<void> finishing_;
    std::shared_future<void> finished_ = finishing_.get_future();
};

} // namespace ponte
