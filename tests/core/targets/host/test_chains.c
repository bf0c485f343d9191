// Random formulas, fused into chains, against the same formulas run one loop at a time.
#include "ir/formulas.h"
#include "passes/rewrite.h"
#include "passes/running.h"
#include "targets/host/simd/loops.h"

enum { FORMULAS = 150, STEPS = 40, OUTPUTS = 3 };

typedef struct formula {
    pn_builder *b;
    int count;
    pn_value *values[STEPS + 8], *condition;
} formula;

// Mostly the newest, as in a real formula.
static pn_value *any_value(const formula *f) {
    return f->values[test_random() % 2 ? f->count - 1 : (int)(test_random() % f->count)];
}

static pn_value *next_value(formula *f) {
    static const pn_map_op ops[] = {PN_NEG, PN_ABS, PN_FLOOR, PN_CEIL, PN_TRUNC, PN_ROUND, PN_SQRT,
                                    PN_SIN, PN_ADD, PN_SUB,   PN_MUL,  PN_DIV,   PN_MAX,   PN_MIN,
                                    PN_EQ,  PN_NE,  PN_LT,    PN_LE,   PN_SELECT};
    static const pn_dtype others[] = {PN_BF16, PN_F16, PN_F32};
    pn_value *x = any_value(f), *y = any_value(f);
    unsigned choice = test_random() % (PN_LENGTH(ops) + 6);
    if (choice == PN_LENGTH(ops)) return pn_add(f->b, x, pn_convert(f->b, f->condition, x->dtype));
    if (choice == PN_LENGTH(ops) + 1)
        return pn_convert(f->b, pn_convert(f->b, x, others[test_random() % 3]), x->dtype);
    pn_map_op op = choice < PN_LENGTH(ops) ? ops[choice] : choice % 2 ? PN_SELECT : PN_SUB;
    if (op == PN_SELECT) return pn_select(f->b, f->condition, x, y);
    if (op == PN_SQRT) x = pn_abs(f->b, x);
    pn_value *z = pn_map(f->b, op, (pn_value *[]){x, y});
    if (z->dtype != PN_BOOL) return z;
    f->condition = z;
    return x;
}

// Its operands are dense, strided and uniform.
static pn_graph *random_formula(pn_dtype dtype, int64_t length) {
    pn_builder b = pn_builder_for_pass();
    pn_value *inputs[3];
    for (int i = 0; i < 3; i++) {
        int64_t count = i == 2 ? 2 : (i + 1) * length;
        inputs[i] = pn_parameter_like(
            &b, &(pn_value){
                    .dtype = i == 2 ? PN_BOOL : dtype, .rank = 1, .sizes = &count, .count = count});
    }
    formula f = {&b, 4, {inputs[0]}, pn_read(&b, inputs[2], 1, 1, &length, &(int64_t){0})};
    for (int64_t stride = 0; stride <= 2; stride++)
        f.values[stride + 1] = pn_read(&b, inputs[1], 1, 1, &length, &stride);
    for (int step = 0; step < STEPS; step++) {
        pn_value *next = next_value(&f);
        f.values[f.count++] = next;
    }
    for (int i = 0; i < OUTPUTS; i++)
        pn_value_hold(pn_convert(&b, pn_neg(&b, f.values[f.count - 1 - 7 * i]), PN_F32));
    pn_graph *graph = NULL;
    CHECK_OK(pn_builder_make_graph(&b, 3, inputs, &graph));
    pn_builder_close(&b);
    return graph;
}

static void compute_alone(const pn_value *node, char *const *memory) {
    char *to = memory[node->index];
    pn_span in[3];
    for (int i = 0; i < node->operand_count; i++)
        in[i] = (pn_span){memory[node->operands[i]->index]};
    pn_dtype from = node->operands[node->operand_count - 1]->dtype;
    int64_t size = pn_dtype_size(from);
    if (node->primitive == PN_MAP)
        PN_ISA_SELECT(pn_map_loops)->map[node->variant][from](to, in, node->count, NULL);
    if (node->primitive == PN_CONVERT)
        PN_ISA_SELECT(pn_convert_loops)->convert[node->dtype][from](to, in, node->count, NULL);
    for (int64_t i = 0; i < node->count && node->primitive == PN_READ; i++)
        memcpy(to + i * size,
               (const char *)in[0].data +
                   (node->argument + i * *(const int64_t *)node->attributes) * size,
               (size_t)size);
}

static void compute_unfused(const pn_graph *graph, const numbers *inputs, numbers *outputs) {
    char **memory = (char **)test_allocate(graph->node_count, sizeof(char *));
    const double *next = inputs->each;
    outputs->count = 0;
    for (int i = 0; i < graph->node_count; i++) {
        const pn_value *node = graph->nodes[i];
        int64_t size = pn_dtype_size(node->dtype);
        memory[i] = test_allocate(node->count, size);
        for (int64_t j = 0; j < node->count && node->primitive == PN_INPUT; j++)
            memcpy(memory[i] + j * size,
                   &(int64_t){pn_number_encode(pn_real(*next++), node->dtype)}, (size_t)size);
        if (node->primitive != PN_INPUT) compute_alone(node, memory);
        for (int64_t j = 0; j < node->count && node->is_output; j++)
            outputs->each[outputs->count++] = ((const float *)memory[i])[j];
    }
    for (int i = 0; i < graph->node_count; i++)
        free(memory[i]);
    free((void *)memory);
}

static void test_chains_change_no_bit(void) {
    static const int64_t lengths[] = {3, 16, 77, 256, 339, 1357};
    static const double specials[] = {0, -0.0, 1, NAN, INFINITY, 2.5};
    static numbers inputs, expected;
    for (int i = 0; i < FORMULAS; i++) {
        pn_graph *graph = random_formula(i % 5 ? PN_F32 : PN_F64, lengths[i % PN_LENGTH(lengths)]);
        inputs = *random_inputs(graph);
        for (int j = 0; j < inputs.count; j++)
            inputs.each[j] = test_random() % 4 ? 4 * inputs.each[j]
                                               : specials[test_random() % PN_LENGTH(specials)];
        compute_unfused(graph, &inputs, &expected);
        CHECKF(gives(graph, &inputs, &expected, 0), "formula %d", i);
        pn_graph_release(graph);
    }
}

int main(void) {
    on_each_isa(test_chains_change_no_bit);
    return finish_tests();
}
