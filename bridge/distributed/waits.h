// Waiting for other ranks, which may never come.
#pragma once

#include <c10/util/FunctionRef.h>
#include <torch/csrc/distributed/c10d/Work.hpp>

namespace ponte {

// The longest that a wait goes without looking for Ctrl-C.
constexpr std::chrono::milliseconds patience{100};

// Calls `is_over`, which may block for as long as it is told, until it says so. It does not hold
// the GIL, and throws what a signal handler raises. False after `timeout`, unless that is zero.
bool wait_interruptibly(c10::function_ref<bool(std::chrono::milliseconds)> is_over,
                        std::chrono::milliseconds timeout = {});

// If `step` throws, and `failure` is still empty, that gets the message.
void attempt(c10::function_ref<void()> step, std::string &failure) noexcept;

// Whether a KeyboardInterrupt is being handled, as in a `finally`, or has ended the program.
bool is_ending_by_ctrl_c();

// Whether one of Gloo's collectives has succeeded or failed by then. It is not for a send or a
// receive, whose connections Gloo closes when a wait times out.
bool ends_within(c10d::Work &gloo_work, std::chrono::milliseconds timeout) noexcept;

} // namespace ponte
