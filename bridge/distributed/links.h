// A group's collectives as programs, which the chips' own links carry.
#pragma once

#include <torch/csrc/distributed/c10d/Backend.hpp>

#include "ponte/collective.h"
#include "reduction.h"
#include "transport.h"

namespace ponte {

// The ranks vote over Gloo's connections. Any thread may use it.
class Links final : public Transport, public std::enable_shared_from_this<Links> {
public:
    // On the current device. The lists are as in pn_group_description.
    Links(c10::intrusive_ptr<c10d::Backend> gloo, const std::vector<int> &chips,
          const std::vector<int> &world_chips);
    ~Links() override;
    // For a group of one rank.
    static std::shared_ptr<Links> alone(c10::intrusive_ptr<c10d::Backend> gloo);

    Handle broadcast(const at::Tensor &tensor, int root, Manner) override;
    Handle all_reduce(const Tensors &tensors, const c10d::ReduceOp &op, Manner) override;
    Handle reduce(const at::Tensor &tensor, const c10d::ReduceOp &op, int root, Manner) override;
    Handle all_gather_lists(const Lists &outputs, const Tensors &inputs, Manner) override;
    Handle all_gather(const Tensors &outputs, const Tensors &inputs, Manner) override;
    Handle gather(const Tensors &outputs, const at::Tensor &input, int root, Manner) override;
    Handle scatter(const at::Tensor &output, const Tensors &inputs, int root, Manner) override;
    Handle reduce_scatter(const Tensors &outputs, const Tensors &inputs,
                          const std::vector<Parts> &parts, const c10d::ReduceOp &op,
                          Manner) override;
    Handle all_to_all(const Tensors &outputs, const Parts &received, const at::Tensor &input,
                      const Parts &sent, bool may_be_uneven, Manner) override;
    Handle send(const at::Tensor &tensor, int peer, int tag) override;
    Handle receive(const at::Tensor &tensor, int peer, int tag) override;
    void start_batch() override { is_in_batch_ = true; }
    Handle end_batch() override;

    // A chip does one thing at a time. So sends and receives are only noted when they are called,
    // and this starts them, in an order that no two ranks can deadlock on.
    void start_transfers();
    // The same if any is a send, which another rank needs.
    void start_sends();

    void set_timeout(Timeout timeout) { pn_group_set_timeout(group_, nanoseconds_of(timeout)); }
    pn_group *group() const { return group_; }
    // How many waits Ctrl-C had ended when the last collective was called.
    uint64_t earlier_interruptions() const { return earlier_interruptions_; }

private:
    // As pn_collective_call, but it counts the tensors' own elements. There is no output, or one,
    // or one for each rank's part. The input may be undefined.
    struct Call {
        pn_collective_kind kind;
        Tensors outputs;
        at::Tensor input;
        int64_t part;
        std::optional<Reduction> reduction;
        Parts output_parts, input_parts;
        int source, destination, tag;
    };

    void check_health(const char *name) const;
    void record(const at::Tensor &output, const Call &call);
    void run(const Call &call);
    // If one throws, this rank withdraws from it and from those after it.
    void run_all(std::vector<Call> calls);
    Handle start(const char *name, std::vector<Call> calls, Tensors results);
    Handle note_transfer(const char *name, const at::Tensor &tensor, Call call);
    int64_t agree_on_part(const Parts &received, const Parts &sent, Timeout timeout);

    c10::intrusive_ptr<c10d::Backend> gloo_;
    int rank_, size_;
    pn_group *group_ = nullptr;
    std::mutex lock_;
    std::vector<Call> transfers_;
    std::atomic<bool> is_in_batch_ = false;
    std::atomic<uint64_t> earlier_interruptions_ = 0;
};

} // namespace ponte
