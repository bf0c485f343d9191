// Gloo's sends, receives and composite collectives have no futures, and only complete in a blocking
// wait. So an exchange that the caller does not wait for gets a thread that does.
#include "launcher.h"

#include <algorithm>
#include <climits>
#include <set>

#include "../device.h"
#include "../interrupts.h"
#include "linked_work.h"
#include "links.h"
#include "neighbors.h"
#include "waits.h"
#include "work.h"

namespace ponte {
namespace {

constexpr std::chrono::seconds grace{5};

struct Registry {
    std::mutex lock;
    std::set<Launcher *> launchers;
};

Registry &registry() {
    static auto *const instance = new Registry; // never destroyed: groups outlive static objects
    return *instance;
}

// Gloo cannot cancel a collective. But when a receive times out, it closes the group's connections,
// which makes all that is under way fail. It has a set for each network interface, chosen by tag.
void disconnect(c10d::Backend &gloo) noexcept {
    constexpr int most_interfaces = 32;
    for (int i = 0; i < most_interfaces; i++) {
        try {
            std::vector<at::Tensor> nothing{at::empty({1}, at::kByte)};
            gloo.recvAnysource(nothing, INT_MAX - i)->wait(std::chrono::milliseconds(1));
        } catch (const std::exception &) { // NOLINT(bugprone-empty-catch): that is the aim
        }
    }
}

} // namespace

// What a group still has under way. Whatever has not finished when this is destroyed is ended.
struct Launcher::Remainder {
    c10::intrusive_ptr<c10d::Backend> gloo;
    std::shared_ptr<Neighbors> neighbors;
    std::list<Flight> flights;

    Remainder(const Launcher &launcher, std::list<Flight> under_way)
        : gloo(launcher.gloo_), neighbors(launcher.routes_.neighbors),
          flights(std::move(under_way)) {}
    Remainder(Remainder &&) = default;

    ~Remainder() {
        bool has_collectives = false;
        for (const Flight &flight : flights) {
            if (flight.exchange->is_finished()) continue;
            has_collectives |= flight.exchange->kind() == Exchange::Kind::collective;
            flight.exchange->abandon();
        }
        if (has_collectives && neighbors) neighbors->abandon();
        if (has_collectives) disconnect(*gloo);
    }

    void wait() const {
        for (const Flight &flight : flights) {
            const Exchange &x = *flight.exchange;
            if (x.kind() != Exchange::Kind::collective || x.is_finished()) continue;
            if (flight.earlier_interruptions == interruption_count() && !is_ending_by_ctrl_c())
                x.wait();
        }
        const auto are_over = [&](std::chrono::milliseconds time) {
            return std::ranges::all_of(flights, [&](const Flight &flight) {
                return flight.exchange->kind() == Exchange::Kind::receive ||
                       flight.exchange->is_finished(time);
            });
        };
        if (!are_over({})) wait_interruptibly(are_over, grace);
    }
};

Launcher::Launcher(c10::intrusive_ptr<c10d::Backend> gloo, Routes routes)
    : gloo_(std::move(gloo)), routes_(std::move(routes)) {
    const std::scoped_lock lock(registry().lock);
    registry().launchers.insert(this);
}

Launcher::~Launcher() {
    {
        const std::scoped_lock lock(registry().lock);
        registry().launchers.erase(this);
    }
    const WithoutGil while_draining = without_gil();
    const Uninterruptible in_destructor;
    take_remainder().wait();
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
                                                bool is_async, at::Tensor earlier) {
    const bool blocks = !is_async && waits_block(device);
    std::future<void> thread;
    if (blocks && exchange->gloo_ends_within(patience))
        exchange->finish();
    else
        thread = std::async(std::launch::async, &Exchange::finish, exchange.get());
    {
        const std::scoped_lock lock(lock_);
        flights_.push_back({exchange, std::move(thread), interruption_count()});
        if (batch_) batch_->push_back(exchange);
    }
    try {
        if (blocks) exchange->wait();
    } catch (...) { // Ctrl-C, after which the collective goes on
        exchange->commit();
        throw;
    }
    if (exchange->kind() != Exchange::Kind::receive) exchange->commit();
    return make_work({exchange}, std::move(results), device, std::move(earlier));
}

void Launcher::adopt(c10::intrusive_ptr<c10d::Work> work, uint64_t earlier_interruptions) {
    const auto exchange = std::make_shared<Exchange>("collective");
    exchange->add(std::move(work));
    std::future<void> thread = std::async(std::launch::async, &Exchange::finish, exchange.get());
    const std::scoped_lock lock(lock_);
    flights_.push_back({exchange, std::move(thread), earlier_interruptions});
}

void Launcher::adopt_interrupted(c10::intrusive_ptr<c10d::Work> gloo_work) {
    adopt(std::move(gloo_work), interruption_count() - 1);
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

Launcher::Remainder Launcher::take_remainder() {
    if (Handle backlog = routes_.links ? unfinished_work_of(*routes_.links) : Handle())
        adopt(std::move(backlog), routes_.links->earlier_interruptions());
    const std::scoped_lock lock(lock_);
    return {*this, std::exchange(flights_, {})};
}

void Launcher::drain() {
    if (routes_.links) routes_.links->start_sends();
    take_remainder().wait();
}

void Launcher::await_presumed() {
    std::vector<std::shared_ptr<Exchange>> presumed;
    {
        const std::scoped_lock lock(registry().lock);
        for (Launcher *launcher : registry().launchers) {
            const std::scoped_lock own_lock(launcher->lock_);
            for (const Flight &flight : launcher->flights_)
                if (flight.exchange->is_presumed_finished()) presumed.push_back(flight.exchange);
        }
    }
    for (const auto &exchange : presumed)
        exchange->wait();
}

void Launcher::drain_all() {
    std::vector<std::shared_ptr<Links>> linked;
    {
        const std::scoped_lock lock(registry().lock);
        for (const Launcher *launcher : registry().launchers)
            if (launcher->routes_.links) linked.push_back(launcher->routes_.links);
    }
    for (const std::shared_ptr<Links> &links : linked)
        links->start_sends();
    std::list<Remainder> remainders;
    {
        const std::scoped_lock lock(registry().lock); // not while waiting, which takes the GIL
        for (Launcher *launcher : registry().launchers)
            remainders.push_back(launcher->take_remainder());
    }
    for (const Remainder &remainder : remainders)
        remainder.wait();
}

} // namespace ponte
