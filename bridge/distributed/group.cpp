// CPU tensors go straight to Gloo, and so do barriers and the collectives of Python objects. Gloo's
// own waits ignore Ctrl-C, so the group wraps its works in ones that do not.
#include <torch/csrc/distributed/c10d/ProcessGroup.hpp>
#include <torch/csrc/utils/pybind.h>
#include <torch/headeronly/version.h>

#include <pybind11/chrono.h>

#include "../device.h"
#include "backend.h"
#include "launcher.h"
#include "transport.h"
#include "waits.h"

namespace ponte {
namespace {

class CpuWork final : public c10d::Work {
public:
    CpuWork(c10::intrusive_ptr<c10d::Work> gloo_work, const std::shared_ptr<Launcher> &launcher)
        : Work(-1, gloo_work->retrieveOpType()), gloo_work_(std::move(gloo_work)),
          launcher_(launcher) {}

    bool wait(std::chrono::milliseconds timeout) override {
        const auto is_over = [&](auto time) { return ends_within(*gloo_work_, time); };
        bool is_on_time = false;
        try {
            is_on_time = wait_interruptibly(is_over, timeout);
        } catch (...) {
            if (const auto launcher = launcher_.lock()) launcher->adopt_interrupted(gloo_work_);
            throw;
        }
        TORCH_CHECK(is_on_time, "Operation timed out!");
        const bool has_completed = gloo_work_->wait();
        synchronize();
        return has_completed;
    }

    bool isCompleted() override { return gloo_work_->isCompleted(); }
    bool isSuccess() const override { return gloo_work_->isSuccess(); }
    std::exception_ptr exception() const override { return gloo_work_->exception(); }
    std::vector<at::Tensor> result() override { return gloo_work_->result(); }
    uint64_t getSequencenumber() const override { return gloo_work_->getSequencenumber(); }
    c10::intrusive_ptr<c10::ivalue::Future> getFuture() override { return gloo_work_->getFuture(); }

private:
    c10::intrusive_ptr<c10d::Work> gloo_work_;
    std::weak_ptr<Launcher> launcher_;
};

class Group final : public c10d::ProcessGroup {
public:
    Group(const c10::intrusive_ptr<c10d::Store> &store,
          const c10::intrusive_ptr<c10d::Backend> &gloo, const Routes &routes)
        : ProcessGroup(store, gloo->getRank(), gloo->getSize()),
          launcher_(std::make_shared<Launcher>(gloo, routes)) {
        setBackend(at::kCPU, GLOO, gloo);
        setBackend(device_type, CUSTOM, make_backend(gloo, launcher_, routes));
        setDefaultBackend(CUSTOM);
    }

    Handle barrier(const c10d::BarrierOptions &options) override {
        return interruptible(ProcessGroup::barrier(options));
    }
    Handle broadcast(Tensors &tensors, const c10d::BroadcastOptions &options) override {
        return interruptible(ProcessGroup::broadcast(tensors, options), tensors);
    }
    Handle allreduce(Tensors &tensors, const c10d::AllreduceOptions &options) override {
        return interruptible(ProcessGroup::allreduce(tensors, options), tensors);
    }
    Handle reduce(Tensors &tensors, const c10d::ReduceOptions &options) override {
        return interruptible(ProcessGroup::reduce(tensors, options), tensors);
    }
    Handle allgather(Lists &outputs, Tensors &inputs,
                     const c10d::AllgatherOptions &options) override {
        return interruptible(ProcessGroup::allgather(outputs, inputs, options), inputs);
    }
    Handle gather(Lists &outputs, Tensors &inputs, const c10d::GatherOptions &options) override {
        return interruptible(ProcessGroup::gather(outputs, inputs, options), inputs);
    }
    Handle scatter(Tensors &outputs, Lists &inputs, const c10d::ScatterOptions &options) override {
        return interruptible(ProcessGroup::scatter(outputs, inputs, options), outputs);
    }

#if TORCH_VERSION_MINOR >= 14
    // The part is made as any new group is, so it finds its own routes, and takes CPU tensors too.
    c10::intrusive_ptr<ProcessGroup>
    splitGroup(const std::vector<int> &ranks, const std::optional<Timeout> &timeout,
               const std::optional<c10::intrusive_ptr<c10d::Backend::Options>> &,
               const std::optional<std::string> &name,
               const std::optional<std::string> &description,
               const std::optional<std::vector<c10::Device>> &) override {
        if (std::ranges::find(ranks, rank_) == ranks.end()) return nullptr;
        const std::string part_name = name.value_or(c10::str(getGroupName(), ":split:", ranks));
        const Timeout limit = timeout.value_or(getDefaultBackend()->getBackendOptions()->timeout);
        const py::gil_scoped_acquire gil;
        const py::object split = py::module_::import("torch_ponte._distributed").attr("split");
        auto part = split(store_, getBackend(at::kCPU), ranks, limit, part_name)
                        .cast<c10::intrusive_ptr<ProcessGroup>>();
        part->setGroupName(part_name);
        part->setGroupDesc(description.value_or(getGroupDesc() + ":split"));
        return part;
    }
#endif

private:
    Handle interruptible(Handle work, const Tensors &tensors = {}) const {
        if (!work || (!tensors.empty() && !tensors.front().is_cpu())) return work;
        return c10::make_intrusive<CpuWork>(std::move(work), launcher_);
    }

    std::shared_ptr<Launcher> launcher_;
};

} // namespace

c10::intrusive_ptr<c10d::ProcessGroup> create_group(const c10::intrusive_ptr<c10d::Store> &store,
                                                    const c10::intrusive_ptr<c10d::Backend> &gloo,
                                                    const Routes &routes) {
    return c10::make_intrusive<Group>(store, gloo, routes);
}

} // namespace ponte
