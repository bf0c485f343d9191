// The cells of nn.LSTM and nn.GRU, after their matrix products. PyTorch calls these on every device
// but the CPU, so they have no kernel to fall back on. Gates lie side by side in [batch, gates *
// hidden], and so does the workspace, which keeps what the gradient needs.
#include "ir/compounds/compound.h"
#include "ops/forms/call.h"

enum { LSTM_GATES = 4, GRU_GATES = 3, GRU_SAVED = 5 };

// Splits a matrix, or a bias, into `count` widened parts as wide as `state`.
static void split(pn_builder *b, pn_value *x, const pn_value *state, int count, pn_value **parts) {
    int64_t width = state->rank == 2 ? state->sizes[1] : 0;
    if (state->rank != 2 || x->dtype != state->dtype || !pn_is_float(x->dtype) || x->rank == 0 ||
        x->rank > 2 || x->sizes[x->rank - 1] % count != 0 ||
        x->sizes[x->rank - 1] / count != width || (x->rank == 2 && x->sizes[0] != state->sizes[0]))
        pn_refuse(b, "the gates do not match the state");
    for (int i = 0; i < count; i++)
        parts[i] = pn_widen(b, pn_slice(b, x, x->rank - 1, i * width, width));
}

// Argument i, plus its bias: cells take (input_gates, hidden_gates, state, input_bias,
// hidden_bias).
static void gates_at(pn_call *c, int i, const pn_value *state, int count, pn_value **gates) {
    pn_value *bias = pn_optional_tensor_at(c, i + 3), *biases[LSTM_GATES];
    split(c->b, pn_tensor_at(c, i), state, count, gates);
    if (!bias) return;
    split(c->b, bias, state, count, biases);
    for (int j = 0; j < count; j++)
        gates[j] = pn_add(c->b, gates[j], biases[j]);
}

// A gradient or a saved state, widened. Zero for None.
static pn_value *state_at(pn_call *c, int i, const pn_value *state) {
    pn_value *x = pn_optional_tensor_at(c, i);
    if (!x) return pn_constant(c->b, pn_math_dtype(state->dtype), pn_integer(0));
    if (x->dtype != state->dtype || !pn_same_shape(x, state)) pn_refuse(c->b, "the states differ");
    return pn_widen(c->b, x);
}

static pn_value *complement(pn_builder *b, pn_value *x) {
    return pn_sub(b, pn_literal(b, x, 1), x);
}

// Gradients through an activation, from its result y.
static pn_value *through_logistic(pn_builder *b, pn_value *grad, pn_value *y) {
    return pn_mul(b, pn_mul(b, grad, complement(b, y)), y);
}

static pn_value *through_tanh(pn_builder *b, pn_value *grad, pn_value *y) {
    return pn_mul(b, grad, complement(b, pn_mul(b, y, y)));
}

static void return_as(pn_call *c, pn_value *x, const pn_value *state) {
    pn_return(c, pn_convert(c->b, x, state->dtype));
}

static void return_bias_gradient(pn_call *c, bool has_bias, pn_value *gates,
                                 const pn_value *state) {
    if (has_bias)
        return_as(c, pn_flatten(c->b, pn_reduce(c->b, PN_FOLD_SUM, gates, 1)), state);
    else
        pn_return_undefined(c);
}

static void lstm_cell(pn_call *c) {
    pn_builder *b = c->b;
    pn_value *cell = pn_tensor_at(c, 2), *gates[LSTM_GATES], *hidden[LSTM_GATES];
    gates_at(c, 0, cell, LSTM_GATES, gates);
    gates_at(c, 1, cell, LSTM_GATES, hidden);
    pn_value *input = pn_logistic(b, pn_add(b, gates[0], hidden[0]));
    pn_value *forget = pn_logistic(b, pn_add(b, gates[1], hidden[1]));
    pn_value *candidate = pn_tanh(b, pn_add(b, gates[2], hidden[2]));
    pn_value *output = pn_logistic(b, pn_add(b, gates[3], hidden[3]));
    pn_value *kept = pn_mul(b, forget, pn_widen(b, cell));
    pn_value *next = pn_add(b, kept, pn_mul(b, input, candidate));
    return_as(c, pn_mul(b, output, pn_tanh(b, next)), cell);
    return_as(c, next, cell);
    return_as(c, pn_concatenate(b, LSTM_GATES, (pn_value *[]){input, forget, candidate, output}, 1),
              cell);
}

// (grad_hy, grad_cy, cx, cy, workspace, has_bias) -> those of the gates, of cx and of a bias
static void lstm_cell_backward(pn_call *c) {
    pn_builder *b = c->b;
    pn_value *cell = pn_tensor_at(c, 2), *saved[LSTM_GATES], *grads[LSTM_GATES];
    split(b, pn_tensor_at(c, 4), cell, LSTM_GATES, saved);
    pn_value *input = saved[0], *forget = saved[1], *candidate = saved[2], *output = saved[3];
    pn_value *grad_hidden = state_at(c, 0, cell), *squashed = pn_tanh(b, state_at(c, 3, cell));
    pn_value *grad_next = through_tanh(b, pn_mul(b, grad_hidden, output), squashed);
    grad_next = pn_add(b, grad_next, state_at(c, 1, cell));
    grads[0] = through_logistic(b, pn_mul(b, grad_next, candidate), input);
    grads[1] = through_logistic(b, pn_mul(b, grad_next, pn_widen(b, cell)), forget);
    grads[2] = through_tanh(b, pn_mul(b, grad_next, input), candidate);
    grads[3] = through_logistic(b, pn_mul(b, grad_hidden, squashed), output);
    pn_value *grad_gates = pn_concatenate(b, LSTM_GATES, grads, 1);
    return_as(c, grad_gates, cell);
    return_as(c, pn_mul(b, grad_next, forget), cell);
    return_bias_gradient(c, pn_flag_at(c, 5), grad_gates, cell);
}

static void gru_cell(pn_call *c) {
    pn_builder *b = c->b;
    pn_value *state = pn_tensor_at(c, 2), *gates[GRU_GATES], *hidden[GRU_GATES];
    gates_at(c, 0, state, GRU_GATES, gates);
    gates_at(c, 1, state, GRU_GATES, hidden);
    pn_value *reset = pn_logistic(b, pn_add(b, gates[0], hidden[0]));
    pn_value *update = pn_logistic(b, pn_add(b, gates[1], hidden[1]));
    pn_value *candidate = pn_tanh(b, pn_add(b, gates[2], pn_mul(b, reset, hidden[2])));
    pn_value *previous = pn_widen(b, state);
    pn_value *saved[GRU_SAVED] = {reset, update, candidate, previous, hidden[2]};
    return_as(c, pn_add(b, candidate, pn_mul(b, update, pn_sub(b, previous, candidate))), state);
    return_as(c, pn_concatenate(b, GRU_SAVED, saved, 1), state);
}

// (grad_hy, workspace, has_bias) -> those of both sets of gates, of hx and of both biases
static void gru_cell_backward(pn_call *c) {
    pn_builder *b = c->b;
    pn_value *state = pn_tensor_at(c, 0), *grad = pn_widen(b, state);
    pn_value *saved[GRU_SAVED], *grads[GRU_GATES];
    split(b, pn_tensor_at(c, 1), state, GRU_SAVED, saved);
    pn_value *reset = saved[0], *update = saved[1], *candidate = saved[2];
    pn_value *previous = saved[3], *recalled = saved[4];
    grads[2] = through_tanh(b, pn_mul(b, grad, complement(b, update)), candidate);
    grads[1] = through_logistic(b, pn_mul(b, grad, pn_sub(b, previous, candidate)), update);
    grads[0] = through_logistic(b, pn_mul(b, grads[2], recalled), reset);
    pn_value *grad_input = pn_concatenate(b, GRU_GATES, grads, 1);
    grads[2] = pn_mul(b, grads[2], reset);
    pn_value *grad_hidden = pn_concatenate(b, GRU_GATES, grads, 1);
    return_as(c, grad_input, state);
    return_as(c, grad_hidden, state);
    return_as(c, pn_mul(b, grad, update), state);
    return_bias_gradient(c, pn_flag_at(c, 2), grad_input, state);
    return_bias_gradient(c, pn_flag_at(c, 2), grad_hidden, state);
}

enum { FORWARD, BACKWARD };

// All the steps of an LSTM, or their gradient: the operands of the primitive, and then `reverse`.
static void lstm_steps(pn_call *c) {
    pn_builder *b = c->b;
    bool is_backward = c->op->flags == BACKWARD;
    pn_value *x[5];
    int count = 4 + is_backward;
    for (int i = 0; i < count; i++)
        if ((x[i] = pn_widen(b, pn_tensor_at(c, i)))->dtype != PN_F32 || x[i]->count == 0)
            pn_refuse(b, "an argument is empty, or cannot be computed in float32");
    if (x[0]->rank != 3 || x[3]->rank != 2 || !pn_has_kernel(b, PN_LSTM, PN_F32))
        pn_refuse(b, "the target has no kernel for this LSTM");
    if (b->status != PN_OK) return;
    int64_t steps = x[0]->sizes[0], batch = x[3]->sizes[0], units = x[3]->sizes[1];
    int64_t hidden[] = {steps, batch, units}, gates[] = {steps, batch, LSTM_GATES * units};
    int64_t saved[] = {steps, batch, (LSTM_GATES + 1) * units};
    if (!pn_has_shape(x[0], 3, is_backward ? hidden : gates) ||
        !pn_has_shape(x[1], PN_SIZES(gates[2], units)) || !pn_same_shape(x[2], x[3]) ||
        (is_backward && !pn_has_shape(x[4], 3, saved)))
        pn_refuse(b, "the gates do not match the state");
    pn_value state = {.dtype = PN_F32, .rank = 2, .sizes = x[3]->sizes}, *y[3];
    pn_value results[] = {
        {is_backward ? PN_LSTM_BACKWARD : PN_LSTM,
         pn_flag_at(c, count) ? PN_DESCENDING : PN_ASCENDING, PN_F32, 3,
         .sizes = is_backward ? gates : hidden, .operands = x, .operand_count = count},
        is_backward ? state : (pn_value){.dtype = PN_F32, .rank = 3, .sizes = saved},
        state};
    pn_record_results(b, 2 + is_backward, results, y);
    for (int i = 0; i < 2 + is_backward; i++)
        pn_return(c, i == 1 && !is_backward ? y[i] : pn_convert(b, y[i], c->args[0].tensor.dtype));
}

const pn_operator pn_recurrent_operators[] = {
    {"ponte::lstm_steps", lstm_steps, FORWARD},
    {"ponte::lstm_steps_backward", lstm_steps, BACKWARD},
    {"_thnn_fused_lstm_cell", lstm_cell},
    {"_thnn_fused_lstm_cell_backward_impl", lstm_cell_backward},
    {"_thnn_fused_gru_cell", gru_cell},
    {"_thnn_fused_gru_cell_backward", gru_cell_backward},
    {0},
};
