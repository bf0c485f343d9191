// A backward pass starts the forward pass's checks, and ends by waiting for them. Its own work is
// still queued by then, so the device stays busy. And whatever follows it, such as clipping, a
// scaler or any kind of update, is never reached after a bad label, just as on the CPU.
#include "failure.h"

#include <Python.h>
#include <torch/csrc/autograd/engine.h>
#include <torch/csrc/autograd/functions/accumulate_grad.h>
#include <torch/csrc/autograd/graph_task.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <unistd.h>

#include "device.h"

namespace ponte {
namespace {

using GraphNodes = std::unordered_set<torch::autograd::Node *>;

// A pass that runs inside another has a greater id.
thread_local int last_backward = -1;
thread_local int compiled_graphs = 0;
std::atomic<bool> awaits_before_backward{false};
bool runs_checks_at_exit = true;

// On the CPU, the failed pass would not have made these.
void drop_lost_gradients_of(const GraphNodes &nodes) {
    for (torch::autograd::Node *node : nodes) {
        const auto *leaf = dynamic_cast<torch::autograd::AccumulateGrad *>(node);
        if (leaf && is_lost(leaf->variable.grad())) leaf->variable.mutable_grad().reset();
    }
}

void end_backward(const GraphNodes &nodes) {
    const pn_status status = pn_await_checks(true);
    if (status != PN_OK) drop_lost_gradients_of(nodes);
    check(status);
}

void fail_if_successful(int status, void *) {
    if (status != 0) return;
    (void)std::fflush(nullptr);
    _exit(EXIT_FAILURE);
}

void report_unread(const char *message) {
    (void)std::fprintf(
        stderr, "ponte: an operator failed, and the program never read the error: %s\n", message);
    (void)on_exit(fail_if_successful, nullptr);
}

} // namespace

bool is_lost(const at::Tensor &tensor) {
    if (tensor.defined() && tensor.is_privateuseone() && tensor.is_sparse())
        return is_lost(tensor._indices()) || is_lost(tensor._values());
    return tensor.defined() && tensor.is_privateuseone() && tensor.has_storage() &&
           !tensor.key_set().has(c10::DispatchKey::Python) && pn_is_lost(tensor.storage().data());
}

void watch_backward() {
    const int backward = torch::autograd::get_current_graph_task_id();
    if (backward <= last_backward) return;
    last_backward = backward;
    check(awaits_before_backward ? pn_await_checks(false) : pn_launch_checks());
    torch::autograd::Engine::get_default_engine().queue_callback(
        [nodes = torch::autograd::get_current_graph_task_nodes_in_graph()] {
            end_backward(*nodes);
        });
}

// PyTorch's own derivatives are all traceable. A user's function may check anything.
bool is_in_derivative() noexcept {
    const auto node = torch::autograd::get_current_node();
    return node &&
           (compiled_graphs > 0 || dynamic_cast<torch::autograd::TraceableFunction *>(node.get()));
}

InCompiledGraph::InCompiledGraph() { compiled_graphs++; }
InCompiledGraph::~InCompiledGraph() { compiled_graphs--; }

void await_checks_before_backward() { awaits_before_backward = true; }

void report_errors_at_exit(bool runs_checks) {
    runs_checks_at_exit = runs_checks;
    const auto prepare = [] { pn_prepare_for_exit(runs_checks_at_exit, report_unread); };
    if (Py_AtExit(prepare) != 0) prepare(); // Python has room for only so many
}

} // namespace ponte
