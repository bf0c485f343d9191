// What the user holds of a collective on the chips' links.
#pragma once

#include "transport.h"

namespace ponte {

class Links;

enum class LinkedState : uint8_t { started, to_send, to_receive };

// `results` are the tensors for its future.
Handle make_linked_work(std::shared_ptr<Links> links, Tensors results, LinkedState state);
// For a thread of its own to wait on, without the GIL: all that the links have started. Null if
// that has ended.
Handle unfinished_work_of(const Links &links);

} // namespace ponte
