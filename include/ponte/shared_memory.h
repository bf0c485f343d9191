// Collectives between ranks on one machine, through memory that they share. They work on arrays
// that the CPU can address, and need no device.
#ifndef PONTE_SHARED_MEMORY_H
#define PONTE_SHARED_MEMORY_H

#include "ponte/collective.h"

PN_BEGIN_API

typedef struct pn_neighbors pn_neighbors;

// Every rank opens the same empty file, which may then be deleted. All must have opened it before
// any starts a collective. The caller closes `*neighbors`.
pn_status pn_neighbors_open(const char *path, int rank, int size, pn_neighbors **neighbors);
// Accepts NULL.
void pn_neighbors_close(pn_neighbors *neighbors);
// Any thread may call it. Whatever is under way fails on every rank.
void pn_neighbors_abandon(pn_neighbors *neighbors);

// It borrows its arrays.
typedef struct pn_shared_call {
    pn_collective_kind kind; // PN_ALL_REDUCE, PN_ALL_GATHER or PN_REDUCE_SCATTER
    pn_reduction reduction;
    pn_dtype dtype;
    const void *input;
    void *output;         // it may be the input of an all-reduce
    int64_t count;        // of the input's elements
    const int64_t *parts; // of a reduce-scatter: how many of those each rank gets
    int64_t timeout_nanoseconds;
} pn_shared_call;

// One thread at a time calls it, and it blocks. Ranks are folded in order, halves in float32, so
// every rank gets the same bits on every run. After a failure, every later call fails too.
pn_status pn_neighbors_communicate(pn_neighbors *neighbors, const pn_shared_call *call);

PN_END_API
#endif
