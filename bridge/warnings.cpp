#include "warnings.h"

#include <c10/util/Exception.h>

#include <map>
#include <mutex>
#include <utility>

#include "ponte/device.h"

namespace ponte {
namespace {

SourceLine (*locate_user)() = nullptr;
thread_local const Source *current_source = nullptr;
std::mutex lock;

// Never cleared or destroyed: PyTorch delivers a warning later, and keeps a pointer to its file.
std::map<std::string, SourceLine> &warned() {
    static auto *const topics = new std::map<std::string, SourceLine>;
    return *topics;
}

} // namespace

void set_source_locator(SourceLine (*locate)()) { locate_user = locate; }

const Source *source_at(const std::string &file, uint32_t line) {
    static auto *const sources = new std::map<std::string, Source>;
    const std::string note =
        c10::str("\n  in compiled code, from File \"", file, "\", line ", line);
    const std::scoped_lock guard(lock);
    return &sources->try_emplace(note, Source{{file, line}, note}).first->second;
}

const Source *set_source(const Source *source) {
    pn_set_source_note(source ? source->note.c_str() : nullptr);
    return std::exchange(current_source, source);
}

void warn_user(const std::string &message, const std::string &topic) {
    std::unique_lock guard(lock);
    if (warned().contains(topic)) return;
    guard.unlock();
    const SourceLine found = current_source ? current_source->at : locate_user();
    guard.lock();
    const auto [entry, is_new] =
        warned().emplace(topic.empty() ? c10::str(found.file, ':', found.line) : topic, found);
    guard.unlock();
    if (is_new)
        c10::warn(c10::Warning(c10::UserWarning(), {"", entry->second.file.c_str(), found.line},
                               message, true));
}

} // namespace ponte
