#include "waits.h"

#include <pybind11/pybind11.h>

#include "../interrupts.h"

namespace ponte {

bool wait_interruptibly(c10::function_ref<bool(std::chrono::milliseconds)> is_over,
                        std::chrono::milliseconds timeout) {
    using namespace std::chrono_literals;
    const WithoutGil while_waiting = without_gil();
    const bool is_limited = timeout > 0ms;
    for (auto left = timeout; !is_limited || left > 0ms; left -= patience) {
        if (is_over(is_limited ? std::min(left, patience) : patience)) return true;
        if (is_interrupted()) throw_interruption();
    }
    return false;
}

void attempt(c10::function_ref<void()> step, std::string &failure) noexcept {
    try {
        step();
    } catch (const c10::Error &error) {
        if (failure.empty()) failure = error.what_without_backtrace();
    } catch (const std::exception &error) {
        if (failure.empty()) failure = error.what();
    }
}

bool is_ending_by_ctrl_c() {
    if (!Py_IsInitialized()) return false;
    const pybind11::gil_scoped_acquire gil;
    pybind11::object type, value, traceback;
    PyErr_GetExcInfo(&type.ptr(), &value.ptr(), &traceback.ptr());
    return PyErr_GivenExceptionMatches(value.ptr(), PyExc_KeyboardInterrupt) ||
           PyErr_GivenExceptionMatches(PySys_GetObject("last_value"), PyExc_KeyboardInterrupt);
}

bool ends_within(c10d::Work &gloo_work, std::chrono::milliseconds timeout) noexcept {
    try {
        gloo_work.wait(timeout);
        return true;
    } catch (...) { // either the wait timed out, or the collective failed
        return gloo_work.isCompleted();
    }
}

} // namespace ponte
