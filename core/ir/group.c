#include "ir/group.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/integer.h"
#include "base/status.h"

static _Atomic(pn_group *) newest; // every group can be reached from here, as none is freed

// Turns each member's chip into its rank in the job, and gives the least; or -1 if one has none.
static int64_t find_members(const pn_group_description *d, int64_t *members) {
    int64_t least = d->world_size;
    for (int i = 0; i < d->size; i++) {
        for (members[i] = 0; members[i] < d->world_size; members[i]++)
            if (d->world_chips[members[i]] == d->chips[i]) break;
        if (members[i] == d->world_size) return -1;
        least = pn_least(least, members[i]);
    }
    return least;
}

// The groups of one axis of a device mesh are shifted copies of each other. So each rank can list
// all of them, though it knows only its own, and they share one module.
static bool tile_world(const pn_group_description *d, int64_t *members, int64_t *is_taken,
                       int64_t *rows) {
    int64_t least = find_members(d, members);
    bool has_own_row = false;
    for (int first = 0; least >= 0 && first < d->world_size; first++) {
        if (is_taken[first]) continue;
        has_own_row |= first == least;
        for (int i = 0; i < d->size; i++) {
            int64_t rank = first + members[i] - least;
            if (rank >= d->world_size || is_taken[rank]) return false;
            is_taken[rank] = true;
            *rows++ = rank;
        }
    }
    return has_own_row;
}

pn_status pn_group_open(const pn_group_description *d, bool spans_world, pn_group **group) {
    size_t room = (size_t)pn_greatest(d->size, d->world_size);
    pn_group *g = calloc(1, sizeof *g + 3 * room * sizeof(int64_t));
    if (!g) return pn_out_of_memory();
    int64_t *arrays = (int64_t *)(g + 1);
    *g = (pn_group){.device = d->device,
                    .rank = d->rank,
                    .size = d->size,
                    .chips = arrays,
                    .replica_chips = arrays + room,
                    .replica_groups = arrays + 2 * room,
                    .network = d->network};
    // The first two arrays serve as scratch until they are filled.
    spans_world = spans_world && tile_world(d, g->chips, g->replica_chips, g->replica_groups);
    g->replica_count = spans_world ? d->world_size : d->size;
    for (int i = 0; i < g->replica_count; i++) {
        g->replica_chips[i] = (spans_world ? d->world_chips : d->chips)[i];
        if (!spans_world) g->replica_groups[i] = i;
    }
    for (int i = 0; i < d->size; i++)
        g->chips[i] = d->chips[i];
    pthread_mutex_init(&g->voting, NULL);
    g->older = atomic_exchange(&newest, g);
    *group = g;
    return PN_OK;
}

void pn_group_fail(pn_group *group, const char *reason) {
    if (atomic_flag_test_and_set(&group->is_failing)) return;
    (void)snprintf(group->failure, sizeof group->failure, "%s", reason);
    group->has_failed = true;
}

const char *pn_group_failure(const pn_group *group) {
    return group->has_failed ? group->failure : NULL;
}

void pn_group_set_timeout(pn_group *group, int64_t nanoseconds) { group->timeout = nanoseconds; }

uint64_t pn_group_ticket(const pn_group *group) { return group->ticket; }

void pn_group_close(pn_group *group) {
    pthread_mutex_lock(&group->voting);
    group->network = (pn_network){0};
    pthread_mutex_unlock(&group->voting);
}
