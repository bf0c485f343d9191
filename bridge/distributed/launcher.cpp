// Gloo's sends, receives and composite collectives have no futures, and only complete in a blocking
// wait. So an exchange that the caller does not wait for gets a thread that does.
#include "launcher.h"

#include <set>

#include "../device.h"
#include "work.h"

namespace ponte {
namespace {

constexpr std::chrono::seconds grace_for_sends{5};

struct Registry {
    std::mutex lock;
    std::set<Launcher *> launchers;
};

Registry &registry() {
    static auto *const instance = new Registry; // never destroyed: groups outlive static objects
    return *instance;
}

} // namespace

Launcher::Launcher() {
    const std::scoped_lock lock(registry().lock);
    registry().launchers.insert(this);
}

Launcher::~Launcher() {
    {
        const std::scoped_lock lock(registry().lock);
        registry().launchers.erase(this);
    }
    drain();
}

std::shared_ptr<Exchange> Launcher::begin(const char *name, Exchange::Kind kind) {
    std::list<Flight> landed; // destroyed after the lock is released, as that may need Python's
    const std::scoped_lock lock(lock_);
    for (auto flight = flights_.begin(); flight != flights_.end();) {
        const Exchange &exchange = *flight->exchange;
        const auto current = flight++;
        if (exchange.is_finished()) landed.splice(landed.end(), flights_, current);
        const bool is_collective = exchange.kind() == Exchange::Kind::collective;
        if (is_collective && exchange.has_failed() && failure_.empty())
            failure_ = exchange.failure();
    }
    TORCH_CHECK_WITH(DistBackendError, failure_.empty(), name,
                     " cannot use this process group, because an earlier ", failure_);
    return std::make_shared<Exchange>(name, kind);
}

c10::intrusive_ptr<c10d::Work> Launcher::launch(const std::shared_ptr<Exchange> &exchange,
                                                std::vector<at::Tensor> results, c10::Device device,
                                                bool is_async) {
    std::future<void> thread;
    if (is_async || !waits_block(device))
        thread = std::async(std::launch::async, &Exchange::finish, exchange.get());
    else
        exchange->finish();
    {
        const std::scoped_lock lock(lock_);
        flights_.push_back({exchange, std::move(thread)});
        if (batch_) batch_->push_back(exchange);
    }
    if (exchange->kind() != Exchange::Kind::receive) exchange->commit();
    return make_work({exchange}, std::move(results), device);
}

void Launcher::start_batch() {
    const std::scoped_lock lock(lock_);
    batch_.emplace();
}

c10::intrusive_ptr<c10d::Work> Launcher::end_batch() {
    const std::scoped_lock lock(lock_);
    std::optional<std::vector<std::shared_ptr<Exchange>>> batch = std::exchange(batch_, {});
    if (!batch) C10_THROW_ERROR(Error, "coalescing was ended before it was started");
    return make_work(std::move(*batch), {}, {device_type, resolve_device(-1)});
}

void Launcher::drain() {
    std::list<Flight> flights;
    {
        const std::scoped_lock lock(lock_);
        flights.swap(flights_);
    }
    for (const Flight &flight : flights)
        if (flight.exchange->kind() == Exchange::Kind::collective) flight.exchange->wait();
    const auto deadline = std::chrono::steady_clock::now() + grace_for_sends;
    for (const Flight &flight : flights) {
        if (flight.thread.valid() && flight.exchange->kind() == Exchange::Kind::send)
            flight.thread.wait_until(deadline);
        if (!flight.exchange->is_finished()) flight.exchange->abandon();
    }
}

void Launcher::drain_all() {
    const std::scoped_lock lock(registry().lock);
    for (Launcher *launcher : registry().launchers)
        launcher->drain();
}

} // namespace ponte
