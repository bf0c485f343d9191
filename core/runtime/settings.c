// Reads and checks the environment. Every refusal names the variable and what it accepts.
#include "runtime/settings.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "base/cgroup.h"
#include "base/integer.h"
#include "base/status.h"

enum { SHOWN_BYTES = 80 };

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
    *v = (variable){name};
    memcpy(v->value, text, length);
    return PN_OK;
}

// `choices` reads "first, second, third". Gives -1 for a word that is none of them.
static int find_choice(const char *choices, const char *word, size_t length) {
    for (int i = 0; *choices; i++) {
        size_t choice_length = strcspn(choices, ",");
        if (length == choice_length && strncasecmp(choices, word, length) == 0) return i;
        choices += choice_length + strspn(choices + choice_length, ", ");
    }
    return -1;
}

// The first choice is the default.
static pn_status read_choice(const char *name, const char *choices, int *chosen) {
    variable v;
    PN_TRY(look_up(&v, name));
    *chosen = v.value[0] ? find_choice(choices, v.value, strlen(v.value)) : 0;
    if (*chosen >= 0) return PN_OK;
    char expected[128];
    (void)snprintf(expected, sizeof expected, "one of: %s", choices);
    return refuse(&v, expected);
}

#define TARGETS "auto, host, tpu, neuron, cuda, rocm, xla-cpu"

pn_status pn_settings_target(char *target) {
    variable v;
    PN_TRY(look_up(&v, "PONTE_TARGET"));
    size_t length = strlen(v.value);
    bool is_name = length == 0 || find_choice(TARGETS, v.value, length) >= 0;
    bool has_folder = strchr(v.value, '/');
    if (!is_name && !has_folder && !strstr(v.value, ".so"))
        return refuse(&v, "one of: " TARGETS "; or the path of a PJRT plugin");
    for (size_t i = 0; is_name && i < length; i++)
        v.value[i] = (char)tolower((unsigned char)v.value[i]);
    // Given a bare file name, the loader would search the system's folders instead.
    int written = snprintf(target, PN_PATH_BYTES, "%s%s", is_name || has_folder ? "" : "./",
                           length ? v.value : "auto");
    return written < PN_PATH_BYTES ? PN_OK : refuse(&v, "shorter");
}

static pn_status read_narrowing(unsigned *dtypes) {
    variable v;
    PN_TRY(look_up(&v, "PONTE_NARROW"));
    *dtypes = 0;
    for (const char *word = v.value; *(word += strspn(word, ", ")); word += strcspn(word, ", ")) {
        int chosen = find_choice("float64, int64", word, strcspn(word, ", "));
        if (chosen < 0) return refuse(&v, "float64, int64, or both with a comma between");
        *dtypes |= chosen == 0 ? 1 << PN_F64 : 1 << PN_I64 | 1 << PN_U64;
    }
    return PN_OK;
}

static pn_status read_chip(const pn_chip **chip) {
    variable v;
    PN_TRY(look_up(&v, "PONTE_EMULATE"));
    char expected[128] = "unset, or one of: ";
    for (int i = 0; (*chip = pn_chip_at(i)); i++) {
        if (!(*chip)->rules->name) continue;
        if (strcasecmp(v.value, (*chip)->name) == 0) return PN_OK;
        size_t length = strlen(expected);
        (void)snprintf(expected + length, sizeof expected - length, "%s%s", i ? ", " : "",
                       (*chip)->name);
    }
    return v.value[0] ? refuse(&v, expected) : PN_OK;
}

// A relative folder is fixed now, so that changing directory later does not move it.
static pn_status make_absolute(const variable *v, const char *suffix, char *folder) {
    char base[PN_PATH_BYTES] = "";
    const char *home = getenv("HOME"), *rest = v->value;
    if (home && rest[0] == '~' && rest[1] == '/')
        (void)snprintf(base, sizeof base, "%s", home), rest += 2;
    else if (rest[0] != '/' && !getcwd(base, sizeof base))
        return refuse(v, "an absolute path");
    int written =
        snprintf(folder, PN_PATH_BYTES, "%s%s%s%s", base, base[0] ? "/" : "", rest, suffix);
    return written < PN_PATH_BYTES ? PN_OK : refuse(v, "shorter");
}

pn_status pn_settings_cache_folder(char *folder) {
    static const char *const places[][2] = {
        {"PONTE_CACHE_DIR", "/executables"},
        {"XDG_CACHE_HOME", "/ponte/executables"},
        {"HOME", "/.cache/ponte/executables"},
    };
    folder[0] = '\0';
    for (int i = 0; i < PN_LENGTH(places); i++) {
        variable v;
        PN_TRY(look_up(&v, places[i][0]));
        if (v.value[0]) return make_absolute(&v, places[i][1], folder);
    }
    return PN_OK;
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

// Leaves `*count` alone if the variable is unset.
static pn_status read_count(const char *name, int most, int *count) {
    variable v;
    PN_TRY(look_up(&v, name));
    if (!v.value[0]) return PN_OK;
    const char *rest = v.value;
    double number = read_decimal(&rest, false);
    if (!*rest && number >= 1 && number <= most) {
        *count = (int)number;
        return PN_OK;
    }
    char expected[64];
    (void)snprintf(expected, sizeof expected, "a whole number from 1 to %d", most);
    return refuse(&v, expected);
}

pn_status pn_settings_device_count(int *count) {
    *count = 0;
    PN_TRY(read_count("PONTE_DEVICE_COUNT", PN_MAX_DEVICES, count));
    if (*count > 0) return PN_OK;
    *count = 1;
    return read_count("LOCAL_WORLD_SIZE", PN_MAX_DEVICES, count);
}

// These variables are not Ponte's own, so one that is no number only says that this is no rank.
static int job_number(const char *name) {
    variable v;
    const char *rest = v.value;
    if (look_up(&v, name) != PN_OK || !v.value[0]) return -1;
    double number = read_decimal(&rest, false);
    return *rest || number > INT32_MAX ? -1 : (int)number;
}

pn_membership pn_settings_job(void) {
    pn_membership job = {job_number("RANK"), job_number("WORLD_SIZE"), job_number("LOCAL_RANK")};
    bool is_rank = job.size > 1 && job.rank >= 0 && job.rank < job.size && job.local_rank >= 0 &&
                   job.local_rank < PN_MAX_DEVICES;
    return is_rank ? job : (pn_membership){0};
}

pn_status pn_read_collective_policy(pn_collective_policy *policy) {
    int chosen;
    PN_TRY(read_choice("PONTE_COLLECTIVES", "auto, chip, staged", &chosen));
    *policy = (pn_collective_policy)chosen;
    return PN_OK;
}

pn_status pn_settings_threads(int *threads) {
    return read_count("PONTE_THREADS", PN_MAX_THREADS, threads);
}

static int64_t machine_memory(void) {
    int64_t bytes = (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    if (bytes <= 1) bytes = INT64_MAX;
    return pn_least(bytes, pn_cgroup_memory_limit("/proc/self"));
}

static pn_status read_memory_limit(int64_t *bytes) {
    static const char units[] = "KMGT";
    variable v;
    PN_TRY(look_up(&v, "PONTE_MEMORY_LIMIT"));
    *bytes = 0;
    if (!v.value[0]) return PN_OK;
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
    int eager_mode, fallback, padding;
    variable dump;
    PN_TRY(pn_settings_target(settings->target));
    PN_TRY(read_narrowing(&settings->narrowable_dtypes));
    PN_TRY(pn_settings_cache_folder(settings->cache_folder));
    PN_TRY(read_choice("PONTE_EAGER", "fused, strict, debug", &eager_mode));
    PN_TRY(read_choice("PONTE_FALLBACK", "warn, allow, error", &fallback));
    PN_TRY(read_choice("PONTE_PAD", "auto, off", &padding));
    PN_TRY(read_chip(&settings->emulated));
    PN_TRY(pn_read_collective_policy(&settings->collectives));
    settings->job = pn_settings_job();
    settings->never_pads = padding == 1;
    settings->eager_mode = (pn_eager_mode)eager_mode;
    settings->fallback = (pn_fallback_policy)fallback;
    settings->threads = (int)pn_greatest(1, pn_least(default_threads, PN_MAX_THREADS));
    PN_TRY(pn_settings_threads(&settings->threads));
    PN_TRY(pn_settings_device_count(&settings->device_count));
    settings->machine_bytes = machine_memory();
    PN_TRY(read_memory_limit(&settings->limit_bytes));
    PN_TRY(look_up(&dump, "PONTE_DUMP"));
    settings->dump_folder[0] = '\0';
    return dump.value[0] ? make_absolute(&dump, "", settings->dump_folder) : PN_OK;
}
