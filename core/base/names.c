#include "base/names.h"

#include <string.h>

static const char *after(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : text;
}

bool pn_names_include(const char *names, const char *operator_name) {
    const char *name = after(after(operator_name, "aten::"), "_foreach_");
    size_t length = strlen(name);
    length -= length > 0 && name[length - 1] == '_';
    for (const char *word = names; *word; word += *word == ' ') {
        size_t size = strcspn(word, " ");
        if (size == length && memcmp(word, name, length) == 0) return true;
        word += size;
    }
    return false;
}
