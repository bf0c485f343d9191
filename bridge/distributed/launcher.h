// One process group's exchanges, from their launch until they have finished.
#pragma once

#include <list>
#include <optional>

#include "exchange.h"

namespace ponte {

class Launcher {
public:
    Launcher();
    ~Launcher();

    // Throws if a collective of this group has failed, since Gloo cannot recover from that.
    std::shared_ptr<Exchange> begin(const char *name,
                                    Exchange::Kind kind = Exchange::Kind::collective);
    // Call once Gloo has it. Unless the caller is about to block for it, it gets a thread.
    c10::intrusive_ptr<c10d::Work> launch(const std::shared_ptr<Exchange> &exchange,
                                          std::vector<at::Tensor> results, c10::Device device,
                                          bool is_async);

    // The second gives one work for all that was launched since the first.
    void start_batch();
    c10::intrusive_ptr<c10d::Work> end_batch();

    // Waits for the collectives, which other ranks need this one for. Sends get a few seconds, and
    // receives none.
    void drain();
    static void drain_all();

private:
    struct Flight {
        std::shared_ptr<Exchange> exchange;
        std::future<void> thread; // joined before the exchange is let go of
    };

    std::mutex lock_;
    std::list<Flight> flights_;
    std::optional<std::vector<std::shared_ptr<Exchange>>> batch_;
    std::string failure_;
};

} // namespace ponte
