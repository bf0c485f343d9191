// mkdir -p.
#include "base/folder.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

bool pn_make_folders(const char *folder, unsigned mode) {
    char path[PN_PATH_BYTES + 2];
    errno = ENAMETOOLONG;
    if (snprintf(path, sizeof path, "%s/", folder) >= (int)sizeof path) return false;
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (mkdir(path, mode) != 0 && errno != EEXIST) return false;
        *slash = '/';
    }
    return true;
}
