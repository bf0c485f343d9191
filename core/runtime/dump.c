// Writes graphs into the folder that the user named.
#include "runtime/dump.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/status.h"
#include "runtime/settings.h"

static pn_status cannot_write(void) {
    return pn_fail(PN_BAD_SETTING, "PONTE_DUMP must name a folder that can be written to: %s",
                   strerror(errno));
}

pn_status pn_dump_prepare(const char *folder) {
    char path[PN_PATH_BYTES + 2];
    (void)snprintf(path, sizeof path, "%s/", folder);
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (mkdir(path, 0777) != 0 && errno != EEXIST) return cannot_write();
        *slash = '/';
    }
    return access(path, W_OK) == 0 ? PN_OK : cannot_write();
}

pn_status pn_dump_graph(const char *folder, const pn_graph *graph, int64_t number, uint64_t hash) {
    char path[PN_PATH_BYTES + 64];
    (void)snprintf(path, sizeof path, "%s/%05" PRId64 "-%016" PRIx64 ".ir", folder, number, hash);
    FILE *file = fopen(path, "w");
    if (!file) return cannot_write();
    pn_graph_write(graph, file);
    bool failed = ferror(file);
    return fclose(file) != 0 || failed ? cannot_write() : PN_OK;
}
