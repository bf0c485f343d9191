// A padded graph gives what the exact one does, with NaN in its inputs' padding, and is the same
// graph for every size in its bucket.
#include "running.h"

#include "passes/pad/buckets.h"
#include "passes/pad/pad.h"

enum { CAPACITY = 16, MOST_INPUTS = 4 };

// In `pattern`, N is the changing size, and {a,b} is a * N + b.
static pn_graph *graph_at(const char *pattern, int size) {
    pn_text text = {0};
    for (char *next = (char *)pattern; *next; next++) {
        if (*next == 'N') {
            pn_put(&text, "%d", size);
        } else if (*next == '{') {
            long factor = strtol(next + 1, &next, 10);
            pn_put(&text, "%ld", factor * size + strtol(next + 1, &next, 10));
        } else {
            pn_put(&text, "%c", *next);
        }
    }
    pn_graph *graph = graph_of(text.data);
    pn_text_free(&text);
    return graph;
}

// Pads the dimensions whose size is within one of `size`.
static pn_padded_graph padded_at(const pn_graph *graph, int size) {
    static const pn_padding none;
    const pn_padding *const paddings[MOST_INPUTS] = {&none, &none, &none, &none};
    pn_dimensions d;
    pn_padded_graph padded;
    if (pn_dimensions_find(&d, graph, paddings) != PN_OK) abort();
    pn_factor *chosen = test_allocate(d.count, sizeof *chosen);
    for (int i = 0; i < d.count; i++)
        chosen[i] = llabs(d.sizes[i] - size) <= 1 ? (pn_factor){d.sizes[i], CAPACITY, PN_TIGHT}
                                                  : pn_exact_factor(d.sizes[i]);
    if (pn_pad(&d, chosen, paddings, &padded) != PN_OK) abort();
    for (int i = 0; i < padded.graph->node_count; i++) {
        padded.graph->nodes[i]->source = -1;
        padded.graph->nodes[i]->keeps_argument = false;
    }
    free(chosen);
    pn_dimensions_free(&d);
    return padded;
}

// Copies the numbers of all the inputs, or all the outputs, between the two graphs' layouts.
static void convert(const pn_graph *exact, const pn_padded_graph *padded, bool is_of_inputs,
                    numbers *dense, numbers *spread) {
    const pn_padding *padding = padded->paddings + (is_of_inputs ? 0 : exact->input_count);
    dense->count = spread->count = 0;
    for (int i = 0; i < exact->node_count; i++) {
        const pn_value *x = exact->nodes[i];
        if (is_of_inputs ? x->primitive != PN_INPUT : !x->is_output) continue;
        pn_padding whole = padding->count ? *padding : (pn_padding){1, {pn_exact_factor(x->count)}};
        double *own = dense->each + dense->count, *all = spread->each + spread->count;
        if (is_of_inputs)
            pn_add_padding(&whole, PN_F64, own, all);
        else
            pn_strip_padding(&whole, PN_F64, all, own);
        int64_t count = 1;
        for (int j = 0; j < whole.count; j++)
            count *= whole.factors[j].capacity;
        dense->count += (int)x->count;
        spread->count += (int)count;
        padding++;
    }
}

static pn_padded_graph check_at(const char *pattern, int size) {
    static numbers inputs, expected, spread, outputs;
    pn_graph *exact = graph_at(pattern, size);
    pn_padded_graph padded = padded_at(exact, size);
    inputs = *random_inputs(exact);
    run(exact, &inputs, &expected);
    convert(exact, &padded, true, &inputs, &spread);
    run(padded.graph, &spread, &outputs);
    spread = outputs;
    convert(exact, &padded, false, &outputs, &spread);
    CHECKF(agree(&outputs, &expected, 1e-5), "at %d:\n%s", size, pattern);
    pn_graph_release(exact);
    return padded;
}

static void check_pattern(const char *pattern, int gathers, bool has_rules) {
    pn_padded_graph first = check_at(pattern, 11), second = check_at(pattern, 13);
    CHECKF(pn_graphs_are_equal(first.graph, second.graph) == has_rules, "%s", pattern);
    CHECKF((first.ruleless_nodes == 0) == has_rules, "%s", pattern);
    CHECKF(count_of(first.graph, PN_GATHER) == gathers, "%s", pattern);
    CHECK(first.wasted_elements > second.wasted_elements);
    pn_padded_graph_free(&first);
    pn_padded_graph_free(&second);
}

#define BATCH "%0 = input : f32[3, N, 4]\n"

static void test_a_linear_layer_and_its_gradient_need_no_gather(void) {
    check_pattern(BATCH "%1 = input : f32[4, 5]\n"
                        "%2 = read %0 strides [4, 1] : f32[{3,0}, 4]\n"
                        "%3 = dot %2, %1 : f32[{3,0}, 5] output\n"
                        "%4 = read %0 strides [1, 4] : f32[4, {3,0}]\n"
                        "%5 = dot %4, %3 : f32[4, 5] output\n",
                  0, true);
}

static void test_a_mean_takes_its_divisor_as_an_argument(void) {
    check_pattern(BATCH "%1 = reduce.sum %0 axis 0 count 2 : f32[4]\n"
                        "%2 = constant {3,0} : f32[]\n"
                        "%3 = div %1, %2 : f32[4] output\n"
                        "%4 = scan.max %0 axis 1 : f32[3, N, 4] output\n",
                  0, true);
}

static void test_slices_and_writes(void) {
    check_pattern(BATCH "%1 = read %0 strides [{4,0}, 1] at {4,-4} : f32[3, 4]\n"
                        "%2 = neg %1 : f32[3, 4] output\n"
                        "%3 = read %0 strides [{4,0}, 4, 1] at 4 : f32[3, {1,-1}, 4]\n"
                        "%4 = exp %3 : f32[3, {1,-1}, 4] output\n"
                        "%5 = write %0, %4 strides [{4,0}, 4, 1] : f32[3, N, 4] output\n",
                  0, true);
}

static void test_a_concatenation_becomes_an_update(void) {
    static const char pattern[] =
        BATCH "%1 = input : f32[3, 1, 4]\n"
              "%2 = concatenate %0, %1 axis 1 : f32[3, {1,1}, 4] output\n";
    check_pattern(pattern, 0, true);
    pn_padded_graph padded = check_at(pattern, 9);
    CHECK(count_of(padded.graph, PN_CONCATENATE) == 0 && count_of(padded.graph, PN_WRITE) == 1);
    pn_padded_graph_free(&padded);
}

static void test_positions_and_random_bits_count_only_true_elements(void) {
    check_pattern("%0 = iota : i64[{3,0}]\n"
                  "%1 = read %0 strides [N, 1] : i64[3, N]\n"
                  "%2 = scalar 7 : i64[]\n"
                  "%3 = random_bits %2, %2 : i32[3, N]\n"
                  "%4 = convert %3 : i64[3, N]\n"
                  "%5 = add %1, %4 : i64[3, N] output\n",
                  1, true);
}

static void test_a_sort_and_a_gather(void) {
    check_pattern("%0 = input : f32[3, N]\n"
                  "%1 = read %0 strides [1] : f32[{3,0}]\n"
                  "%2 = sort.descending %1 : i64[{3,0}] output\n"
                  "%3 = gather %1, %2 axis 0 : f32[{3,0}] output\n"
                  "%4 = scatter.add %1, %2, %3 axis 0 : f32[{3,0}] output\n",
                  3, true);
}

static void test_a_node_with_no_rule_keeps_its_size(void) {
    check_pattern("%0 = input : f32[2, N]\n%1 = fourier.forward %0, %0 : f32[2, N] output\n", 1,
                  false);
}

static void test_the_ladders(void) {
    static const int64_t tight[] = {4, 8, 16, 24, 32, 48, 64, 96}, growing[] = {128, 256, 384, 512};
    for (int i = 0; i < PN_LENGTH(tight); i++) {
        CHECK(pn_bucket_of(PN_TIGHT, i ? tight[i - 1] + 1 : 2) == tight[i]);
        CHECK(pn_bucket_of(PN_TIGHT, tight[i]) == tight[i]);
        CHECK(i == 0 || pn_bucket_bit(tight[i]) > pn_bucket_bit(tight[i - 1]));
    }
    for (int i = 0; i < PN_LENGTH(growing); i++)
        CHECK(pn_bucket_of(PN_GROWING, i ? growing[i - 1] + 1 : 2) == growing[i]);
    CHECK(pn_bucket_of(PN_LOOSE, 129) == 512);
}

int main(void) {
    test_a_linear_layer_and_its_gradient_need_no_gather();
    test_a_mean_takes_its_divisor_as_an_argument();
    test_slices_and_writes();
    test_a_concatenation_becomes_an_update();
    test_positions_and_random_bits_count_only_true_elements();
    test_a_sort_and_a_gather();
    test_a_node_with_no_rule_keeps_its_size();
    test_the_ladders();
    return finish_tests();
}
