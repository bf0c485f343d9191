#include "generator.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/EmptyTensor.h>

#include <cstring>

#include "device.h"

namespace ponte {
namespace {

// PyTorch counts offsets in 32-bit words, four to a Philox block.
constexpr uint64_t words_per_block = 4;

struct Generator final : c10::GeneratorImpl {
    pn_generator state{c10::default_rng_seed_val, 0};

    Generator()
        : GeneratorImpl({device_type, 0}, c10::DispatchKeySet(c10::DispatchKey::PrivateUse1)) {}

    void set_current_seed(uint64_t seed) override { state = {seed, 0}; }
    uint64_t current_seed() const override { return state.seed; }
    uint64_t seed() override {
        set_current_seed(c10::detail::getNonDeterministicRandom(true));
        return state.seed;
    }

    uint64_t get_offset() const override { return state.counter * words_per_block; }
    void set_offset(uint64_t offset) override {
        TORCH_CHECK(offset % words_per_block == 0, "offset must be a multiple of 4");
        state.counter = offset / words_per_block;
    }

    c10::intrusive_ptr<c10::TensorImpl> get_state() const override {
        at::TensorBase bytes = at::detail::empty_cpu({sizeof state}, at::kByte);
        std::memcpy(bytes.mutable_data_ptr(), &state, sizeof state);
        return bytes.getIntrusivePtr();
    }
    void set_state(const c10::TensorImpl &bytes) override {
        at::detail::check_rng_state(bytes);
        TORCH_CHECK(bytes.numel() == sizeof state, "RNG state is wrong size");
        std::memcpy(&state, bytes.data(), sizeof state);
    }

    Generator *clone_impl() const override {
        auto *copy = new Generator;
        copy->state = state;
        return copy;
    }
};

} // namespace

at::Generator new_generator() { return at::make_generator<Generator>(); }

const at::Generator &default_generator(c10::DeviceIndex) {
    static const at::Generator *const generator = [] {
        auto *made = new at::Generator(new_generator());
        made->seed();
        return made;
    }();
    return *generator;
}

pn_generator &state_of(const at::Generator &generator) {
    TORCH_CHECK(generator.device().type() == device_type, "Expected a '", device_type,
                "' device type for generator but found '", generator.device().type(), "'");
    return generator.get<Generator>()->state;
}

at::Generator cpu_generator_from(at::Generator generator) {
    const std::scoped_lock lock(generator.mutex());
    pn_generator &state = state_of(generator);
    // The CPU's generator keeps only 32 bits of its seed, so every bit is mixed into those.
    const uint64_t mixed =
        (state.seed * 0x9e3779b97f4a7c15U + state.counter++) * 0xbf58476d1ce4e5b9U;
    return at::detail::createCPUGenerator(mixed >> 32);
}

} // namespace ponte
