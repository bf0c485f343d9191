// The message of each thread's last failure.
#include "base/status.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

static _Thread_local char message[PN_MESSAGE_BYTES];

void pn_set_error_message(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
}

void pn_set_limit_message(int64_t needed, int64_t in_use, int64_t limit) {
    char used[48] = "";
    if (in_use >= 0) (void)snprintf(used, sizeof used, "%" PRId64 " in use and ", in_use);
    pn_set_error_message("out of memory: %" PRIu64 " bytes were needed, with %sa limit of %" PRId64,
                         (uint64_t)needed, used, limit);
}

const char *pn_error_message(void) { return message; }
