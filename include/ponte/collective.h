// Collectives that run as programs, on the chips' own links. Each rank has one chip. Before a
// launch the ranks vote, over the CPUs' network, so that either all of them start it or none does.
#ifndef PONTE_COLLECTIVE_H
#define PONTE_COLLECTIVE_H

#include "ponte/device.h"

PN_BEGIN_API

// It lasts as long as the process, because compiled graphs refer to it.
typedef struct pn_group pn_group;

// The most that `swap` is given.
enum { PN_BALLOT_BYTES = 256 };

// Channels keep the votes of a whole group apart from those of two of its ranks.
typedef enum pn_channel { PN_GROUP_CHANNEL, PN_PAIR_CHANNEL } pn_channel;

// How a rank reaches the others of its group, by their numbers in it.
typedef struct pn_network {
    // Sends to one rank while it receives from another, within the group's timeout. Gives NULL, or
    // why it failed, in a string that lasts until the thread's next call. The core's own thread
    // calls it, so it must not use the device.
    const char *(*swap)(void *context, pn_channel channel, int to, const void *sent, int from,
                        void *received, size_t bytes);
    void *context;
} pn_network;

// The arrays hold what pn_chip_id gave each rank.
typedef struct pn_group_description {
    int device; // that has this rank's chip
    int rank, size;
    const int *chips;
    int world_size; // of the whole job, or zero if that is not known
    const int *world_chips;
    pn_network network;
} pn_group_description;

// The number by which other ranks know a device's chip, or -1 if its collectives must be staged.
pn_status pn_chip_id(int device, int *id);

// The network must work until the group is closed. A chip that has not ended a collective so long
// after its launch is given up, and its device fails from then on.
pn_status pn_group_create(const pn_group_description *description, int64_t timeout_nanoseconds,
                          pn_group **group);
void pn_group_set_timeout(pn_group *group, int64_t nanoseconds);
// Waits for any vote that has begun. Every later collective fails.
void pn_group_close(pn_group *group);
// NULL, or why it cannot be used again. The group owns the string.
const char *pn_group_failure(const pn_group *group);

typedef enum pn_collective_kind {
    PN_ALL_REDUCE,
    PN_ALL_GATHER,     // the output has a part from each rank
    PN_REDUCE_SCATTER, // the input has a part for each rank
    PN_ALL_TO_ALL,     // both have
    PN_BROADCAST,
    PN_SEND, // only its source and its destination take part
} pn_collective_kind;

typedef enum pn_reduction {
    PN_REDUCE_BY_SUM,
    PN_REDUCE_BY_PRODUCT,
    PN_REDUCE_BY_MAX,
    PN_REDUCE_BY_MIN,
    PN_REDUCE_BY_AND,
    PN_REDUCE_BY_OR,
    PN_REDUCE_BY_XOR,
} pn_reduction;

// It borrows everything. A tensor counts as its elements in row-major order.
typedef struct pn_collective_call {
    int device;
    pn_collective_kind kind;
    pn_reduction reduction;
    int source, destination, tag; // the first is also a broadcast's root
    pn_dtype dtype;
    int64_t part; // at least the elements of any part, on any rank. All ranks give the same
    const pn_tensor *input;  // NULL to put in zeros
    const pn_tensor *output; // NULL to keep nothing
    // The elements of each part, for a tensor that has one for each rank. NULL if all are `part`.
    const int64_t *input_parts, *output_parts;
} pn_collective_call;

// Records a collective and, outside a capture, starts it. It does not wait. If it fails on any
// rank, it becomes a fault on all of them, and each output keeps what it had.
pn_status pn_communicate(pn_group *group, const pn_collective_call *call);
// For a rank that cannot make the call: the others then fail with its reason, and do not wait. Only
// the call's kind and its two ranks count.
pn_status pn_withdraw(pn_group *group, const pn_collective_call *call, const char *reason);

// Names all that the group has started so far.
uint64_t pn_group_ticket(const pn_group *group);
// Whether that much has ended, well or not, within the time. It is not interrupted.
bool pn_group_wait(pn_group *group, uint64_t ticket, int64_t nanoseconds);
// Raises the calling thread's earliest fault that the group's device knows of.
pn_status pn_group_raise_fault(pn_group *group);

// For ranks that are threads of one process: from now on, what the calling thread would do to every
// device it does to this one alone. Another may be waiting in a collective that needs this rank.
void pn_confine_thread(int device);

PN_END_API
#endif
