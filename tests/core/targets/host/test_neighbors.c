// Collectives through shared memory, with a thread for each rank.
#include <pthread.h>

#include "ponte/shared_memory.h"
#include "scratch.h"

// Several times what a rank's slots hold, and divisible by nothing.
enum { RANKS = 3, COUNT = 400009 };

typedef struct rank {
    pn_neighbors *neighbors;
    pn_shared_call call;
    pn_status status;
} rank;

static rank ranks[RANKS];
static float inputs[RANKS][COUNT], outputs[RANKS][RANKS * COUNT], sums[COUNT];

static void *communicate(void *argument) {
    rank *own = argument;
    own->status = pn_neighbors_communicate(own->neighbors, &own->call);
    return NULL;
}

static void prepare(pn_collective_kind kind, const int64_t *parts) {
    for (int i = 0; i < RANKS; i++)
        ranks[i].call =
            (pn_shared_call){kind,  PN_REDUCE_BY_SUM,    PN_F32, inputs[i], outputs[i], COUNT,
                             parts, INT64_C(60000000000)};
}

// Gives how many of the first `count` ranks succeeded.
static int run(int count) {
    pthread_t threads[RANKS];
    int successes = 0;
    for (int i = 0; i < count; i++)
        if (pthread_create(&threads[i], NULL, communicate, &ranks[i]) != 0) abort();
    for (int i = 0; i < count; i++) {
        pthread_join(threads[i], NULL);
        successes += ranks[i].status == PN_OK;
    }
    return successes;
}

static bool are_equal(const float *x, const float *y, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        if (x[i] != y[i]) return false;
    return true;
}

static void test_results(void) {
    prepare(PN_ALL_REDUCE, NULL);
    CHECK(run(RANKS) == RANKS);
    for (int i = 0; i < RANKS; i++)
        CHECK(are_equal(outputs[i], sums, COUNT));

    const int64_t parts[RANKS] = {COUNT - 7, 0, 7};
    prepare(PN_REDUCE_SCATTER, parts);
    CHECK(run(RANKS) == RANKS);
    CHECK(are_equal(outputs[0], sums, parts[0]) && are_equal(outputs[2], sums + parts[0], 7));

    prepare(PN_ALL_GATHER, NULL);
    CHECK(run(RANKS) == RANKS);
    for (int i = 0; i < RANKS; i++)
        for (int64_t from = 0; from < RANKS; from++)
            CHECK(are_equal(outputs[i] + from * COUNT, inputs[from], COUNT));
}

static void test_a_disagreement(void) {
    prepare(PN_ALL_REDUCE, NULL);
    ranks[1].call.reduction = PN_REDUCE_BY_MAX;
    CHECK(run(RANKS) == 0);
    prepare(PN_ALL_REDUCE, NULL);
    CHECK(run(RANKS) == 0);
}

static void test_a_silent_rank(void) {
    prepare(PN_ALL_REDUCE, NULL);
    ranks[0].call.timeout_nanoseconds = 50000000; // and the next is told of it
    CHECK(run(RANKS - 1) == 0);
}

static void among_new_neighbors(void (*test)(void)) {
    path folder = make_scratch();
    write_file(folder.text, "shared", "");
    for (int i = 0; i < RANKS; i++)
        CHECK_OK(
            pn_neighbors_open(joined(folder.text, "shared").text, i, RANKS, &ranks[i].neighbors));
    remove_tree(folder.text);
    test();
    for (int i = 0; i < RANKS; i++)
        pn_neighbors_close(ranks[i].neighbors);
}

int main(void) {
    for (int i = 0; i < RANKS; i++) // in the ranks' order, which the last bits depend on
        for (int j = 0; j < COUNT; j++)
            sums[j] += inputs[i][j] = (float)test_random() / 3e6F;
    among_new_neighbors(test_results);
    among_new_neighbors(test_a_disagreement);
    among_new_neighbors(test_a_silent_rank);
    return finish_tests();
}
