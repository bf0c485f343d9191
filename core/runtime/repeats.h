// Where to cut the stream of operators so that the graphs repeat. It owns no memory; zeroed, it has
// seen nothing.
#ifndef PN_RUNTIME_REPEATS_H
#define PN_RUNTIME_REPEATS_H

#include "ponte/types.h"

enum { PN_CONTEXT_LENGTH = 8, PN_RECENT_CONTEXTS = 4096, PN_CUT_POINTS = 64 };

typedef struct pn_repeats {
    int64_t position, stretch_start; // in operators
    uint64_t recent[PN_CONTEXT_LENGTH];
    struct {
        uint64_t context;
        int64_t position;
    } first_seen[PN_RECENT_CONTEXTS];
    uint64_t cut_points[PN_CUT_POINTS];
    int64_t cut_point_count;
} pn_repeats;

void pn_repeats_observe(pn_repeats *repeats, const char *operator_name);
// Whether to cut after that operator. Ask wherever a cut may fall. No stretch is shorter than
// `shortest`.
bool pn_repeats_cut_here(pn_repeats *repeats, int shortest);
// Notes a cut that the program itself made, such as a read.
void pn_repeats_restart(pn_repeats *repeats);

#endif
