// A temporary folder for a test's files.
#ifndef PN_TESTS_SCRATCH_H
#define PN_TESTS_SCRATCH_H

#include <dirent.h>
#include <string.h>
#include <unistd.h>

#include "base/folder.h"
#include "check.h"

typedef struct path {
    char text[1024];
} path;

static inline path joined(const char *folder, const char *name) {
    path result;
    if (snprintf(result.text, sizeof result.text, "%s/%s", folder, name) >= (int)sizeof result.text)
        abort();
    return result;
}

// Its name has characters that mean something in a glob.
static inline path make_scratch(void) {
    path folder = {"scratch [*]-XXXXXX"};
    if (!mkdtemp(folder.text)) abort();
    return folder;
}

static inline void write_file(const char *folder, const char *name, const char *contents) {
    CHECK(pn_make_folders(folder, 0700));
    FILE *file = fopen(joined(folder, name).text, "w");
    if (!file) abort();
    CHECK(fputs(contents, file) >= 0);
    CHECK(fclose(file) == 0);
}

static inline void remove_tree(const char *top) {
    DIR *folder = opendir(top);
    for (struct dirent *file; folder && (file = readdir(folder));)
        if (strcmp(file->d_name, ".") != 0 && strcmp(file->d_name, "..") != 0)
            remove_tree(joined(top, file->d_name).text);
    if (folder) closedir(folder);
    CHECK(remove(top) == 0);
}

#endif
