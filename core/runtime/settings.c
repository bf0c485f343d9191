// Reads and checks the environment. Every refusal names the variable and what it accepts.
#include "runtime/settings.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "base/integer.h"
#include "base/status.h"

enum { MOST_THREADS = 1024, SHOWN_BYTES = 80 };

typedef struct variable {
    const char *name;
    char value[PN_PATH_BYTES];
} variable;

static pn_status refuse(const variable *v, const char *expected) {
    char shown[SHOWN_BYTES + 1] = {0};
    for (int i = 0; i < SHOWN_BYTES && v->value[i]; i++) // control characters stay off terminals
        shown[i] = v->value[i] >= ' ' && v->value[i] <= '~' ? v->value[i] : (char)'?';
    return pn_fail(PN_BAD_SETTING, "%s is \"%s\"; it must be %s", v->name, shown, expected);
}

static pn_status look_up(variable *v, const char *name) {
    const char *text = getenv(name);
    if (!text) text = "";
    while (isspace((unsigned char)*text))
        text++;
    size_t length = strlen(text);
    while (length > 0 && isspace((unsigned char)text[length - 1]))
        length--;
    if (length >= sizeof v->value) return pn_fail(PN_BAD_SETTING, "%s is too long", name);
    v->name = name;
    memcpy(v->value, text, length);
    v->value[length] = '\0';
    return PN_OK;
}

// `choices` reads "first, second, third". The first is the default.
static pn_status read_choice(const char *name, const char *choices, int *chosen) {
    variable v;
    PN_TRY(look_up(&v, name));
    size_t length = strlen(v.value);
    *chosen = 0;
    for (const char *choice = choices; *choice; ++*chosen) {
        size_t choice_length = strcspn(choice, ",");
        if (length == 0 || (length == choice_length && strncasecmp(choice, v.value, length) == 0))
            return PN_OK;
        choice += choice_length + strspn(choice + choice_length, ", ");
    }
    char expected[128];
    (void)snprintf(expected, sizeof expected, "one of: %s", choices);
    return refuse(&v, expected);
}

// Reads digits, with a point if one is allowed. Unlike strtod, it ignores the locale.
static double read_decimal(const char **text, bool allows_point) {
    double number = 0, place = 1;
    for (; isdigit((unsigned char)**text); ++*text)
        number = number * 10 + (**text - '0');
    if (allows_point && **text == '.')
        for (++*text; isdigit((unsigned char)**text); ++*text)
            number += (**text - '0') * (place /= 10);
    return number;
}

static pn_status read_threads(int *threads) {
    variable v;
    PN_TRY(look_up(&v, "PONTE_THREADS"));
    if (!v.value[0]) return PN_OK;
    const char *rest = v.value;
    double number = read_decimal(&rest, false);
    if (*rest || number < 1 || number > MOST_THREADS)
        return refuse(&v, "a whole number from 1 to 1024");
    *threads = (int)number;
    return PN_OK;
}

static int64_t least_with_file(int64_t bytes, const char *path) {
    FILE *file = fopen(path, "r");
    if (!file) return bytes;
    char line[32] = "";
    const char *text = fgets(line, sizeof line, file);
    double limit = text ? read_decimal(&text, false) : 0;
    (void)fclose(file);
    return limit >= 1 && limit < (double)bytes ? (int64_t)limit : bytes;
}

static int64_t machine_memory(void) {
    int64_t bytes = (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    if (bytes <= 1) bytes = INT64_MAX;
    bytes = least_with_file(bytes, "/sys/fs/cgroup/memory.max");
    return least_with_file(bytes, "/sys/fs/cgroup/memory/memory.limit_in_bytes");
}

static pn_status read_memory_limit(int64_t *bytes) {
    static const char units[] = "KMGT";
    variable v;
    PN_TRY(look_up(&v, "PONTE_MEMORY_LIMIT"));
    if (!v.value[0]) {
        *bytes = machine_memory();
        return PN_OK;
    }
    const char *rest = v.value;
    double number = read_decimal(&rest, true);
    rest += strspn(rest, " ");
    const char *unit = *rest ? strchr(units, toupper((unsigned char)*rest)) : NULL;
    if (unit) {
        number *= (double)((int64_t)1 << 10 * (unit - units + 1));
        rest += strcasecmp(rest + 1, "iB") == 0 ? 2 : 1;
    }
    if ((*rest && strcasecmp(rest, "B") != 0) || number < 1 || number >= 0x1p62)
        return refuse(&v, "a size such as 512M or 8G, or a number of bytes");
    *bytes = (int64_t)number;
    return PN_OK;
}

pn_status pn_settings_read(pn_settings *settings, int default_threads) {
    int target, eager_mode, fallback;
    variable dump;
    PN_TRY(read_choice("PONTE_TARGET", "auto, host", &target));
    PN_TRY(read_choice("PONTE_EAGER", "fused, strict, debug", &eager_mode));
    PN_TRY(read_choice("PONTE_FALLBACK", "warn, allow, error", &fallback));
    settings->eager_mode = (pn_eager_mode)eager_mode;
    settings->fallback = (pn_fallback_policy)fallback;
    settings->threads = (int)pn_greatest(1, pn_least(default_threads, MOST_THREADS));
    PN_TRY(read_threads(&settings->threads));
    PN_TRY(read_memory_limit(&settings->memory_bytes));
    PN_TRY(look_up(&dump, "PONTE_DUMP"));
    memcpy(settings->dump_folder, dump.value, strlen(dump.value) + 1);
    return PN_OK;
}
