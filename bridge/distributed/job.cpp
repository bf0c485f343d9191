#include "job.h"

#include <torch/csrc/distributed/c10d/Store.hpp>
#include <torch/csrc/utils/pybind.h>

#include <cstring>
#include <thread>

#include "waits.h"

namespace ponte {
namespace {

struct JobStore {
    c10::intrusive_ptr<c10d::Store> store;
    std::string address;
    pn_key_value_store functions;
};

// For a message that must outlast the call.
const char *failure_of(c10::function_ref<void()> step) noexcept {
    thread_local std::string failure;
    failure.clear();
    attempt(step, failure);
    return failure.empty() ? nullptr : failure.c_str();
}

const char *put_in_store(void *context, const char *key, size_t key_bytes, const char *value,
                         size_t value_bytes) {
    return failure_of([&] {
        static_cast<JobStore *>(context)->store->set(
            {key, key_bytes}, std::vector<uint8_t>(value, value + value_bytes));
    });
}

// It polls, because a store's own wait keeps the plugin's other threads from setting a key.
const char *get_from_store(void *context, const char *key, size_t key_bytes, int milliseconds,
                           char **value, size_t *value_bytes) {
    using namespace std::chrono;
    *value = nullptr;
    return failure_of([&] {
        c10d::Store &store = *static_cast<JobStore *>(context)->store;
        const std::string name(key, key_bytes);
        const auto deadline = steady_clock::now() + std::chrono::milliseconds(milliseconds);
        for (auto pause = 1ms; !store.check({name}); pause = std::min(2 * pause, 100ms)) {
            if (steady_clock::now() >= deadline) return;
            std::this_thread::sleep_for(pause);
        }
        const std::vector<uint8_t> bytes = store.get(name);
        *value = static_cast<char *>(std::malloc(bytes.size() + 1));
        if (!*value) throw std::bad_alloc();
        std::ranges::copy(bytes, *value);
        *value_bytes = bytes.size();
    });
}

} // namespace

const pn_key_value_store *meet_other_ranks() {
    const py::gil_scoped_acquire gil;
    const py::object met = py::module_::import("torch_ponte._distributed.job").attr("meet")();
    if (met.is_none()) return nullptr;
    static auto *const job = new JobStore; // never destroyed: a plugin may use it to the end
    if (!job->store) {
        std::tie(job->store, job->address) =
            met.cast<std::pair<c10::intrusive_ptr<c10d::Store>, std::string>>();
        job->functions = {put_in_store, get_from_store, job, job->address.c_str()};
    }
    return &job->functions;
}

} // namespace ponte
