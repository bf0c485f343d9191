#include "device.h"

#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <ATen/detail/PrivateUse1HooksInterface.h>
#include <c10/core/AutogradState.h>
#include <c10/core/DeviceGuard.h>

#include <atomic>
#include <cstdio>
#include <dlfcn.h>
#include <unistd.h>

#include "distributed/job.h"
#include "environment.h"
#include "failure.h"
#include "generator.h"
#include "guard.h"
#include "interrupts.h"
#include "pinned.h"
#include "ponte/pinned.h"
#include "warnings.h"

namespace ponte {
namespace {

std::atomic<c10::DeviceIndex> started_count{0};
thread_local c10::DeviceIndex current_device = 0;

std::vector<std::string> &plugin_folders() {
    static std::vector<std::string> folders;
    return folders;
}

std::vector<const char *> plugin_folders_for_core() {
    std::vector<const char *> folders;
    for (const std::string &folder : plugin_folders())
        folders.push_back(folder.c_str());
    folders.push_back(nullptr);
    return folders;
}

void show_on_terminal(const char *notice) {
    if (isatty(STDERR_FILENO)) (void)std::fprintf(stderr, "ponte: %s\n", notice);
}

bool is_deterministic() { return at::globalContext().deterministicAlgorithms(); }

// In its library for the CPU, or in one that this links to.
void *find_in_pytorch(const char *symbol) {
    static void *const library = dlopen("libtorch_cpu.so", RTLD_LAZY | RTLD_NOLOAD);
    return library ? dlsym(library, symbol) : nullptr;
}

pn_device_info start(const pn_key_value_store *store) {
    const std::vector<const char *> folders = plugin_folders_for_core();
    const pn_surroundings surroundings = {at::get_num_threads(),
                                          folders.data(),
                                          matmul_precision,
                                          show_on_terminal,
                                          is_interrupted,
                                          release_gil,
                                          restore_gil,
                                          is_in_derivative,
                                          is_deterministic,
                                          find_in_pytorch,
                                          store};
    pn_device_info info{};
    check(pn_start(&surroundings, &info));
    started_count = static_cast<c10::DeviceIndex>(info.device_count);
    return info;
}

struct Hooks final : at::PrivateUse1HooksInterface {
    bool isBuilt() const override { return true; }
    bool isAvailable() const override { return true; }
    bool hasPrimaryContext(c10::DeviceIndex) const override { return is_started(); }
    c10::DeviceIndex deviceCount() const override { return device_count(); }
    at::Device getDeviceFromPtr(void *address) const override {
        use_device();
        return {device_type, static_cast<c10::DeviceIndex>(pn_device_of(address))};
    }

    c10::DeviceIndex getCurrentDevice() const override { return current_device; }
    void setCurrentDevice(c10::DeviceIndex device) const override { exchangeDevice(device); }
    c10::DeviceIndex exchangeDevice(c10::DeviceIndex device) const override {
        return std::exchange(current_device, resolve_device(device));
    }
    c10::DeviceIndex maybeExchangeDevice(c10::DeviceIndex device) const override {
        return exchangeDevice(device);
    }

    const at::Generator &getDefaultGenerator(c10::DeviceIndex device) const override {
        return default_generator(device);
    }
    at::Generator getNewGenerator(c10::DeviceIndex device) const override {
        return new_generator(resolve_device(device));
    }

    c10::Allocator *getPinnedMemoryAllocator() const override { return pinned_allocator(); }
    bool isPinnedPtr(const void *address) const override { return pn_is_pinned(address); }

    void resizePrivateUse1Bytes(const c10::Storage &storage, size_t bytes) const override {
        TORCH_CHECK(storage.resizable(), "Trying to resize storage that is not resizable");
        const c10::DeviceGuard guard(storage.device());
        c10::DataPtr data = allocator()->allocate(bytes);
        allocator()->copy_data(data.get(), storage.data(), std::min(bytes, storage.nbytes()));
        storage.set_data_ptr_noswap(std::move(data));
        storage.set_nbytes(bytes);
    }
};

} // namespace

void register_device(std::vector<std::string> package_folders) {
    plugin_folders() = std::move(package_folders);
    register_guard();
    register_pinned_allocator();
    c10::SetAllocator(device_type, allocator());
    static auto *const hooks = new Hooks; // never destroyed: PyTorch uses them to the end
    at::RegisterPrivateUse1HooksInterface(hooks);
}

const pn_device_info &use_device() {
    // The meeting needs the GIL, which a thread that waits for the line below may hold.
    const pn_key_value_store *store =
        !is_started() && joins_other_ranks() ? meet_other_ranks() : nullptr;
    static const pn_device_info info = start(store);
    if (info.changed_variable) share_with_python(info.changed_variable);
    keep_backward_on_this_thread();
    return info;
}

bool is_started() { return started_count > 0; }

bool joins_other_ranks() {
    bool joins = false;
    if (std::getenv("LOCAL_RANK"))
        check(pn_predict_joining(plugin_folders_for_core().data(), &joins));
    return joins;
}

// Both of PyTorch's interfaces to this setting end here, and reading it this way never throws.
pn_precision matmul_precision() {
    const at::Float32Precision chosen =
        at::globalContext().float32Precision(at::Float32Backend::MKLDNN, at::Float32Op::MATMUL);
    return chosen == at::Float32Precision::BF16   ? PN_MEDIUM
           : chosen == at::Float32Precision::TF32 ? PN_HIGH
           : chosen == at::Float32Precision::NONE ? PN_UNCHOSEN
                                                  : PN_HIGHEST;
}

void keep_backward_on_this_thread() {
    c10::AutogradState::get_tls_state().set_multithreading_enabled(false);
}

c10::DeviceIndex device_count() {
    if (is_started()) return started_count;
    int count = 0;
    check(pn_predict_device_count(plugin_folders_for_core().data(), &count));
    return static_cast<c10::DeviceIndex>(count > 0 ? count : use_device().device_count);
}

c10::DeviceIndex resolve_device(c10::DeviceIndex index) {
    if (index < 0) return current_device;
    TORCH_CHECK(index == 0 || index < device_count(), "invalid device ordinal: there is no ",
                c10::Device(device_type, index), ", as the last device is ",
                c10::Device(device_type, static_cast<c10::DeviceIndex>(device_count() - 1)),
                ". On the CPU's cores, PONTE_DEVICE_COUNT sets how many there are.");
    return index;
}

void set_current_device(c10::DeviceIndex index) noexcept { current_device = index; }

void check(pn_status status) {
    if (status == PN_INTERRUPTED) throw_interruption();
    if (const std::unique_ptr<char, void (*)(void *)> warning{pn_take_warning(), std::free})
        warn_user(warning.get());
    if (status == PN_OK) return;
    TORCH_CHECK_INDEX(status != PN_BAD_INDEX, pn_error_message());
    TORCH_CHECK_LINALG(status != PN_NOT_CONVERGED, pn_error_message());
    TORCH_CHECK_WITH(OutOfMemoryError, status != PN_OUT_OF_MEMORY, "Ponte ran ",
                     pn_error_message());
    TORCH_CHECK(false, pn_error_message());
}

} // namespace ponte
