// Writes graphs into the folder that the user named.
#include "runtime/dump.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "base/folder.h"
#include "base/status.h"

static pn_status cannot_write(void) {
    return pn_fail(PN_BAD_SETTING, "PONTE_DUMP must name a folder that can be written to: %s",
                   strerror(errno));
}

pn_status pn_dump_prepare(const char *folder) {
    char inside[PN_PATH_BYTES + 2];
    (void)snprintf(inside, sizeof inside, "%s/.", folder);
    return pn_make_folders(folder, 0777) && access(inside, W_OK) == 0 ? PN_OK : cannot_write();
}

pn_status pn_dump_program(const char *folder, const pn_program *program, int64_t number,
                          uint64_t hash) {
    for (int is_mlir = 0; is_mlir <= (program->stablehlo != NULL); is_mlir++) {
        char path[PN_PATH_BYTES + 64];
        (void)snprintf(path, sizeof path, "%s/%05" PRId64 "-%016" PRIx64 ".%s", folder, number,
                       hash, is_mlir ? "mlir" : "ir");
        FILE *file = fopen(path, "w");
        if (!file) return cannot_write();
        if (is_mlir)
            (void)fputs(program->stablehlo, file);
        else
            pn_graph_write(program->graph, file);
        bool failed = ferror(file);
        if (fclose(file) != 0 || failed) return cannot_write();
    }
    return PN_OK;
}
