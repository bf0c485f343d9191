// Ctrl-C during a long wait: Python's signal handlers run, and what they raise ends the wait.
#pragma once

namespace ponte {

// For pn_surroundings. It keeps the handler's exception for the next function.
bool is_interrupted() noexcept;
[[noreturn]] void throw_interruption();

// For a thread that holds a lock while it waits, and so must not take the GIL.
struct Uninterruptible {
    Uninterruptible();
    ~Uninterruptible();
    Uninterruptible(const Uninterruptible &) = delete;
    Uninterruptible &operator=(const Uninterruptible &) = delete;
};

} // namespace ponte
