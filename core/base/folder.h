// Folders on disk.
#ifndef PN_BASE_FOLDER_H
#define PN_BASE_FOLDER_H

#include "ponte/types.h"

enum { PN_PATH_BYTES = 4096 };

// Makes a folder and any parents that it lacks. False, with errno set, if it cannot.
bool pn_make_folders(const char *folder, unsigned mode);

#endif
