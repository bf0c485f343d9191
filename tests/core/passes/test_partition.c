// The pieces of a graph give what the whole does, bit for bit, and its layers become equal pieces.
#include "ir/work.h"
#include "running.h"

enum { SHORTEST = 4 };

// Each layer has its own weights, number and offset. It adds a bias that all share, and updates a
// running total of its own in place.
static pn_graph *model(int layers, bool has_bad_index) {
    pn_text text = {0};
    pn_put(&text, "%%0 = input : f32[4]\n%%1 = input : f32[1, 4] donated\n");
    int x = 1;
    for (int layer = 0, n = 2; layer < layers; layer++, x = n + 12, n += 15) {
        pn_put(&text, "%%%d = input : f32[5, 4]\n", n);
        pn_put(&text, "%%%d = read %%%d strides [4, 1] at %d : f32[4, 4]\n", n + 1, n,
               layer % 2 * 4);
        pn_put(&text, "%%%d = dot %%%d, %%%d : f32[1, 4]\n", n + 2, x, n + 1);
        pn_put(&text, "%%%d = read %%0 strides [0, 1] : f32[1, 4]\n", n + 3);
        pn_put(&text, "%%%d = add %%%d, %%%d : f32[1, 4]\n", n + 4, n + 2, n + 3);
        pn_put(&text, "%%%d = scalar %g : f32[]\n", n + 5, 1 + layer / 8.0);
        pn_put(&text, "%%%d = mul %%%d, %%%d : f32[1, 4]\n", n + 6, n + 4, n + 5);
        pn_put(&text, "%%%d = iota : i64[4]\n", n + 7);
        pn_put(&text, "%%%d = scalar %d : i64[]\n", n + 8, has_bad_index && layer == 5 ? 2 : 4);
        pn_put(&text, "%%%d = lt %%%d, %%%d : bool[4]\n", n + 9, n + 7, n + 8);
        pn_put(&text, "%%%d = check %%%d, %%%d status %d : i64[4]\n", n + 10, n + 7, n + 9,
               PN_BAD_INDEX);
        pn_put(&text, "%%%d = gather %%%d, %%%d axis 1 : f32[1, 4]\n", n + 11, n + 6, n + 10);
        pn_put(&text, "%%%d = tanh %%%d : f32[1, 4]%s\n", n + 12, n + 11,
               layer == layers - 1 ? " output" : "");
        pn_put(&text, "%%%d = input : f32[1, 4] donated\n", n + 13);
        pn_put(&text, "%%%d = add %%%d, %%%d replaces %%%d : f32[1, 4] output\n", n + 14, n + 13,
               n + 12, n + 13);
    }
    pn_graph *graph = graph_of(text.data);
    pn_text_free(&text);
    return graph;
}

static void release(pn_pieces pieces) {
    for (int i = 0; i < pieces.count; i++)
        pn_graph_release(pieces.items[i]);
    free((void *)pieces.items);
}

typedef struct census {
    int pieces, different;
} census;

static census partition(const pn_graph *graph) {
    pn_pieces pieces;
    CHECK_OK(pn_partition(graph, SHORTEST, &pieces));
    census found = {(int)pieces.count};
    for (int i = 0; i < pieces.count; i++) {
        int first = 0;
        while (!pn_graphs_are_equal(pieces.items[first], pieces.items[i]))
            first++;
        found.different += first == i;
    }
    release(pieces);
    return found;
}

static const numbers *check_same_bits(pn_graph *graph) {
    static numbers whole;
    const numbers *inputs = random_inputs(graph);
    host()->shortest_piece = 0;
    run(graph, inputs, &whole);
    host()->shortest_piece = SHORTEST;
    CHECK(gives(graph, inputs, &whole, 0));
    return &whole;
}

static void test_more_layers_add_no_different_piece(void) {
    static const int depths[] = {5, 8, 32, 90};
    for (int i = 0; i < PN_LENGTH(depths); i++) {
        pn_graph *graph = model(depths[i], false);
        census found = partition(graph);
        CHECKF(found.pieces >= depths[i] && found.different <= 4, "%d layers: %d of %d differ",
               depths[i], found.different, found.pieces);
        const numbers *outputs = check_same_bits(graph);
        CHECK(isfinite(outputs->each[outputs->count - 1]));
        pn_graph_release(graph);
    }
}

static void test_two_layers_stay_whole(void) {
    pn_graph *graph = model(2, false);
    CHECK(partition(graph).pieces == 0);
    pn_graph_release(graph);
}

static void test_a_fault_passes_from_piece_to_piece(void) {
    pn_graph *graph = model(8, true);
    const numbers *totals = check_same_bits(graph);
    CHECK(isfinite(totals->each[4 * 5 - 1]) && isnan(totals->each[4 * 5]));
    CHECK(isnan(totals->each[totals->count - 5])); // the last layer's result
    pn_graph_release(graph);
}

// A random layer, whose operands reach back into the layers before it, between random ends.
static pn_graph *random_model(void) {
    enum { INPUTS = 3, LONGEST = 9 };
    static const char *const names[] = {"add", "sub", "mul", "max", "min"};
    struct {
        uint32_t name, right;
        bool is_output;
    } layer[LONGEST];
    int period = 1 + (int)(test_random() % LONGEST), head = (int)(test_random() % 6);
    int body_end = INPUTS + head + period * (3 + (int)(test_random() % 12));
    int end = body_end + (int)(test_random() % 6);
    pn_text text = {0};
    for (int n = 0; n < INPUTS; n++)
        pn_put(&text, "%%%d = input : f32[3]%s\n", n, test_random() % 2 ? " donated" : "");
    for (int n = INPUTS; n < end; n++) {
        int i = n % period;
        if (n < INPUTS + head + period || n >= body_end) {
            layer[i].name = test_random() % PN_LENGTH(names);
            layer[i].right = test_random() % 24;
            layer[i].is_output = test_random() % 4 == 0;
        }
        int back = (int)layer[i].right,
            right = back < INPUTS || back > n ? back % INPUTS : n - back;
        pn_put(&text, "%%%d = %s %%%d, %%%d : f32[3]%s\n", n, names[layer[i].name], n - 1, right,
               layer[i].is_output || n == end - 1 ? " output" : "");
    }
    pn_graph *graph = graph_of(text.data);
    pn_text_free(&text);
    return graph;
}

static void test_random_models(void) {
    int cut = 0;
    for (int i = 0; i < 500; i++) {
        pn_graph *graph = random_model();
        cut += partition(graph).pieces > 0;
        check_same_bits(graph);
        pn_graph_release(graph);
    }
    CHECKF(cut > 250, "only %d were cut", cut);
}

static void test_a_wide_concatenation_is_a_piece_to_itself(void) {
    for (int count = PN_MOST_JOINED; count <= PN_MOST_JOINED + 1; count++) {
        pn_text text = {0};
        for (int i = 0; i < count; i++)
            pn_put(&text, "%%%d = input : f32[2]\n", i);
        pn_put(&text, "%%%d = exp %%0 : f32[2]\n%%%d = concatenate %%%d", count, count + 1, count);
        for (int i = 1; i < count; i++)
            pn_put(&text, ", %%%d", i);
        pn_put(&text, " axis 0 : f32[%d]\n%%%d = neg %%%d : f32[%d] output\n", 2 * count, count + 2,
               count + 1, 2 * count);
        pn_graph *graph = graph_of(text.data);
        CHECK(partition(graph).pieces == (count > PN_MOST_JOINED ? 3 : 0));
        check_same_bits(graph);
        pn_graph_release(graph);
        pn_text_free(&text);
    }
}

// Fixed work, and then padded work of some capacity.
static pn_graph *partly_padded(int capacity) {
    pn_text text = {0};
    pn_put(&text, "%%0 = input : f32[2, 2]\n%%1 = input : f32[%d, 2]\n", capacity);
    pn_put(&text,
           "%%2 = exp %%0 : f32[2, 2]\n%%3 = sin %%2 : f32[2, 2]\n%%4 = neg %%3 : f32[2, 2]\n");
    pn_put(&text, "%%5 = cos %%4 : f32[2, 2]\n%%6 = tanh %%5 : f32[2, 2]\n");
    pn_put(&text, "%%7 = lu %%6 : f32[2, 2]\n%%8 = dot %%1, %%7 : f32[%d, 2] output\n", capacity);
    pn_put(&text, "%%9 = result.1 %%7 : i64[2, 1] output\n");
    pn_put(&text, "%%10 = abs %%8 : f32[%d, 2]\n%%11 = erf %%10 : f32[%d, 2] output\n", capacity,
           capacity);
    pn_graph *graph = graph_of(text.data);
    pn_text_free(&text);
    return graph;
}

static void test_fixed_work_is_one_piece_for_every_bucket(void) {
    pn_pieces pieces[2];
    for (int i = 0; i < 2; i++) {
        pn_graph *graph = partly_padded(8 << i);
        for (int node = 7; node < graph->node_count; node++)
            graph->nodes[node]->is_padded = true;
        CHECK_OK(pn_partition(graph, SHORTEST, &pieces[i]));
        pn_graph_release(graph);
    }
    CHECK(pieces[0].count == 2 && pieces[1].count == 2 &&
          pn_graphs_are_equal(pieces[0].items[0], pieces[1].items[0]));
    release(pieces[0]);
    release(pieces[1]);
}

static void test_a_result_stays_with_its_node_across_padded_work(void) {
    pn_graph *graph = partly_padded(8);
    pn_pieces pieces;
    graph->nodes[8]->is_padded = true;
    CHECK_OK(pn_partition(graph, SHORTEST, &pieces));
    CHECK(pieces.count == 0);
    release(pieces);
    pn_graph_release(graph);
}

int main(void) {
    test_fixed_work_is_one_piece_for_every_bucket();
    test_a_result_stays_with_its_node_across_padded_work();
    test_a_wide_concatenation_is_a_piece_to_itself();
    test_more_layers_add_no_different_piece();
    test_two_layers_stay_whole();
    test_a_fault_passes_from_piece_to_piece();
    test_random_models();
    return finish_tests();
}
