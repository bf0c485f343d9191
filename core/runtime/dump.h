// PONTE_DUMP: each distinct graph, written as a text file named by its number and hash.
#ifndef PN_RUNTIME_DUMP_H
#define PN_RUNTIME_DUMP_H

#include "ir/graph.h"

// Makes the folder, with its parents, and checks that it can be written to.
pn_status pn_dump_prepare(const char *folder);
pn_status pn_dump_graph(const char *folder, const pn_graph *graph, int64_t number, uint64_t hash);

#endif
