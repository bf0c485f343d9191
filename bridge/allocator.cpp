// Device memory, and its statistics in CUDA's terms. "Allocated" is what tensors' storages add up
// to, at once, as on CUDA. "Active" is what the target really holds, which is less where fusion
// has spared a tensor its memory.
#include <c10/core/CachingDeviceAllocator.h>

#include "device.h"

namespace ponte {
namespace {

using c10::CachingAllocator::Stat;

pn_memory_report measure(c10::DeviceIndex device, unsigned resets = 0) {
    pn_memory_report report{};
    device = resolve_device(device);
    if (is_started()) check(pn_measure_memory(device, resets, &report));
    return report;
}

c10::DataPtr adopt(void *address, c10::DeviceIndex device) {
    return {address, address, pn_free, {device_type, device}};
}

Stat stat_of(const pn_tally &tally) {
    return {tally.current, tally.peak, tally.added, tally.removed};
}

int64_t reserved_bytes(const pn_memory_report &report) {
    return std::max(report.target.reserved, report.allocated_bytes.current);
}

struct Allocator final : c10::DeviceAllocator {
    c10::DataPtr allocate(size_t bytes) override {
        use_device();
        const c10::DeviceIndex device = resolve_device(-1);
        void *address = nullptr;
        check(pn_allocate(device, static_cast<int64_t>(bytes), &address));
        return adopt(address, device);
    }
    c10::DeleterFnPtr raw_deleter() const override { return pn_free; }
    void copy_data(void *to, const void *from, size_t bytes) const override {
        check(pn_copy_bytes(to, from, static_cast<int64_t>(bytes)));
    }

    bool initialized() override { return is_started(); }
    c10::CachingDeviceAllocator::DeviceStats getDeviceStats(c10::DeviceIndex device) override {
        const pn_memory_report report = measure(device);
        const auto all = static_cast<size_t>(c10::CachingAllocator::StatType::AGGREGATE);
        c10::CachingDeviceAllocator::DeviceStats stats;
        stats.allocation[all] = stat_of(report.allocations);
        stats.allocated_bytes[all] = stats.requested_bytes[all] = stat_of(report.allocated_bytes);
        stats.active_bytes[all] = {report.target.in_use, report.target.peak};
        stats.reserved_bytes[all] = {reserved_bytes(report), std::max(report.target.peak_reserved,
                                                                      report.allocated_bytes.peak)};
        return stats;
    }
    std::pair<size_t, size_t> getMemoryInfo(c10::DeviceIndex device) override {
        const int64_t total = use_device().memory_bytes;
        return {std::max<int64_t>(total - reserved_bytes(measure(device)), 0), total};
    }
    void resetPeakStats(c10::DeviceIndex device) override { measure(device, PN_RESET_PEAKS); }
    void resetAccumulatedStats(c10::DeviceIndex device) override {
        measure(device, PN_RESET_TOTALS);
    }
    void emptyCache(c10::MempoolId_t) override {
        for (int device = 0; is_started() && device < device_count(); device++)
            check(pn_empty_cache(device));
    }
    // Queued work keeps what it needs, whatever the stream.
    void recordStream(const c10::DataPtr &, c10::Stream) override {}
};

} // namespace

c10::Allocator *allocator() {
    static auto *const instance = new Allocator; // never destroyed: tensors outlive static objects
    return instance;
}

c10::Storage adopt_storage(void *address, size_t bytes, c10::DeviceIndex device) {
    return {c10::Storage::use_byte_size_t(), bytes, adopt(address, device), allocator(), true};
}

} // namespace ponte
