// The message of each thread's last failure.
#include "base/status.h"

#include <stdarg.h>
#include <stdio.h>

static _Thread_local char message[PN_MESSAGE_BYTES];

void pn_set_error_message(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
}

const char *pn_error_message(void) { return message; }
