// For libFuzzer: any text in any variable is taken, or refused in printable words that name it.
#include <stdlib.h>
#include <string.h>

#include "base/integer.h"
#include "runtime/settings.h"

int LLVMFuzzerTestOneInput(const uint8_t *data,
                           size_t size) { // NOLINT(readability-identifier-naming)
    static const char *const names[] = {
        "PONTE_TARGET",  "PONTE_EAGER",        "PONTE_FALLBACK",   "PONTE_EMULATE",
        "PONTE_THREADS", "PONTE_DEVICE_COUNT", "PONTE_NARROW",     "PONTE_MEMORY_LIMIT",
        "PONTE_DUMP",    "PONTE_CACHE_DIR",    "LOCAL_WORLD_SIZE", "PONTE_COLLECTIVES",
        "RANK"};
    if (size == 0) return 0;
    const char *name = names[data[0] % PN_LENGTH(names)];
    // Not setenv, which keeps every string that it is ever given.
    static char entry[2 * PN_PATH_BYTES];
    size_t start = (size_t)(stpcpy(stpcpy(entry, name), "=") - entry);
    size_t length = (size_t)pn_least((int64_t)size - 1, (int64_t)(sizeof entry - start - 1));
    memcpy(entry + start, data + 1, length);
    entry[start + length] = '\0';
    if (putenv(entry) != 0) abort();

    static pn_settings settings;
    if (pn_settings_read(&settings, 2) == PN_OK) {
        if (settings.threads < 1 || settings.limit_bytes < 0 || settings.device_count < 1 ||
            settings.device_count > PN_MAX_DEVICES)
            abort();
    } else {
        if (!strstr(pn_error_message(), name)) abort();
        for (const char *c = pn_error_message(); *c; c++)
            if (*c < ' ' || *c > '~') abort();
    }
    return unsetenv(name);
}
