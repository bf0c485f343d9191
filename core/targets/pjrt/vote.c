// In each round a rank sends what it has heard so far twice as far round the group as in the last,
// so all have heard from all after log2(size) rounds. Hearing from a rank twice changes nothing.
#include "targets/pjrt/vote.h"

#include <stdio.h>

#include "base/status.h"
#include "ir/group.h"
#include "ir/syntax.h"

enum { NOBODY = INT32_MAX };

typedef struct ballot {
    uint64_t least_hash, greatest_hash;
    int32_t objector; // the least rank that cannot launch, or NOBODY
    bool some_launch, some_propose;
    bool is_cut_off; // some rank could not be reached
    char objection[PN_BALLOT_BYTES - 23];
} ballot;
_Static_assert(sizeof(ballot) == PN_BALLOT_BYTES, "it has no padding, as it is sent whole");

static const char *name_of(const pn_motion *motion) {
    return pn_syntaxes[PN_COLLECTIVE].variants[motion->kind];
}

static void object(ballot *b, int rank, const char *objection) {
    b->objector = rank;
    (void)snprintf(b->objection, sizeof b->objection, "%s", objection);
}

static void merge(ballot *own, ballot *heard) {
    if (heard->least_hash < own->least_hash) own->least_hash = heard->least_hash;
    if (heard->greatest_hash > own->greatest_hash) own->greatest_hash = heard->greatest_hash;
    own->some_launch |= heard->some_launch;
    own->some_propose |= heard->some_propose;
    heard->objection[sizeof heard->objection - 1] = '\0';
    bool matters_more =
        heard->is_cut_off != own->is_cut_off ? heard->is_cut_off : heard->objector < own->objector;
    if (matters_more) object(own, heard->objector, heard->objection);
    own->is_cut_off |= heard->is_cut_off;
}

// A rank that is cut off goes on through the rounds, so that the others need not time out.
static void swap(pn_group *group, pn_channel channel, int to, int from, ballot *own) {
    ballot heard;
    const pn_network *network = &group->network;
    const char *failure = network->swap ? network->swap(network->context, channel, to, own, from,
                                                        &heard, sizeof heard)
                                        : "its process group has been destroyed";
    if (!failure) merge(own, &heard);
    if (failure && !own->is_cut_off) object(own, group->rank, failure);
    own->is_cut_off |= failure != NULL;
}

static pn_status count_votes(const pn_motion *motion, ballot *b) {
    const pn_collective *c = &motion->collective;
    pn_group *group = c->group;
    if (group->has_failed) return pn_fail(PN_FAILED, "%s", group->failure);
    int rank = group->rank, size = group->size, peer = (int)(c->source + c->destination) - rank;
    pthread_mutex_lock(&group->voting);
    if (motion->kind == PN_SEND) swap(group, PN_PAIR_CHANNEL, peer, peer, b);
    for (int step = 1; motion->kind != PN_SEND && step < size; step *= 2)
        swap(group, PN_GROUP_CHANNEL, (rank + step) % size, (rank + size - step) % size, b);
    pthread_mutex_unlock(&group->voting);
    if (!b->is_cut_off) return PN_OK;
    pn_set_error_message("%s failed: %s", name_of(motion), b->objection);
    pn_group_fail(group, pn_error_message());
    return PN_FAILED;
}

// A rank that proposed a joined graph in vain is about to vote on this collective alone.
pn_status pn_vote_to_launch(const pn_motion *motion, const char *objection) {
    ballot b;
    do {
        b = (ballot){motion->hash, motion->hash, NOBODY, .some_launch = true};
        if (objection) object(&b, motion->collective.group->rank, objection);
        PN_TRY(count_votes(motion, &b));
    } while (b.some_propose);
    if (b.objector != NOBODY)
        return pn_fail(PN_FAILED, "%s failed on rank %d of its group: %s", name_of(motion),
                       b.objector, b.objection);
    if (b.least_hash == b.greatest_hash) return PN_OK;
    return pn_fail(PN_FAILED,
                   "%s failed: another rank called a different collective, or gave another size, "
                   "dtype, operator, root or tag",
                   name_of(motion));
}

bool pn_vote_to_join(const pn_motion *motion) {
    ballot b = {motion->hash, motion->hash, NOBODY, .some_propose = true};
    return count_votes(motion, &b) == PN_OK && !b.some_launch && b.least_hash == b.greatest_hash;
}

pn_status pn_fail_for_lateness(const pn_motion *motion) {
    pn_group *group = motion->collective.group;
    pn_set_error_message(
        "%s failed: the chip did not end it within the group's timeout of %g s, so "
        "another rank has probably died. The device can run nothing more",
        name_of(motion), (double)group->timeout / 1e9);
    pn_group_fail(group, pn_error_message());
    return PN_FAILED;
}
