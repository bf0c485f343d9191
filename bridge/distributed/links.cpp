// Collectives with a root are their rootless kin, with zeros put in or the result dropped.
#include "links.h"

#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/ops/tensor.h>

#include <algorithm>
#include <array>
#include <bit>
#include <climits>
#include <map>

#include "../device.h"
#include "../interrupts.h"
#include "../transfer.h"
#include "counts.h"
#include "linked_work.h"
#include "waits.h"

namespace ponte {
namespace {

// Below those with which a launcher closes Gloo's connections, and far above any user's.
constexpr int first_ballot_tag = INT_MAX - 64;

// Both halves are seen through, since Gloo must not be left with the address of either.
const char *swap_over_gloo(void *context, pn_channel channel, int to, const void *sent, int from,
                           void *received, size_t bytes) {
    thread_local std::string failure;
    failure.clear();
    auto &gloo = *static_cast<c10d::Backend *>(context);
    const int tag = first_ballot_tag + static_cast<int>(channel);
    const auto size = static_cast<int64_t>(bytes);
    Handle sending, receiving;
    attempt(
        [&] {
            Tensors incoming{at::from_blob(received, {size}, at::kByte)};
            receiving = gloo.recv(incoming, from, tag);
        },
        failure);
    attempt(
        [&] {
            Tensors outgoing{at::from_blob(const_cast<void *>(sent), {size}, at::kByte)};
            sending = gloo.send(outgoing, to, tag);
        },
        failure);
    for (const Handle &work : {receiving, sending})
        if (work) attempt([&] { TORCH_CHECK(work->wait(), "it was abandoned"); }, failure);
    if (failure.starts_with('[')) failure.erase(0, failure.find("] ") + 2); // Gloo's source file
    return failure.empty() ? nullptr : failure.c_str();
}

// Sizes that keep changing then compile a program for each of few buckets.
int64_t bucket_for(int64_t size) {
    const auto step =
        static_cast<int64_t>(std::max<uint64_t>(std::bit_floor<uint64_t>(size) / 4, 1));
    return (size + step - 1) / step * step;
}

} // namespace

Links::Links(c10::intrusive_ptr<c10d::Backend> gloo, const std::vector<int> &chips,
             const std::vector<int> &world_chips)
    : gloo_(std::move(gloo)), rank_(gloo_->getRank()), size_(gloo_->getSize()) {
    TORCH_CHECK_VALUE(std::cmp_equal(chips.size(), size_), "each rank must have a chip");
    const pn_group_description description{resolve_device(-1),
                                           rank_,
                                           size_,
                                           chips.data(),
                                           static_cast<int>(world_chips.size()),
                                           world_chips.data(),
                                           {swap_over_gloo, gloo_.get()}};
    check(pn_group_create(&description, nanoseconds_of(gloo_->getBackendOptions()->timeout),
                          &group_));
}

Links::~Links() {
    pn_group_close(group_);
    if (size_ > 1) closed_group_count++;
}

std::shared_ptr<Links> Links::alone(c10::intrusive_ptr<c10d::Backend> gloo) {
    return std::make_shared<Links>(std::move(gloo), std::vector{0}, std::vector<int>());
}

void Links::check_health(const char *name) const {
    const char *failure = pn_group_failure(group_);
    TORCH_CHECK_WITH(DistBackendError, !failure, name,
                     " cannot use this process group, because an earlier ", failure);
}

void Links::record(const at::Tensor &output, const Call &call) {
    const at::Tensor &any = output.defined() ? output : call.input;
    const at::Tensor input = !call.input.defined() ? any
                             : call.reduction      ? plain(call.reduction->contribution(call.input))
                                                   : plain(call.input);
    const Span input_span(input), output_span(any);
    const pn_tensor from = input_span.array(), to = output_span.array();
    // A complex number travels as two floats, and a dtype that the core or the chip lacks as bytes.
    const int64_t units = output_span.units_per_element();
    const Parts input_parts = scaled(call.input_parts, units),
                output_parts = scaled(call.output_parts, units);
    const pn_collective_call described{
        .device = any.device().index(),
        .kind = call.kind,
        .reduction = call.reduction ? call.reduction->core_op() : PN_REDUCE_BY_SUM,
        .source = call.source,
        .destination = call.destination,
        .tag = call.tag,
        .dtype = to.dtype,
        .part = call.part * units,
        .input = call.input.defined() && input.numel() > 0 ? &from : nullptr,
        .output = output.defined() && output.numel() > 0 ? &to : nullptr,
        .input_parts = input_parts.empty() ? nullptr : input_parts.data(),
        .output_parts = output_parts.empty() ? nullptr : output_parts.data()};
    check(pn_communicate(group_, &described));
}

// Outputs that are several, or strided, get their elements from one flat tensor.
void Links::run(const Call &call) {
    const at::AutoDispatchBelowADInplaceOrView below_autograd;
    const Tensors &outputs = call.outputs;
    if (outputs.empty()) return record({}, call);
    const bool is_direct = outputs.size() == 1 && is_plain(outputs.front());
    const Parts sizes = parts_of(outputs);
    const at::Tensor whole = is_direct
                                 ? outputs.front()
                                 : at::empty({c10::sum_integers(sizes)}, outputs.front().options());
    record(whole, call);
    if (call.reduction) call.reduction->conclude(whole);
    if (is_direct) return;
    const Tensors pieces = whole.split_with_sizes(sizes);
    for (size_t i = 0; i < outputs.size(); i++)
        outputs[i].copy_(pieces[i].view(outputs[i].sizes()));
}

void Links::run_all(std::vector<Call> calls) {
    std::erase_if(calls, [](const Call &call) { return call.part == 0; });
    if (!calls.empty()) earlier_interruptions_ = interruption_count();
    for (auto call = calls.begin(); call != calls.end(); ++call) {
        const uint64_t ticket = pn_group_ticket(group_);
        try {
            run(*call);
        } catch (const c10::Error &error) {
            for (call += pn_group_ticket(group_) != ticket; call != calls.end(); ++call) {
                const pn_collective_call missed{
                    .kind = call->kind, .source = call->source, .destination = call->destination};
                (void)pn_withdraw(group_, &missed, error.what_without_backtrace());
            }
            throw;
        }
    }
}

Handle Links::start(const char *name, std::vector<Call> calls, Tensors results) {
    check_health(name);
    start_transfers();
    run_all(std::move(calls));
    return make_linked_work(shared_from_this(), std::move(results), LinkedState::started);
}

Handle Links::broadcast(const at::Tensor &tensor, int root, Manner) {
    Call call{.kind = PN_BROADCAST, .part = tensor.numel(), .source = root};
    (root == rank_ ? call.input : call.outputs.emplace_back()) = tensor;
    return start("broadcast", {call}, {tensor});
}

Handle Links::all_reduce(const Tensors &tensors, const c10d::ReduceOp &op, Manner) {
    std::vector<Call> calls;
    for (const at::Tensor &x : tensors)
        calls.push_back({PN_ALL_REDUCE, {x}, x, x.numel(), Reduction(op, x.scalar_type(), size_)});
    return start("all_reduce", calls, tensors);
}

Handle Links::reduce(const at::Tensor &tensor, const c10d::ReduceOp &op, int root, Manner) {
    const Call call{PN_ALL_REDUCE, Tensors(root == rank_, tensor), tensor, tensor.numel(),
                    Reduction(op, tensor.scalar_type(), size_)};
    return start("reduce", {call}, {tensor});
}

Handle Links::all_gather_lists(const Lists &outputs, const Tensors &inputs, Manner) {
    std::vector<Call> calls;
    Tensors results;
    for (size_t i = 0; i < inputs.size(); i++) {
        const Parts parts = parts_of(outputs[i]);
        calls.push_back({PN_ALL_GATHER, outputs[i], inputs[i], std::ranges::max(parts), {}, parts});
        results.insert(results.end(), outputs[i].begin(), outputs[i].end());
    }
    return start("all_gather", calls, results);
}

Handle Links::all_gather(const Tensors &outputs, const Tensors &inputs, Manner) {
    std::vector<Call> calls;
    calls.reserve(inputs.size());
    for (size_t i = 0; i < inputs.size(); i++)
        calls.push_back({PN_ALL_GATHER, {outputs[i]}, inputs[i], inputs[i].numel()});
    return start("all_gather", calls, outputs);
}

Handle Links::gather(const Tensors &outputs, const at::Tensor &input, int, Manner) {
    return start("gather", {{PN_ALL_GATHER, outputs, input, input.numel()}}, outputs);
}

Handle Links::scatter(const at::Tensor &output, const Tensors &inputs, int root, Manner) {
    Parts received(size_);
    received[root] = output.numel();
    const at::Tensor input = root == rank_ ? join(inputs) : at::Tensor();
    return start("scatter", {{PN_ALL_TO_ALL, {output}, input, output.numel(), {}, received}},
                 {output});
}

Handle Links::reduce_scatter(const Tensors &outputs, const Tensors &inputs,
                             const std::vector<Parts> &parts, const c10d::ReduceOp &op, Manner) {
    std::vector<Call> calls;
    calls.reserve(inputs.size());
    for (size_t i = 0; i < inputs.size(); i++)
        calls.push_back({PN_REDUCE_SCATTER,
                         {outputs[i]},
                         inputs[i],
                         std::ranges::max(parts[i]),
                         Reduction(op, inputs[i].scalar_type(), size_),
                         {},
                         parts[i]});
    return start("reduce_scatter", calls, outputs);
}

// Each rank knows only its own splits, and the program must have room for the longest of any.
int64_t Links::agree_on_part(const Parts &received, const Parts &sent, Timeout timeout) {
    const auto [shortest, longest] = std::ranges::minmax(sent);
    const c10::InferenceMode ordinary(false); // Gloo's thread writes to it
    Tensors extremes{
        at::tensor({std::max(longest, std::ranges::max(received)), -shortest}, at::kLong)};
    const Handle work = gloo_->allreduce(extremes, {c10d::ReduceOp::MAX, timeout});
    wait_interruptibly([&](auto time) { return ends_within(*work, time); });
    work->wait();
    const int64_t *agreed = extremes.front().const_data_ptr<int64_t>();
    return agreed[0] == -agreed[1] ? agreed[0] : bucket_for(agreed[0]);
}

Handle Links::all_to_all(const Tensors &outputs, const Parts &received, const at::Tensor &input,
                         const Parts &sent, bool may_be_uneven, Manner manner) {
    check_health("all_to_all");
    start_transfers(); // another rank may need them to get here
    const int64_t part =
        may_be_uneven ? agree_on_part(received, sent, manner.timeout) : sent.front();
    return start("all_to_all", {{PN_ALL_TO_ALL, outputs, input, part, {}, received, sent}},
                 outputs);
}

Handle Links::note_transfer(const char *name, const at::Tensor &tensor, Call call) {
    check_health(name);
    const LinkedState state = is_in_batch_           ? LinkedState::started
                              : call.source == rank_ ? LinkedState::to_send
                                                     : LinkedState::to_receive;
    const std::scoped_lock lock(lock_);
    transfers_.push_back(std::move(call));
    return make_linked_work(shared_from_this(), {tensor}, state);
}

Handle Links::send(const at::Tensor &tensor, int peer, int tag) {
    return note_transfer("send", tensor,
                         {.kind = PN_SEND,
                          .input = private_copy(tensor),
                          .part = tensor.numel(),
                          .source = rank_,
                          .destination = peer,
                          .tag = tag});
}

Handle Links::receive(const at::Tensor &tensor, int peer, int tag) {
    TORCH_CHECK_NOT_IMPLEMENTED(peer != any_rank,
                                "on a chip's links, as in NCCL, recv needs a src");
    return note_transfer("recv", tensor,
                         {.kind = PN_SEND,
                          .outputs = {tensor},
                          .part = tensor.numel(),
                          .source = peer,
                          .destination = rank_,
                          .tag = tag});
}

Handle Links::end_batch() {
    is_in_batch_ = false;
    return start("a batch", {}, {});
}

// Any order that all ranks share would do. In this one, a ring takes two turns.
void Links::start_transfers() {
    std::unique_lock lock(lock_);
    std::vector<Call> transfers = std::exchange(transfers_, {});
    lock.unlock();
    std::multimap<std::array<int, 4>, Call> ordered; // which keeps equal ones in their order
    for (const Call &x : transfers)
        ordered.emplace(std::array{x.source % 2, x.source, x.destination, x.tag}, x);
    std::ranges::transform(ordered, transfers.begin(), [](const auto &x) { return x.second; });
    run_all(std::move(transfers));
}

void Links::start_sends() {
    std::unique_lock lock(lock_);
    const bool has_send = std::ranges::find(transfers_, rank_, &Call::source) != transfers_.end();
    lock.unlock();
    if (has_send) start_transfers();
}

} // namespace ponte
