// Where the stream of operators is cut.
#include "check.h"
#include "runtime/repeats.h"

enum { SHORTEST = 24 };

static pn_repeats repeats;
static int cut_count, cuts[4096], since_cut;

static void observe(int kind, int count) {
    for (int i = 0; i < count; i++) {
        char name[32];
        (void)snprintf(name, sizeof name, "%d.%d", kind, i);
        since_cut++;
        pn_repeats_observe(&repeats, name);
        if (!pn_repeats_cut_here(&repeats, SHORTEST)) continue;
        cuts[cut_count++] = since_cut;
        since_cut = 0;
    }
}

static void start_over(void) {
    repeats = (pn_repeats){0};
    cut_count = since_cut = 0;
}

static void test_layers_become_equal_graphs(void) {
    start_over();
    observe(1, 13);
    for (int layer = 0; layer < 12; layer++)
        observe(2, 37);
    CHECK(cut_count == 11);
    for (int i = 1; i < cut_count; i++)
        CHECK(cuts[i] == 37);
}

static void test_a_short_loop_is_unrolled(void) {
    start_over();
    for (int step = 0; step < 100; step++)
        observe(1, 5);
    CHECK(cut_count > 15);
    for (int i = 1; i < cut_count; i++)
        CHECK(cuts[i] == 25);
}

static void test_a_long_loop_with_no_read_settles(void) {
    start_over();
    for (int step = 0; step < 6; step++)
        observe(1, 1500);
    CHECK(cut_count == 5 && cuts[1] == 1500 && cuts[4] == 1500);
}

static void test_a_loop_with_a_read_is_left_whole(void) {
    start_over();
    for (int step = 0; step < 6; step++) {
        observe(1, 100);
        pn_repeats_restart(&repeats);
    }
    CHECK(cut_count == 0);
}

int main(void) {
    test_layers_become_equal_graphs();
    test_a_short_loop_is_unrolled();
    test_a_long_loop_with_no_read_settles();
    test_a_loop_with_a_read_is_left_whole();
    return finish_tests();
}
