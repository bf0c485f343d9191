// PONTE_DUMP: each new program, written as text files that are named by its number and its hash.
#ifndef PN_RUNTIME_DUMP_H
#define PN_RUNTIME_DUMP_H

#include "targets/target.h"

// Makes the folder, with its parents, and checks that it can be written to.
pn_status pn_dump_prepare(const char *folder);
// Writes its IR, and its StableHLO if it has any.
pn_status pn_dump_program(const char *folder, const pn_program *program, int64_t number,
                          uint64_t hash);

#endif
