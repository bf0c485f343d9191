// Each compound's expansion, against the host's kernel or an answer that is known.
#include "running.h"

static const unsigned no_kernels[PN_PRIMITIVE_COUNT];

static pn_graph *expanded(pn_graph *graph) {
    pn_graph *result = NULL;
    if (pn_expand(graph, no_kernels, &result) != PN_OK) abort();
    CHECK(graph->has_compounds && !result->has_compounds);
    CHECK(result->input_count == graph->input_count && result->output_count == graph->output_count);
    return result;
}

static void check_expansion(const char *text, const numbers *inputs, const numbers *expected) {
    pn_graph *before = graph_of(text), *after = expanded(before);
    CHECKF(gives(after, inputs, expected, 1e-5), "%s", text);
    pn_graph_release(before);
    pn_graph_release(after);
}

static const char attention[] =
    "%0 = input : f32[1, 4, 5, 8]\n"
    "%1 = input : f32[1, 2, 5, 8]\n"
    "%2 = input : f32[1, 2, 5, 3]\n"
    "%3 = input : f32[1, 4, 5, 3]\n"
    "%4 = attention %0, %1, %2 scale 0.5 causal 1 : f32[1, 5, 4, 3] output\n"
    "%5 = result.1 %4 : f32[1, 4, 5] output\n"
    "%6 = read %4 strides [0, 3, 12, 1] : f32[1, 4, 5, 3]\n"
    "%7 = attention_backward %0, %1, %2, %6, %5, %3 scale 0.5 causal 1"
    " : f32[1, 5, 4, 8] output\n"
    "%8 = result.1 %7 : f32[1, 5, 2, 8] output\n"
    "%9 = result.2 %7 : f32[1, 5, 2, 3] output\n";

static void test_attention_gives_what_the_kernels_do(void) {
    static numbers by_kernels;
    pn_graph *graph = graph_of(attention);
    const numbers *inputs = random_inputs(graph);
    run(graph, inputs, &by_kernels);
    check_expansion(attention, inputs, &by_kernels);
    pn_graph_release(graph);
}

static void test_a_compound_with_a_kernel_stays(void) {
    pn_graph *graph = graph_of(attention), *same = NULL, *partly = NULL;
    CHECK_OK(pn_expand(graph, host()->kernels, &same));
    CHECK(same == graph);
    unsigned kernels[PN_PRIMITIVE_COUNT] = {[PN_ATTENTION] = 1 << PN_F32,
                                            [PN_ATTENTION_BACKWARD] = 1 << PN_BF16};
    CHECK_OK(pn_expand(graph, kernels, &partly));
    CHECK(count_of(partly, PN_ATTENTION) == 1 && count_of(partly, PN_ATTENTION_BACKWARD) == 0);
    pn_graph_release(graph);
    pn_graph_release(same);
    pn_graph_release(partly);
}

static void test_known_answers(void) {
    check_expansion("%0 = input : f32[1, 2]\n"
                    "%1 = input : i8[2, 2]\n"
                    "%2 = input : f32[2]\n"
                    "%3 = quantized_dot %0, %1, %2 : f32[1, 2] output",
                    NUMBERS(1, 2, 3, -4, 5, 6, 0.5, 2), NUMBERS(-2.5, 34));
    // The codes are 1, 2, 15 and then zeros, so the weights are -0.5, 0, 6.5 and then -1.
    check_expansion("%0 = input : f32[1, 32]\n"
                    "%1 = input : u8[1, 16]\n"
                    "%2 = input : bf16[1, 1, 2]\n"
                    "%3 = int4_dot %0, %1, %2 : f32[1, 1] output",
                    NUMBERS(2, 5, 4, 3, [32] = 0x21, 0x0f, [48] = 0.5, -1), NUMBERS(22));
    // The bytes are 1 and -3 in e4m3fn, and 2 and 0.5 in e5m2.
    check_expansion("%0 = input : u8[1, 2]\n"
                    "%1 = input : u8[1, 2]\n"
                    "%2 = float8_dot %0, %1 e5m2 [0, 1] : f32[1, 1] output",
                    NUMBERS(0x38, 0xc4, 0x40, 0x38), NUMBERS(0.5));
    check_expansion("%0 = input : f32[1, 4]\n"
                    "%1 = input : f32[1, 4]\n"
                    "%2 = fourier.forward %0, %1 : f32[1, 4] output\n"
                    "%3 = result.1 %2 : f32[1, 4] output",
                    NUMBERS(1, 2, 3, 4, 0, 0, 0, 0), NUMBERS(10, -2, -2, -2, 0, 2, 0, -2));
    check_expansion("%0 = input : f32[2, 2]\n"
                    "%1 = lu %0 : f32[2, 2] output\n"
                    "%2 = result.1 %1 : i64[2, 1] output",
                    NUMBERS(1, 2, 4, 4), NUMBERS(4, 4, 0.25, 1, 1, 1));
    check_expansion("%0 = input : f32[2, 2]\n"
                    "%1 = input : f32[2, 1]\n"
                    "%2 = cholesky %0 : f32[2, 2] output\n"
                    "%3 = solve_triangle.lower %2, %1 : f32[2, 1] output",
                    NUMBERS(4, 99, 2, 10, 2, 7), NUMBERS(2, 0, 1, 3, 1, 2));
}

// The offset is an argument, which the expansion must still read from the run.
static void test_an_operand_that_is_a_view(void) {
    check_expansion("%0 = input : f32[6]\n"
                    "%1 = read %0 strides [2, 1] at 2 : f32[2, 2]\n"
                    "%2 = cholesky %1 : f32[2, 2] output",
                    NUMBERS(0, 0, 4, 2, 2, 10), NUMBERS(2, 0, 1, 3));
}

static void test_a_compound_in_a_loop(void) {
    check_expansion("%0 = constant 2 : i64[]\n"
                    "%1 = input : f32[1, 1]\n"
                    "%2 = loop %0, %1 next [0] : f32[1, 1] output {\n"
                    "  %0 = input : f32[1, 1]\n"
                    "  %1 = cholesky %0 : f32[1, 1] output\n"
                    "}",
                    NUMBERS(81), NUMBERS(3));
}

int main(void) {
    test_attention_gives_what_the_kernels_do();
    test_a_compound_with_a_kernel_stays();
    test_known_answers();
    test_an_operand_that_is_a_view();
    test_a_compound_in_a_loop();
    return finish_tests();
}
