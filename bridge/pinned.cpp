// A transfer is done with its CPU side when it returns, so ordinary memory serves as pinned. It is
// only kept track of, because programs ask which memory is.
#include "pinned.h"

#include <ATen/core/CachingHostAllocator.h>
#include <c10/core/impl/alloc_cpu.h>

#include <map>
#include <mutex>
#include <pthread.h>

#include "device.h"

namespace ponte {
namespace {

struct Pinned final : at::HostAllocator {
    std::mutex lock;
    std::map<const char *, size_t> blocks;
    at::HostStats stats;

    // Never destroyed: tensors outlive static objects.
    static Pinned &instance() {
        static auto *const only = new Pinned;
        return *only;
    }

    static void release(void *address) {
        Pinned &self = instance();
        {
            const std::scoped_lock guard(self.lock);
            if (const auto block = self.blocks.extract(static_cast<char *>(address))) {
                self.stats.allocations.decrease(1);
                self.stats.allocated_bytes.decrease(block.mapped());
            }
        }
        c10::free_cpu(address);
    }

    c10::DataPtr allocate(size_t bytes) override {
        void *address = c10::alloc_cpu(std::max<size_t>(bytes, 1));
        c10::DataPtr owner(address, address, release, at::kCPU);
        const std::scoped_lock guard(lock);
        blocks.emplace(static_cast<char *>(address), bytes);
        stats.allocations.increase(1);
        stats.allocated_bytes.increase(bytes);
        return owner;
    }
    c10::DeleterFnPtr raw_deleter() const override { return release; }
    void copy_data(void *to, const void *from, size_t bytes) const override {
        default_copy_data(to, from, bytes);
    }

    bool contains(const char *address) {
        const std::scoped_lock guard(lock);
        auto block = blocks.upper_bound(address);
        if (block == blocks.begin()) return false;
        --block;
        return address == block->first || std::less()(address, block->first + block->second);
    }

    // No block is in use after it is freed, and none is cached.
    bool record_event(void *address, void *, c10::Stream) override { return is_pinned(address); }
    void empty_cache() override {}

    at::HostStats get_stats() override {
        const std::scoped_lock guard(lock);
        stats.active_requests = stats.allocations;
        stats.active_bytes = stats.allocated_bytes;
        return stats;
    }
    void reset_accumulated_stats() override {
        const std::scoped_lock guard(lock);
        stats.allocations.reset_accumulated();
        stats.allocated_bytes.reset_accumulated();
    }
    void reset_peak_stats() override {
        const std::scoped_lock guard(lock);
        stats.allocations.reset_peak();
        stats.allocated_bytes.reset_peak();
    }
};

} // namespace

void register_pinned_allocator() {
    at::setHostAllocator(device_type, &Pinned::instance());
    // A DataLoader forks its workers while another's thread is pinning.
    const auto unlock = [] { Pinned::instance().lock.unlock(); };
    TORCH_CHECK(pthread_atfork([] { Pinned::instance().lock.lock(); }, unlock, unlock) == 0,
                "out of memory");
}

c10::Allocator *pinned_allocator() { return &Pinned::instance(); }

bool is_pinned(const void *address) {
    return Pinned::instance().contains(static_cast<const char *>(address));
}

} // namespace ponte
