// One process group's exchanges, from their launch until they have finished.
#pragma once

#include <torch/csrc/distributed/c10d/Backend.hpp>

#include <list>
#include <optional>

#include "backend.h"
#include "exchange.h"

namespace ponte {

class Launcher {
public:
    Launcher(c10::intrusive_ptr<c10d::Backend> gloo, Routes routes);
    ~Launcher();

    // Throws if a collective of this group has failed, since Gloo cannot recover from that.
    std::shared_ptr<Exchange> begin(const char *name,
                                    Exchange::Kind kind = Exchange::Kind::collective);
    // Call once Gloo has it. It gets a thread, unless the caller is about to block for it and
    // it ends soon. The rest is as for `make_work`.
    c10::intrusive_ptr<c10d::Work> launch(const std::shared_ptr<Exchange> &exchange,
                                          std::vector<at::Tensor> results, c10::Device device,
                                          bool is_async, at::Tensor earlier = {});

    // Takes over a collective of CPU tensors whose wait Ctrl-C has ended, for `drain` to see to.
    void adopt_interrupted(c10::intrusive_ptr<c10d::Work> gloo_work);

    // The second gives one work for all that was launched since the first.
    void start_batch();
    c10::intrusive_ptr<c10d::Work> end_batch();

    // Waits for the collectives, which other ranks need this one for. Sends get a few seconds, and
    // receives none. After Ctrl-C, collectives get a few seconds too, and then fail on every rank.
    void drain();
    static void drain_all();
    // In every group, waits for the collectives that are presumed to have finished.
    static void await_presumed();

private:
    struct Flight {
        std::shared_ptr<Exchange> exchange;
        std::future<void> thread; // joined before the exchange is let go of
        uint64_t earlier_interruptions;
    };
    struct Remainder;

    void adopt(c10::intrusive_ptr<c10d::Work> work, uint64_t earlier_interruptions);
    Remainder take_remainder();

    c10::intrusive_ptr<c10d::Backend> gloo_;
    Routes routes_;
    std::mutex lock_;
    std::list<Flight> flights_;
    std::optional<std::vector<std::shared_ptr<Exchange>>> batch_;
    std::string failure_;
};

} // namespace ponte
