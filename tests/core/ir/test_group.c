// How a group numbers its replicas, on chips whose programs must name every chip of the job.
#include <string.h>

#include "base/integer.h"
#include "check.h"
#include "ir/group.h"

static const int world[] = {17, 16, 15, 14, 13, 12}; // so that no chip is its rank

static const pn_group *group_of(const int *ranks, int size, bool spans_world) {
    int chips[PN_LENGTH(world)];
    for (int i = 0; i < size; i++)
        chips[i] = world[ranks[i]];
    pn_group_description description = {
        .size = size, .chips = chips, .world_size = PN_LENGTH(world), .world_chips = world};
    pn_group *group = NULL;
    if (pn_group_open(&description, spans_world, &group) != PN_OK) abort();
    return group;
}

static bool has(const pn_group *group, const int64_t *chips, const int64_t *rows, int count) {
    size_t bytes = (size_t)count * sizeof *rows;
    return group->replica_count == count && memcmp(group->replica_chips, chips, bytes) == 0 &&
           memcmp(group->replica_groups, rows, bytes) == 0;
}

int main(void) {
    const int64_t all[] = {17, 16, 15, 14, 13, 12};
    CHECK(has(group_of((int[]){2, 3}, 2, true), all, (int64_t[]){0, 1, 2, 3, 4, 5}, 6));
    CHECK(has(group_of((int[]){1, 3, 5}, 3, true), all, (int64_t[]){0, 2, 4, 1, 3, 5}, 6));
    CHECK(has(group_of((int[]){4, 1}, 2, true), all, (int64_t[]){3, 0, 4, 1, 5, 2}, 6));

    // These do not tile the job, or are not asked to.
    CHECK(has(group_of((int[]){1, 2}, 2, true), (int64_t[]){16, 15}, (int64_t[]){0, 1}, 2));
    CHECK(has(group_of((int[]){0, 2}, 2, true), (int64_t[]){17, 15}, (int64_t[]){0, 1}, 2));
    CHECK(has(group_of((int[]){2, 3}, 2, false), (int64_t[]){15, 14}, (int64_t[]){0, 1}, 2));
    return finish_tests();
}
