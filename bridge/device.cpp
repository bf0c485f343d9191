// There is one device with one stream, so most of PyTorch's questions have one answer.
#include "device.h"

#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <ATen/detail/PrivateUse1HooksInterface.h>
#include <c10/core/AutogradState.h>
#include <c10/core/CPUAllocator.h>
#include <c10/core/CachingDeviceAllocator.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>

#include <atomic>
#include <cstdio>
#include <unistd.h>

#include "generator.h"
#include "warnings.h"

namespace ponte {
namespace {

std::atomic<bool> started{false};

std::vector<std::string> &plugin_folders() {
    static std::vector<std::string> folders;
    return folders;
}

// Both of PyTorch's interfaces to this setting end here, and reading it this way never throws.
pn_precision matmul_precision() {
    const at::Float32Precision chosen =
        at::globalContext().float32Precision(at::Float32Backend::MKLDNN, at::Float32Op::MATMUL);
    return chosen == at::Float32Precision::BF16   ? PN_MEDIUM
           : chosen == at::Float32Precision::TF32 ? PN_HIGH
                                                  : PN_HIGHEST;
}

void show_on_terminal(const char *notice) {
    if (isatty(STDERR_FILENO)) (void)std::fprintf(stderr, "ponte: %s\n", notice);
}

pn_device_info start() {
    std::vector<const char *> folders;
    for (const std::string &folder : plugin_folders())
        folders.push_back(folder.c_str());
    folders.push_back(nullptr);
    const pn_surroundings surroundings = {at::get_num_threads(), folders.data(), matmul_precision,
                                          show_on_terminal};
    pn_device_info info{};
    check(pn_start(&surroundings, &info));
    started = true;
    return info;
}

pn_memory_usage memory_usage(bool resets_peak) {
    pn_memory_usage usage{};
    if (started) check(pn_measure_memory(&usage, resets_peak));
    return usage;
}

c10::Device only_device() { return {device_type, 0}; }
c10::Stream only_stream() { return c10::Stream(c10::Stream::DEFAULT, only_device()); }

// Recording is cheap, so backward has no use for a thread of its own. And once autograd has started
// one, backward fails in forked children, even on CPU tensors.
void keep_backward_on_this_thread() {
    c10::AutogradState::get_tls_state().set_multithreading_enabled(false);
}

void synchronize() {
    if (started) check(pn_synchronize());
}

struct Guard final : c10::impl::DeviceGuardImplInterface {
    c10::DeviceType type() const override { return device_type; }
    // Autograd starts a thread for every device that it hears of, used or not.
    c10::DeviceIndex deviceCount() const noexcept override { return started ? 1 : 0; }

    c10::Device getDevice() const override { return only_device(); }
    void setDevice(c10::Device device) const override { check_device(device); }
    void uncheckedSetDevice(c10::Device) const noexcept override {}
    c10::Device exchangeDevice(c10::Device device) const override {
        check_device(device);
        return only_device();
    }

    c10::Stream getStream(c10::Device) const override {
        // Autograd asks this before it picks a thread, even on one that has used nothing else.
        if (started) keep_backward_on_this_thread();
        return only_stream();
    }
    c10::Stream getDefaultStream(c10::Device device) const override { return getStream(device); }
    c10::Stream getNewStream(c10::Device device, int) const override { return getStream(device); }
    c10::Stream exchangeStream(c10::Stream stream) const override {
        return getStream(stream.device());
    }

    // In one stream everything is already in order, so an event only needs to be waited for.
    void record(void **, const c10::Stream &, c10::DeviceIndex, c10::EventFlag) const override {}
    void block(void *, const c10::Stream &) const override {}
    bool queryEvent(void *) const override { return synchronize(), true; }
    bool queryStream(const c10::Stream &) const override { return synchronize(), true; }
    void synchronizeEvent(void *) const override { synchronize(); }
    void synchronizeStream(const c10::Stream &) const override { synchronize(); }
    void synchronizeDevice(c10::DeviceIndex) const override { synchronize(); }
};

struct Allocator final : c10::DeviceAllocator {
    c10::DataPtr allocate(size_t bytes) override {
        use_device();
        void *address = nullptr;
        check(pn_allocate(static_cast<int64_t>(bytes), &address));
        return adopt(address, 0);
    }
    c10::DeleterFnPtr raw_deleter() const override { return pn_free; }
    void copy_data(void *to, const void *from, size_t bytes) const override {
        check(pn_copy_bytes(to, from, static_cast<int64_t>(bytes)));
    }

    bool initialized() override { return started; }
    c10::CachingDeviceAllocator::DeviceStats getDeviceStats(c10::DeviceIndex) override {
        const pn_memory_usage usage = memory_usage(false);
        const auto all = static_cast<size_t>(c10::CachingAllocator::StatType::AGGREGATE);
        c10::CachingDeviceAllocator::DeviceStats stats;
        stats.allocated_bytes[all].current = usage.in_use;
        stats.allocated_bytes[all].peak = usage.peak;
        stats.reserved_bytes[all].current = usage.reserved;
        stats.reserved_bytes[all].peak = std::max(usage.reserved, usage.peak);
        return stats;
    }
    std::pair<size_t, size_t> getMemoryInfo(c10::DeviceIndex) override {
        const int64_t total = use_device().memory_bytes;
        return {std::max<int64_t>(total - memory_usage(false).in_use, 0), total};
    }
    void resetPeakStats(c10::DeviceIndex) override { memory_usage(true); }
    void resetAccumulatedStats(c10::DeviceIndex) override {}
    void emptyCache(c10::MempoolId_t) override {}
    void recordStream(const c10::DataPtr &, c10::Stream) override {}
};

struct Hooks final : at::PrivateUse1HooksInterface {
    bool isBuilt() const override { return true; }
    bool isAvailable() const override { return true; }
    bool hasPrimaryContext(c10::DeviceIndex) const override { return started; }
    c10::DeviceIndex deviceCount() const override { return 1; }
    c10::DeviceIndex getCurrentDevice() const override { return 0; }
    at::Device getDeviceFromPtr(void *) const override { return only_device(); }

    const at::Generator &getDefaultGenerator(c10::DeviceIndex) const override {
        return default_generator();
    }
    at::Generator getNewGenerator(c10::DeviceIndex) const override { return new_generator(); }

    // An upload copies at once, so ordinary memory is as good as pinned.
    c10::Allocator *getPinnedMemoryAllocator() const override { return c10::GetCPUAllocator(); }

    void resizePrivateUse1Bytes(const c10::Storage &storage, size_t bytes) const override {
        TORCH_CHECK(storage.resizable(), "Trying to resize storage that is not resizable");
        c10::DataPtr data = allocator()->allocate(bytes);
        allocator()->copy_data(data.get(), storage.data(), std::min(bytes, storage.nbytes()));
        storage.set_data_ptr_noswap(std::move(data));
        storage.set_nbytes(bytes);
    }
};

} // namespace

void register_device(std::vector<std::string> package_folders) {
    plugin_folders() = std::move(package_folders);
    // Never destroyed: PyTorch uses them until the process ends.
    static auto *const guard = new Guard;
    static auto *const hooks = new Hooks;
    c10::impl::registerDeviceGuard(device_type, guard);
    c10::SetAllocator(device_type, allocator());
    at::RegisterPrivateUse1HooksInterface(hooks);
}

const pn_device_info &use_device() {
    static const pn_device_info info = start();
    keep_backward_on_this_thread();
    return info;
}

bool is_started() { return started; }

void check_device(c10::Device device) {
    TORCH_CHECK(device.index() <= 0, "invalid device ordinal: there is no ", device, ", only ",
                only_device());
}

c10::DeviceIndex resolve_device(c10::DeviceIndex index) {
    check_device({device_type, index});
    return 0;
}

void check(pn_status status) {
    if (const std::unique_ptr<char, void (*)(void *)> warning{pn_take_warning(), std::free})
        warn_user(warning.get());
    if (status == PN_OK) return;
    TORCH_CHECK_INDEX(status != PN_BAD_INDEX, pn_error_message());
    TORCH_CHECK_WITH(OutOfMemoryError, status != PN_OUT_OF_MEMORY, "Ponte ran ",
                     pn_error_message());
    TORCH_CHECK(false, pn_error_message());
}

c10::Allocator *allocator() {
    static auto *const instance = new Allocator; // never destroyed: tensors outlive static objects
    return instance;
}

c10::DataPtr adopt(void *address, c10::DeviceIndex device) {
    return {address, address, pn_free, {device_type, device}};
}

} // namespace ponte
