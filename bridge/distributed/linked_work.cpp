// A collective has its place in the device's queue, so whatever uses its result comes after it. As
// with NCCL, a wait therefore blocks only if it has a timeout, and a future is complete at once.
#include "linked_work.h"

#include "../device.h"
#include "links.h"
#include "waits.h"

namespace ponte {
namespace {

class LinkedWork final : public c10d::Work {
public:
    LinkedWork(std::shared_ptr<Links> links, Tensors results, LinkedState state)
        : links_(std::move(links)), results_(std::move(results)), state_(state),
          ticket_(pn_group_ticket(links_->group())) {}

    ~LinkedWork() override {
        try {
            if (state_ == LinkedState::to_send) links_->start_sends();
        } catch (const std::exception &error) {
            TORCH_WARN("A tensor was not sent: ", error.what());
        }
    }

    bool isCompleted() override {
        synchronize();
        return pn_group_wait(links_->group(), ticket_, 0);
    }

    bool wait(Timeout timeout) override {
        synchronize();
        if (timeout == kNoTimeout) return true;
        const auto is_over = [&](Timeout time) {
            return pn_group_wait(links_->group(), ticket_, nanoseconds_of(time));
        };
        TORCH_CHECK_WITH(DistBackendError, wait_interruptibly(is_over, timeout),
                         "a collective timed out after ", timeout.count(), " ms");
        check(pn_group_raise_fault(links_->group()));
        return true;
    }

    void synchronize() override {
        if (state_.exchange(LinkedState::started) == LinkedState::started) return;
        links_->start_transfers();
        ticket_ = pn_group_ticket(links_->group());
    }

    void blockCurrentStream() override { synchronize(); }

    Tensors result() override {
        synchronize();
        return results_;
    }

    c10::intrusive_ptr<c10::ivalue::Future> getFuture() override {
        auto future = c10::make_intrusive<c10::ivalue::Future>(c10::ListType::ofTensors());
        future->markCompleted(result());
        return future;
    }

private:
    std::shared_ptr<Links> links_;
    Tensors results_;
    std::atomic<LinkedState> state_;
    std::atomic<uint64_t> ticket_;
};

class Backlog final : public c10d::Work {
public:
    explicit Backlog(pn_group *group) : group_(group), ticket_(pn_group_ticket(group)) {}

    bool isCompleted() override { return pn_group_wait(group_, ticket_, 0); }

    bool wait(Timeout) override {
        while (!pn_group_wait(group_, ticket_, nanoseconds_of(patience)))
            continue;
        return true;
    }

private:
    pn_group *group_;
    uint64_t ticket_;
};

} // namespace

Handle make_linked_work(std::shared_ptr<Links> links, Tensors results, LinkedState state) {
    return c10::make_intrusive<LinkedWork>(std::move(links), std::move(results), state);
}

Handle unfinished_work_of(const Links &links) {
    const Handle backlog = c10::make_intrusive<Backlog>(links.group());
    return backlog->isCompleted() ? Handle() : backlog;
}

} // namespace ponte
