// The host's kernels stand in for cuDNN's, which only a GPU can run.
#include "running.h"

typedef struct attention_case {
    int queries, keys, size;
    const char *mask_dtype; // or NULL
    bool is_causal;
    int kernels; // that are left, forward and backward each
} attention_case;

// Two query heads share one key head, and a mask is the last input.
static pn_graph *graph_for(attention_case c) {
    pn_text text = {0};
    const char *mask = c.mask_dtype ? ", %5" : "",
               *mask_dtype = c.mask_dtype ? c.mask_dtype : "f32";
    for (int i = 0; i < 4; i++) {
        bool is_of_keys = i == 1 || i == 2;
        pn_put(&text, "%%%d = input : bf16[1, %d, %d, %d]\n", i, is_of_keys ? 1 : 2,
               is_of_keys ? c.keys : c.queries, c.size);
    }
    pn_put(&text, "%%4 = input : %s[%d, %d]\n", mask_dtype, c.queries, c.keys);
    pn_put(&text, "%%5 = read %%4 strides [0, 0, %d, 1] : %s[1, 2, %d, %d]\n", c.keys, mask_dtype,
           c.queries, c.keys);
    pn_put(&text,
           "%%6 = attention %%0, %%1, %%2%s scale 0.5 causal %d : f32[1, %d, 2, %d] output\n", mask,
           c.is_causal, c.queries, c.size);
    pn_put(&text, "%%7 = result.1 %%6 : f32[1, 2, %d] output\n", c.queries);
    pn_put(&text, "%%8 = read %%6 strides [0, %d, %d, 1] : f32[1, 2, %d, %d]\n", c.size, 2 * c.size,
           c.queries, c.size);
    pn_put(&text, "%%9 = convert %%8 : bf16[1, 2, %d, %d]\n", c.queries, c.size);
    pn_put(&text,
           "%%10 = attention_backward %%0, %%1, %%2, %%9, %%7, %%3%s scale 0.5 causal %d"
           " : f32[1, %d, 2, %d] output\n",
           mask, c.is_causal, c.queries, c.size);
    for (int i = 1; i < 3; i++)
        pn_put(&text, "%%%d = result.%d %%10 : f32[1, %d, 1, %d] output\n", 10 + i, i, c.keys,
               c.size);
    pn_graph *graph = graph_of(text.data);
    pn_text_free(&text);
    return graph;
}

static void check_case(attention_case c) {
    static numbers inputs, expected;
    pn_graph *before = graph_for(c), *after = NULL;
    if (pn_legalize(before, &(pn_limits){.attends_by_cudnn = true}, &after) != PN_OK) abort();
    CHECK(count_of(after, PN_ATTENTION) == c.kernels);
    CHECK(count_of(after, PN_ATTENTION_BACKWARD) == c.kernels);
    inputs = *random_inputs(before);
    double *last_row = inputs.each + inputs.count - c.keys;
    for (int key = 0; key < c.keys; key++)
        last_row[key] = -INFINITY;
    run(before, &inputs, &expected);
    CHECK(gives(after, &inputs, &expected, 2e-2));
    pn_graph_release(before);
    pn_graph_release(after);
}

int main(void) {
    const attention_case cases[] = {
        {32, 34, 8, NULL, false, 1}, {33, 33, 8, NULL, true, 1}, {32, 34, 8, "bf16", false, 0},
        {32, 34, 4, NULL, false, 0}, {1, 34, 8, NULL, false, 0},
    };
    for (int i = 0; i < PN_LENGTH(cases); i++)
        check_case(cases[i]);
    return finish_tests();
}
