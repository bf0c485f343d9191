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

// The line that a compiled graph's operator came from, which is on no stack when it runs.
struct Source {
    SourceLine at;
    std::string note; // for the end of an error's message
};
// It lasts as long as the process.
const Source *source_at(const std::string &file, uint32_t line);
// For the warnings and faults of the calling thread's operators. Accepts null; gives the last one.
const Source *set_source(const Source *source);

// Takes the GIL, so the caller must hold no lock. With a `topic`, only the first warning about it
// is given; without, only the first from each line.
void warn_user(const std::string &message, const std::string &topic = "");

} // namespace ponte
