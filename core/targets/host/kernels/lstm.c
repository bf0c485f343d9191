// PN_LSTM and its gradient. The weight is packed once for all the steps. Within a step, the threads
// share the hidden units a panel's width at a time, so each keeps its own part of the weight.
#include "targets/host/kernels/kernels.h"

#include <string.h>

#include "base/integer.h"
#include "base/status.h"
#include "targets/host/kernels/matmul.h"
#include "targets/host/memory.h"
#include "targets/host/pool.h"
#include "targets/host/simd/lstm_cell.h"

enum { GATES = 4, SAVED = 5, SMALLEST_TASK_WORK = 1 << 17 };
enum { SEQUENCE, WEIGHT, STATE, CELL, SAVED_STEPS }; // the operands

typedef struct lstm {
    const pn_launch *launch;
    bool is_backward;
    int64_t steps, batch, units, width, blocks_per_task;
    float *panels; // [block of units][gate][units][width]
    float *saved;
    int64_t step; // how many the forward pass took before this one; -1 for its first state
} lstm;

// Where a step lies in an array that has so many numbers for each unit.
static float *at_step(const lstm *l, void *data, int64_t step, int64_t each) {
    int64_t time = l->launch->variant == PN_DESCENDING ? l->steps - 1 - step : step;
    return (float *)data + time * l->batch * l->units * each;
}

static float *panel_of(const lstm *l, int64_t first, int gate) {
    return l->panels + (first * GATES + gate * l->width) * l->units;
}

static void pack_block(const lstm *l, int64_t first, int64_t count) {
    const pn_array *w = &l->launch->operands[WEIGHT];
    for (int gate = 0; gate < GATES; gate++) {
        pn_matrix own = pn_matrix_from(pn_last_matrix(w), gate * l->units, 0);
        own = pn_matrix_from(l->is_backward ? own : pn_transposed(own), 0, first);
        PN_ISA_SELECT(pn_pack_loops)->pack(panel_of(l, first, gate), own, l->units, count);
    }
}

static void multiply(const lstm *l, pn_matrix to, pn_matrix from, int64_t first, int64_t count,
                     int gate, bool accumulates) {
    pn_matmul product = {l->batch, l->units,   count, from, {panel_of(l, first, gate), PN_F32},
                         to,       accumulates};
    pn_upcoming next = {(char *)panel_of(l, first, gate + 1), 1,
                        l->width * l->units * (int64_t)sizeof(float)};
    PN_ISA_SELECT(pn_tile_loops)
        ->multiply_packed(&product, l->batch >= PN_TILE_ROWS ? &next : NULL);
}

static pn_cell_step cell_step(const lstm *l, int64_t row, int64_t first, int64_t count) {
    const float *earlier =
        l->step == 0 ? (float *)l->launch->operands[CELL].data + row * l->units
                     : at_step(l, l->saved, l->step - 1, SAVED) + (row * SAVED + GATES) * l->units;
    return (pn_cell_step){l->units, count, earlier + first,
                          at_step(l, l->saved, l->step, SAVED) + row * SAVED * l->units + first};
}

static void forward_block(const lstm *l, int64_t first, int64_t count) {
    const pn_array *operands = l->launch->operands;
    void *hiddens = l->launch->results[0].data;
    float *earlier = l->step == 0 ? operands[STATE].data : at_step(l, hiddens, l->step - 1, 1);
    float *saved = at_step(l, l->saved, l->step, SAVED) + first,
          *hidden = at_step(l, hiddens, l->step, 1) + first;
    const float *inputs = at_step(l, operands[SEQUENCE].data, l->step, GATES) + first;
    for (int gate = 0; gate < GATES; gate++)
        multiply(l, pn_row_major(saved + gate * l->units, PN_F32, SAVED * l->units),
                 pn_row_major(earlier, PN_F32, l->units), first, count, gate, false);
    for (int64_t row = 0; row < l->batch; row++)
        PN_ISA_SELECT(pn_lstm_loops)
            ->forward(cell_step(l, row, first, count), inputs + row * GATES * l->units,
                      hidden + row * l->units);
}

// The last two results carry the gradients of the states from each step to the one before.
static void backward_block(const lstm *l, int64_t first, int64_t count) {
    const pn_array *results = l->launch->results;
    float *carried = (float *)results[1].data + first,
          *grad_cell = (float *)results[2].data + first;
    for (int gate = 0; gate < GATES && l->step + 1 < l->steps; gate++) {
        float *later = at_step(l, results[0].data, l->step + 1, GATES) + gate * l->units;
        multiply(l, pn_row_major(carried, PN_F32, l->units),
                 pn_row_major(later, PN_F32, GATES * l->units), first, count, gate, gate > 0);
    }
    if (l->step < 0) return;
    const float *given = at_step(l, l->launch->operands[SEQUENCE].data, l->step, 1) + first;
    float *grad_gates = at_step(l, results[0].data, l->step, GATES) + first;
    for (int64_t row = 0, at = 0; row < l->batch; row++, at += l->units)
        PN_ISA_SELECT(pn_lstm_loops)
            ->backward(cell_step(l, row, first, count), given + at, carried + at, grad_cell + at,
                       grad_gates + GATES * at);
}

static void run_blocks(void *context, int64_t task, void *scratch) {
    const lstm *l = context;
    int64_t each = l->blocks_per_task * l->width, end = pn_least((task + 1) * each, l->units);
    for (int64_t first = task * each; first < end; first += l->width) {
        int64_t count = pn_least(l->width, end - first);
        if (l->step == (l->is_backward ? l->steps - 1 : 0)) pack_block(l, first, count);
        (l->is_backward ? backward_block : forward_block)(l, first, count);
    }
}

static pn_status run(const pn_launch *launch, bool is_backward, void *saved) {
    const int64_t *sizes = launch->operands[SEQUENCE].sizes;
    lstm l = {launch,
              is_backward,
              sizes[0],
              sizes[1],
              launch->operands[CELL].sizes[1],
              PN_ISA_SELECT(pn_tile_loops)->panel_bytes / (int64_t)sizeof(float),
              .saved = saved};
    int64_t blocks = pn_divide_up(l.units, l.width);
    l.blocks_per_task = pn_divide_up(SMALLEST_TASK_WORK / GATES / l.width, l.batch * l.units);
    pn_block *panels;
    PN_TRY(pn_block_create(blocks * l.width * l.units, GATES * sizeof(float), &panels));
    l.panels = panels->data;
    pn_status status = PN_OK;
    for (int64_t i = 0; i < l.steps + is_backward && status == PN_OK; i++) {
        l.step = is_backward ? l.steps - 1 - i : i;
        status = pn_parallel_for(pn_divide_up(blocks, l.blocks_per_task), 0, run_blocks, &l);
    }
    pn_block_release(panels);
    return status;
}

pn_status pn_host_lstm(const pn_launch *launch) {
    return run(launch, false, launch->results[1].data);
}

pn_status pn_host_lstm_backward(const pn_launch *launch) {
    size_t bytes = (size_t)pn_product(launch->results[1].sizes, 2) * sizeof(float);
    memset(launch->results[1].data, 0, bytes);
    memcpy(launch->results[2].data, launch->operands[STATE].data, bytes);
    return run(launch, true, launch->operands[SAVED_STEPS].data);
}
