// Warnings that point at the user's own line, however deep in a library the operator was called.
#pragma once

#include <cstdint>
#include <string>

namespace ponte {

struct SourceLine {
    std::string file;
    uint32_t line;
};
void set_source_locator(SourceLine (*locate)());

// Takes the GIL, so the caller must hold no lock. With a `topic`, only the first warning about it
// is given; without, only the first from each line.
void warn_user(const std::string &message, const std::string &topic = "");

} // namespace ponte
