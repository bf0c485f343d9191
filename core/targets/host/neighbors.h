// The memory that the ranks of one machine share. They move in steps: each writes to its own slot,
// all meet, and each reads the others' slots. The slots belong to the pn_neighbors.
#ifndef PN_HOST_NEIGHBORS_H
#define PN_HOST_NEIGHBORS_H

#include "ponte/shared_memory.h"

// Small enough to stay in the cache between one rank's write and another's read.
enum { PN_SLOT_BYTES = 256 << 10 };

struct pn_neighbors {
    int rank, size, file;
    uint32_t step;
    struct pn_meeting_place *place;
};

// For the next step to read.
char *pn_neighbors_own_slot(const pn_neighbors *n);
// It fails if another rank has a different `purpose`, has gone, or is not there in time.
pn_status pn_neighbors_meet(pn_neighbors *n, uint64_t purpose, int64_t timeout_nanoseconds);
// What a rank wrote before the last meeting. It holds good until the next.
const char *pn_neighbors_slot(const pn_neighbors *n, int rank);

#endif
