// Each collective borrows its tensors' memory, and hands that to Gloo or to the neighbors. Whatever
// only moves data moves bytes, so it takes any dtype.
#include "mapped.h"

#include <ATen/ops/split_with_sizes_copy.h>

#include <algorithm>
#include <numeric>

#include "launcher.h"
#include "neighbors.h"
#include "reduction.h"

namespace ponte {
namespace {

class Mapped final : public Transport {
public:
    Mapped(c10::intrusive_ptr<c10d::Backend> gloo, std::shared_ptr<Launcher> launcher,
           std::shared_ptr<Neighbors> neighbors)
        : rank_(gloo->getRank()), size_(gloo->getSize()), gloo_(std::move(gloo)),
          launcher_(std::move(launcher)), neighbors_(std::move(neighbors)) {}

    void start_batch() override { launcher_->start_batch(); }
    Handle end_batch() override { return launcher_->end_batch(); }

    Handle broadcast(const at::Tensor &tensor, int root, Manner manner) override {
        const auto x = launcher_->begin("broadcast");
        Tensors bytes{root == rank_ ? x->read(tensor) : x->fill(tensor)};
        // What is broadcast into is often a weight, which a dead rank must not take with it.
        const bool is_at_risk = manner.is_async && rank_ != root;
        const at::Tensor earlier = is_at_risk ? private_copy(tensor) : at::Tensor();
        x->add(gloo_->broadcast(bytes, {root, 0, manner.timeout}));
        return launcher_->launch(x, {tensor}, tensor.device(), manner.is_async, earlier);
    }

    // Everything is checked and borrowed before anything is written, so an error loses no tensor.
    Handle all_reduce(const Tensors &tensors, const c10d::ReduceOp &op, Manner manner) override {
        const auto x = launcher_->begin("all_reduce");
        std::vector<std::pair<Reduction, at::Tensor>> borrowed;
        for (const at::Tensor &tensor : tensors) {
            const Reduction reduction(op, tensor.scalar_type(), size_);
            const at::Tensor bytes = x->update(reduction.contribution(tensor), tensor);
            borrowed.emplace_back(reduction, reduction.numbers(bytes));
        }
        for (const auto &[reduction, numbers] : borrowed) {
            add_all_reduce(*x, reduction, numbers, manner.timeout);
            x->afterwards([reduction, numbers] { reduction.conclude(numbers); });
        }
        return launcher_->launch(x, tensors, tensors.front().device(), manner.is_async);
    }

    Handle reduce(const at::Tensor &tensor, const c10d::ReduceOp &op, int root,
                  Manner manner) override {
        const auto x = launcher_->begin("reduce");
        const Reduction reduction(op, tensor.scalar_type(), size_);
        const at::Tensor own = reduction.contribution(tensor);
        // The other ranks are left with results too, and their tensors must not change.
        Tensors numbers{reduction.numbers(root == rank_ ? x->update(own, tensor)
                                                        : x->update(private_copy(own), {}))};
        if (neighbors_)
            add_all_reduce(*x, reduction, numbers.front(), manner.timeout);
        else
            x->add(gloo_->reduce(numbers, {reduction.gloo_op(), root, 0, manner.timeout}));
        if (rank_ == root) x->afterwards([=] { reduction.conclude(numbers.front()); });
        return launcher_->launch(x, {tensor}, tensor.device(), manner.is_async);
    }

    Handle all_gather_lists(const Lists &outputs, const Tensors &inputs, Manner manner) override {
        const auto x = launcher_->begin("all_gather");
        Tensors results;
        for (size_t i = 0; i < inputs.size(); i++) {
            add_all_gather(*x, outputs[i], inputs[i], manner.timeout);
            results.insert(results.end(), outputs[i].begin(), outputs[i].end());
        }
        return launcher_->launch(x, results, inputs.front().device(), manner.is_async);
    }

    Handle all_gather(const Tensors &outputs, const Tensors &inputs, Manner manner) override {
        const auto x = launcher_->begin("all_gather");
        for (size_t i = 0; i < inputs.size(); i++) {
            at::Tensor input = x->read(inputs[i]), output = x->fill(outputs[i]);
            if (input.numel() == 0) continue;
            x->add(neighbors_ ? neighbors_->all_gather(output, input, timeout_of(manner.timeout))
                              : gloo_->_allgather_base(output, input, {manner.timeout}));
        }
        return launcher_->launch(x, outputs, inputs.front().device(), manner.is_async);
    }

    Handle gather(const Tensors &outputs, const at::Tensor &input, int root,
                  Manner manner) override {
        const auto x = launcher_->begin("gather");
        Tensors own{x->read(input)};
        Lists pieces(root == rank_ ? 1 : 0);
        for (const at::Tensor &output : outputs)
            pieces.front().push_back(x->fill(output));
        x->add(gloo_->gather(pieces, own, {root, manner.timeout}));
        return launcher_->launch(x, outputs, input.device(), manner.is_async);
    }

    Handle scatter(const at::Tensor &output, const Tensors &inputs, int root,
                   Manner manner) override {
        const auto x = launcher_->begin("scatter");
        Lists pieces(root == rank_ ? 1 : 0);
        for (const at::Tensor &input : inputs)
            pieces.front().push_back(x->read(input));
        Tensors own{x->fill(output)};
        x->add(gloo_->scatter(own, pieces, {root, manner.timeout}));
        return launcher_->launch(x, {output}, output.device(), manner.is_async);
    }

    Handle reduce_scatter(const Tensors &outputs, const Tensors &inputs,
                          const std::vector<Parts> &parts, const c10d::ReduceOp &op,
                          Manner manner) override {
        const auto x = launcher_->begin("reduce_scatter");
        for (size_t i = 0; i < inputs.size(); i++) {
            const Reduction reduction(op, outputs[i].scalar_type(), size_);
            add_reduce_scatter(*x, reduction, outputs[i], reduction.contribution(inputs[i]),
                               scaled(parts[i], inputs[i].is_complex() ? 2 : 1), manner.timeout);
        }
        return launcher_->launch(x, outputs, outputs.front().device(), manner.is_async);
    }

    Handle all_to_all(const Tensors &outputs, const Parts &received, const at::Tensor &input,
                      const Parts &sent, bool, Manner manner) override {
        const auto x = launcher_->begin("all_to_all");
        Parts received_bytes = scaled(received, input.element_size());
        Parts sent_bytes = scaled(sent, input.element_size());
        at::Tensor from = x->read(input);
        Tensors pieces;
        for (const at::Tensor &output : outputs)
            pieces.push_back(x->fill(output));
        const c10::InferenceMode ordinary(false);
        at::Tensor to = pieces.front();
        if (pieces.size() > 1) {
            to = at::empty({c10::sum_integers(received_bytes)}, at::kByte);
            x->afterwards([=] { at::split_with_sizes_copy_out(pieces, to, received_bytes); });
        }
        // Last, since it empties the sizes.
        x->add(gloo_->alltoall_base(to, from, received_bytes, sent_bytes, {manner.timeout}));
        return launcher_->launch(x, outputs, input.device(), manner.is_async);
    }

    Handle send(const at::Tensor &tensor, int peer, int tag) override {
        const auto x = launcher_->begin("send", Exchange::Kind::send);
        Tensors bytes{x->read(tensor)};
        x->add(gloo_->send(bytes, peer, tag));
        return launcher_->launch(x, {tensor}, tensor.device(), true);
    }

    Handle receive(const at::Tensor &tensor, int peer, int tag) override {
        const auto x = launcher_->begin("recv", Exchange::Kind::receive);
        Tensors bytes{x->fill(tensor)};
        x->add(peer == any_rank ? gloo_->recvAnysource(bytes, tag) : gloo_->recv(bytes, peer, tag));
        return launcher_->launch(x, {tensor}, tensor.device(), true);
    }

private:
    Timeout timeout_of(Timeout given) const {
        return given == c10d::kUnsetTimeout ? gloo_->getBackendOptions()->timeout : given;
    }

    void add_all_reduce(Exchange &x, const Reduction &reduction, const at::Tensor &numbers,
                        Timeout timeout) const {
        if (numbers.numel() == 0) return;
        Tensors list{numbers};
        x.add(neighbors_ ? neighbors_->all_reduce(numbers, reduction.core_op(), timeout_of(timeout))
                         : gloo_->allreduce(list, {reduction.gloo_op(), timeout}));
    }

    // Over Gloo, as in its own: every rank reduces the whole of a copy, and keeps its part.
    void add_reduce_scatter(Exchange &x, const Reduction &reduction, const at::Tensor &output,
                            const at::Tensor &input, const Parts &parts, Timeout timeout) const {
        const at::Tensor whole =
            reduction.numbers(neighbors_ ? x.read(input) : x.update(private_copy(input), {}));
        const at::Tensor own = reduction.numbers(x.fill(output));
        if (neighbors_) {
            x.add(neighbors_->reduce_scatter(own, whole, parts, reduction.core_op(),
                                             timeout_of(timeout)));
        } else {
            const int64_t start = std::accumulate(parts.begin(), parts.begin() + rank_, int64_t{0});
            add_all_reduce(x, reduction, whole, timeout);
            x.afterwards([=] { own.copy_(whole.narrow(0, start, own.numel())); });
        }
        x.afterwards([=] { reduction.conclude(own); });
    }

    void add_all_gather(Exchange &x, const Tensors &outputs, const at::Tensor &input,
                        Timeout timeout) const {
        Tensors own{x.read(input)};
        Lists pieces(1);
        for (const at::Tensor &output : outputs)
            pieces[0].push_back(x.fill(output));
        const auto is_even = [&](const at::Tensor &y) { return y.numel() == input.numel(); };
        if (input.numel() > 0 && std::ranges::all_of(outputs, is_even)) {
            x.add(gloo_->allgather(pieces, own, {timeout}));
            return;
        }
        pieces[0][rank_].copy_(own[0]);
        for (int rank = 0; rank < size_; rank++) {
            Tensors piece{pieces[0][rank]};
            if (piece[0].numel() > 0) x.add(gloo_->broadcast(piece, {rank, 0, timeout}));
        }
    }

    int rank_, size_;
    c10::intrusive_ptr<c10d::Backend> gloo_;
    std::shared_ptr<Launcher> launcher_;
    std::shared_ptr<Neighbors> neighbors_;
};

} // namespace

std::unique_ptr<Transport> make_mapped_transport(c10::intrusive_ptr<c10d::Backend> gloo,
                                                 std::shared_ptr<Launcher> launcher,
                                                 std::shared_ptr<Neighbors> neighbors) {
    return std::make_unique<Mapped>(std::move(gloo), std::move(launcher), std::move(neighbors));
}

} // namespace ponte
