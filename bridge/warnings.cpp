#include "warnings.h"

#include <c10/util/Exception.h>

#include <map>
#include <mutex>

namespace ponte {
namespace {

SourceLine (*locate_user)() = nullptr;
std::mutex lock;

// Never cleared or destroyed: PyTorch delivers a warning later, and keeps a pointer to its file.
std::map<std::string, SourceLine> &warned() {
    static auto *const topics = new std::map<std::string, SourceLine>;
    return *topics;
}

} // namespace

void set_source_locator(SourceLine (*locate)()) { locate_user = locate; }

void warn_user(const std::string &message, const std::string &topic) {
    std::unique_lock guard(lock);
    if (warned().contains(topic)) return;
    guard.unlock();
    const SourceLine found = locate_user();
    guard.lock();
    const auto [entry, is_new] =
        warned().emplace(topic.empty() ? c10::str(found.file, ':', found.line) : topic, found);
    guard.unlock();
    if (is_new)
        c10::warn(c10::Warning(c10::UserWarning(), {"", entry->second.file.c_str(), found.line},
                               message, true));
}

} // namespace ponte
