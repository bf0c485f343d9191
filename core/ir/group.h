// A group of ranks, and how a program numbers their chips. Each chip that a program is compiled for
// is one of its replicas. A group owns its arrays.
#ifndef PN_IR_GROUP_H
#define PN_IR_GROUP_H

#include <pthread.h>
#include <stdatomic.h>

#include "ponte/collective.h"

struct pn_group {
    struct pn_target *target;
    int device, rank, size;
    int64_t *chips; // of each rank

    // The replicas are the group's own chips, or else those of the whole job.
    int replica_count;
    int64_t *replica_chips;
    int64_t *replica_groups; // every replica once, in rows of `size`. One row is this group

    _Atomic int64_t timeout; // in nanoseconds
    _Atomic uint64_t ticket; // of its last run or ballot
    atomic_bool joins;       // the outcome of the last proposal

    pthread_mutex_t voting; // held while the network is used
    pn_network network;     // zeroed, once the group is closed
    atomic_flag is_failing;
    atomic_bool has_failed; // and then `failure` is set
    char failure[PN_BALLOT_BYTES];
    pn_group *older;
};

// With `spans_world`, its programs are for every chip of the job, if the job can be divided into
// groups of this one's pattern.
pn_status pn_group_open(const pn_group_description *description, bool spans_world,
                        pn_group **group);
// Keeps the first reason.
void pn_group_fail(pn_group *group, const char *reason);

#endif
