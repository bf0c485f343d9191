// Failures are a pn_status plus a message that belongs to the failing thread.
#ifndef PN_BASE_STATUS_H
#define PN_BASE_STATUS_H

#include "ponte/types.h"

enum { PN_MESSAGE_BYTES = 1024 };

// Sets what pn_error_message() returns. No argument may point into that message.
__attribute__((format(printf, 1, 2))) void pn_set_error_message(const char *format, ...);

// Sets the message and yields `status`. A macro, so that analysers see which status comes back.
#define pn_fail(status, ...) (pn_set_error_message(__VA_ARGS__), (status))

// For the core's own small allocations.
#define pn_out_of_memory() pn_fail(PN_OUT_OF_MEMORY, "out of host memory")

// `in_use` is negative where it is not known.
void pn_set_limit_message(int64_t needed, int64_t in_use, int64_t limit);
#define pn_over_memory_limit(...) (pn_set_limit_message(__VA_ARGS__), PN_OUT_OF_MEMORY)

#define PN_TRY(expression)                                                                         \
    do {                                                                                           \
        pn_status pn_tried = (expression);                                                         \
        if (pn_tried != PN_OK) return pn_tried;                                                    \
    } while (0)

#endif
