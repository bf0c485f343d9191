// Each collective checks its arguments, and then goes to the chip's links or to mapped memory.
#include "backend.h"

#include <ATen/MemoryOverlap.h>
#include <torch/csrc/Exceptions.h>
#include <torch/headeronly/version.h>

#include "../arguments.h"
#include "../device.h"
#include "../warnings.h"
#include "counts.h"
#include "launcher.h"
#include "links.h"
#include "mapped.h"

namespace ponte {
namespace {

template <typename Item> const Item &only(const std::vector<Item> &items) {
    TORCH_CHECK_VALUE(items.size() == 1, "a collective takes one tensor from each rank, not ",
                      items.size());
    return items.front();
}

template <typename Options> Manner manner_of(const Options &options) {
    return {options.asyncOp, options.timeout};
}

void check_dtypes(const char *name, const at::Tensor &output, const at::Tensor &input) {
    TORCH_CHECK_TYPE(output.dtype() == input.dtype(), name, " needs tensors of one dtype, not ",
                     output.dtype(), " and ", input.dtype());
}

// `whole` must have room for `count` of `part`.
void check_fit(const char *name, const at::Tensor &whole, const at::Tensor &part, int count = 1) {
    check_dtypes(name, whole, part);
    TORCH_CHECK_VALUE(whole.numel() == part.numel() * count, name, " needs a tensor of ",
                      part.numel() * count, " elements, but got one of shape ", whole.sizes());
}

void check_tensors(const char *name, const Tensors &outputs, const Tensors &inputs) {
    TORCH_CHECK_VALUE(!outputs.empty() || !inputs.empty(), name, " needs at least one tensor");
    for (const Tensors *tensors : {&outputs, &inputs})
        for (const at::Tensor &tensor : *tensors)
            TORCH_CHECK_VALUE(tensor.is_privateuseone(), name, " got a tensor on ", tensor.device(),
                              " among tensors on the ponte device");
    for (const at::Tensor &output : outputs)
        at::assert_no_internal_overlap(output);
}

bool target_lacks_dtype_of(const at::Tensor &tensor) {
    const std::optional<pn_dtype> part = core_dtype(c10::toRealValueType(tensor.scalar_type()));
    return part && use_device().missing_dtypes >> *part & 1;
}

// PyTorch's bindings of collectives do not pass warnings on to Python by themselves.
void warn_of_staging(const char *name, const std::string &reason) {
    const pybind11::gil_scoped_acquire gil;
    torch::PyWarningHandler handler; // NOLINT(misc-const-correctness): warnings change it
    warn_user(c10::str(name, " was staged through the CPU's memory, which is slow, because ",
                       reason,
                       ". PONTE_COLLECTIVES=staged silences this, and chip makes it an error."),
              reason);
}

class Backend final : public c10d::Backend {
public:
    Backend(const c10::intrusive_ptr<c10d::Backend> &gloo, std::shared_ptr<Launcher> launcher,
            Routes routes)
        : c10d::Backend(gloo->getRank(), gloo->getSize()), gloo_(gloo),
          launcher_(std::move(launcher)), routes_(std::move(routes)),
          mapped_(make_mapped_transport(gloo, launcher_, routes_.neighbors)) {
        check(pn_read_collective_policy(&policy_));
    }

    // NOLINTNEXTLINE(readability-const-return-type): PyTorch's signature
    const std::string getBackendName() const override { return "ponte"; }
    c10::intrusive_ptr<Options> getBackendOptions() override { return gloo_->getBackendOptions(); }
    void shutdown() override { launcher_->drain(); }
    bool supportsSplitting() const override { return TORCH_VERSION_MINOR >= 14; } // in group.cpp
    // So batch_isend_irecv says where its batch ends, which the links need to know.
    bool supportsCoalescing() const override { return routes_.links != nullptr; }
    void startCoalescing() override { usual().start_batch(); }
    Handle endCoalescing() override { return usual().end_batch(); }

    void setTimeout(Timeout timeout) override {
        gloo_->setTimeout(timeout);
        if (routes_.links) routes_.links->set_timeout(timeout);
    }

    Handle barrier(const c10d::BarrierOptions &options) override {
        if (routes_.links) routes_.links->start_transfers();
        if (is_started()) check(pn_synchronize(resolve_device(-1)));
        return gloo_->barrier(options);
    }

    Handle broadcast(Tensors &tensors, const c10d::BroadcastOptions &options) override {
        const int root = rank_named(options.rootRank);
        Transport &transport =
            root == rank_ ? moving("broadcast", {}, tensors) : moving("broadcast", tensors, {});
        return transport.broadcast(only(tensors), root, manner_of(options));
    }

    Handle allreduce(Tensors &tensors, const c10d::AllreduceOptions &options) override {
        return reducing("all_reduce", {only(tensors)}, {})
            .all_reduce(tensors, options.reduceOp, manner_of(options));
    }

    Handle allreduce_coalesced(Tensors &tensors,
                               const c10d::AllreduceCoalescedOptions &options) override {
        return reducing("all_reduce", tensors, {})
            .all_reduce(tensors, options.reduceOp, manner_of(options));
    }

    Handle reduce(Tensors &tensors, const c10d::ReduceOptions &options) override {
        const int root = rank_named(options.rootRank);
        Transport &transport =
            root == rank_ ? reducing("reduce", tensors, {}) : reducing("reduce", {}, tensors);
        return transport.reduce(only(tensors), options.reduceOp, root, manner_of(options));
    }

    Handle allgather(Lists &outputs, Tensors &inputs,
                     const c10d::AllgatherOptions &options) override {
        return all_gather_lists({only(outputs)}, {only(inputs)}, options);
    }

    Handle allgather_coalesced(Lists &outputs, Tensors &inputs,
                               const c10d::AllgatherOptions &options) override {
        Lists of_each_input(inputs.size());
        for (const Tensors &from_rank : outputs) {
            TORCH_CHECK_VALUE(from_rank.size() == inputs.size(),
                              "all_gather needs one output from each rank for each input");
            for (size_t i = 0; i < inputs.size(); i++)
                of_each_input[i].push_back(from_rank[i]);
        }
        return all_gather_lists(of_each_input, inputs, options);
    }

    Handle _allgather_base(at::Tensor &output, at::Tensor &input,
                           const c10d::AllgatherOptions &options) override {
        Tensors outputs{output}, inputs{input};
        return allgather_into_tensor_coalesced(outputs, inputs, options);
    }

    Handle allgather_into_tensor_coalesced(Tensors &outputs, Tensors &inputs,
                                           const c10d::AllgatherOptions &options) override {
        check_tensors("all_gather", outputs, inputs); // first, as a CPU tensor may also not fit
        check_pairs("all_gather", outputs, inputs);
        return moving("all_gather", outputs, inputs)
            .all_gather(outputs, inputs, manner_of(options));
    }

    Handle gather(Lists &outputs, Tensors &inputs, const c10d::GatherOptions &options) override {
        const int root = rank_named(options.rootRank);
        const Tensors pieces =
            root == rank_ ? alike("gather", only(outputs), only(inputs)) : Tensors();
        return moving("gather", pieces, inputs)
            .gather(pieces, only(inputs), root, manner_of(options));
    }

    Handle scatter(Tensors &outputs, Lists &inputs, const c10d::ScatterOptions &options) override {
        const int root = rank_named(options.rootRank);
        const Tensors pieces =
            root == rank_ ? alike("scatter", only(inputs), only(outputs)) : Tensors();
        return moving("scatter", outputs, pieces)
            .scatter(only(outputs), pieces, root, manner_of(options));
    }

    Handle reduce_scatter(Tensors &outputs, Lists &inputs,
                          const c10d::ReduceScatterOptions &options) override {
        const Tensors &pieces = only(inputs);
        check_list("reduce_scatter", pieces, only(outputs));
        check_fit("reduce_scatter", outputs.front(), pieces[rank_]);
        Transport &transport = reducing("reduce_scatter", outputs, pieces);
        return transport.reduce_scatter(outputs, {join(pieces)}, {parts_of(pieces)},
                                        options.reduceOp, manner_of(options));
    }

    Handle _reduce_scatter_base(at::Tensor &output, at::Tensor &input,
                                const c10d::ReduceScatterOptions &options) override {
        Tensors outputs{output}, inputs{input};
        return reduce_scatter_tensor_coalesced(outputs, inputs, options);
    }

    Handle reduce_scatter_tensor_coalesced(Tensors &outputs, Tensors &inputs,
                                           const c10d::ReduceScatterOptions &options) override {
        check_pairs("reduce_scatter", inputs, outputs);
        std::vector<Parts> parts;
        for (const at::Tensor &output : outputs)
            parts.emplace_back(size_, output.numel());
        return reducing("reduce_scatter", outputs, inputs)
            .reduce_scatter(outputs, inputs, parts, options.reduceOp, manner_of(options));
    }

    Handle alltoall_base(at::Tensor &output, at::Tensor &input, std::vector<int64_t> &output_rows,
                         std::vector<int64_t> &input_rows,
                         const c10d::AllToAllOptions &options) override {
        check_dtypes("all_to_all", output, input);
        const Parts received = parts_by_rows(output, output_rows),
                    sent = parts_by_rows(input, input_rows);
        check_own_part(received, sent);
        const bool has_splits = !output_rows.empty() || !input_rows.empty();
        return moving("all_to_all", {output}, {input})
            .all_to_all({output}, received, input, sent, has_splits, manner_of(options));
    }

    Handle alltoall(Tensors &outputs, Tensors &inputs,
                    const c10d::AllToAllOptions &options) override {
        check_tensors("all_to_all", outputs, inputs);
        const at::Tensor &any = (inputs.empty() ? outputs : inputs).front();
        check_list("all_to_all", outputs, any);
        check_list("all_to_all", inputs, any);
        const Parts received = parts_of(outputs), sent = parts_of(inputs);
        check_own_part(received, sent);
        Transport &transport = moving("all_to_all", outputs, inputs);
        return transport.all_to_all(outputs, received, join(inputs), sent, true,
                                    manner_of(options));
    }

    Handle send(Tensors &tensors, int peer, int tag) override {
        return moving("send", {}, tensors).send(only(tensors), other_rank(peer), tag);
    }

    Handle recv(Tensors &tensors, int peer, int tag) override {
        return moving("recv", tensors, {}).receive(only(tensors), other_rank(peer), tag);
    }

    Handle recvAnysource(Tensors &tensors, int tag) override {
        return moving("recv", tensors, {}).receive(only(tensors), any_rank, tag);
    }

private:
    Transport &usual() { return routes_.links ? *routes_.links : *mapped_; }

    Transport &moving(const char *name, const Tensors &outputs, const Tensors &inputs) {
        check_tensors(name, outputs, inputs);
        if (routes_.links) return *routes_.links;
        if (size_ > 1 || policy_ == PN_COLLECTIVES_STAGED || !use_device().stages_mappings)
            return mapped(name, routes_.why_unlinked);
        // A group of one needs nobody's agreement, so it need not start the device when it is made.
        std::call_once(linking_alone_, [&] { alone_ = Links::alone(gloo_); });
        return *alone_;
    }

    Transport &reducing(const char *name, const Tensors &outputs, const Tensors &inputs) {
        const Tensors &tensors = outputs.empty() ? inputs : outputs;
        if (!routes_.links || std::ranges::none_of(tensors, target_lacks_dtype_of))
            return moving(name, outputs, inputs);
        check_tensors(name, outputs, inputs);
        routes_.links->start_transfers();
        return mapped(name, "the chip cannot compute with its dtype");
    }

    Transport &mapped(const char *name, const std::string &reason) {
        if (!use_device().stages_mappings) return *mapped_;
        TORCH_CHECK_WITH(DistBackendError, policy_ != PN_COLLECTIVES_CHIP, name,
                         " cannot use the chips' links, because ", reason,
                         ", and PONTE_COLLECTIVES is chip");
        staged_collective_count++;
        if (policy_ == PN_COLLECTIVES_AUTO && !has_warned_.exchange(true))
            warn_of_staging(name, reason);
        return *mapped_;
    }

    Handle all_gather_lists(const Lists &outputs, const Tensors &inputs,
                            const c10d::AllgatherOptions &options) {
        Tensors results;
        for (size_t i = 0; i < inputs.size(); i++) {
            check_list("all_gather", outputs[i], inputs[i]);
            check_fit("all_gather", outputs[i][rank_], inputs[i]);
            results.insert(results.end(), outputs[i].begin(), outputs[i].end());
        }
        return moving("all_gather", results, inputs)
            .all_gather_lists(outputs, inputs, manner_of(options));
    }

    int rank_named(int64_t rank) const {
        TORCH_CHECK_VALUE(rank >= 0 && rank < size_, "there is no rank ", rank, " in a group of ",
                          size_);
        return static_cast<int>(rank);
    }

    int other_rank(int peer) const {
        TORCH_CHECK_VALUE(rank_named(peer) != rank_,
                          "a rank cannot send to or receive from itself");
        return peer;
    }

    void check_list(const char *name, const Tensors &tensors, const at::Tensor &like) const {
        TORCH_CHECK_VALUE(std::cmp_equal(tensors.size(), size_), name,
                          " needs a tensor for each of ", size_, " ranks, but got ",
                          tensors.size());
        for (const at::Tensor &tensor : tensors)
            check_dtypes(name, tensor, like);
    }

    Tensors alike(const char *name, const Tensors &tensors, const at::Tensor &like) const {
        check_list(name, tensors, like);
        for (const at::Tensor &tensor : tensors)
            check_fit(name, tensor, like);
        return tensors;
    }

    void check_pairs(const char *name, const Tensors &wholes, const Tensors &parts) const {
        TORCH_CHECK_VALUE(wholes.size() == parts.size(), name, " needs as many outputs as inputs");
        for (size_t i = 0; i < parts.size(); i++)
            check_fit(name, wholes[i], parts[i], size_);
    }

    Parts parts_by_rows(const at::Tensor &tensor, std::vector<int64_t> rows) const {
        c10d::checkSplitSizes(rows, tensor, size_);
        if (rows.empty()) rows.assign(size_, tensor.size(0) / size_);
        for (int64_t &count : rows) {
            TORCH_CHECK_VALUE(count >= 0 && count <= tensor.size(0),
                              "all_to_all got a split of size ", count);
            count *= c10::multiply_integers(tensor.sizes().slice(1));
        }
        return rows;
    }

    void check_own_part(const Parts &received, const Parts &sent) const {
        TORCH_CHECK_VALUE(received[rank_] == sent[rank_], "in all_to_all, rank ", rank_, " sends ",
                          sent[rank_], " elements to itself but receives ", received[rank_]);
    }

    c10::intrusive_ptr<c10d::Backend> gloo_;
    std::shared_ptr<Launcher> launcher_;
    Routes routes_;
    std::unique_ptr<Transport> mapped_;
    pn_collective_policy policy_ = PN_COLLECTIVES_AUTO;
    std::atomic<bool> has_warned_ = false;
    std::once_flag linking_alone_;
    std::shared_ptr<Links> alone_;
};

} // namespace

c10::intrusive_ptr<c10d::Backend> make_backend(const c10::intrusive_ptr<c10d::Backend> &gloo,
                                               std::shared_ptr<Launcher> launcher,
                                               const Routes &routes) {
    return c10::make_intrusive<Backend>(gloo, std::move(launcher), routes);
}

bool is_linked(const c10::intrusive_ptr<c10d::ProcessGroup> &group) {
    const std::vector<c10::Device> devices = group->getDeviceTypes();
    if (std::ranges::none_of(devices, &c10::Device::is_privateuseone)) return false;
    const c10::intrusive_ptr<c10d::Backend> backend = group->getBackend(device_type);
    return dynamic_cast<const Backend *>(backend.get()) && backend->supportsCoalescing();
}

void await_collectives_in_use() { Launcher::await_presumed(); }

void finish_collectives() { Launcher::drain_all(); }

} // namespace ponte
