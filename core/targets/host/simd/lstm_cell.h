// The elementwise part of one step of an LSTM, on `count` units of one sequence. The table is
// static, and the loops only borrow memory. A sequence's gates lie `units` apart: input, forget,
// candidate and output.
#ifndef PN_HOST_SIMD_LSTM_CELL_H
#define PN_HOST_SIMD_LSTM_CELL_H

#include "ponte/types.h"
#include "targets/host/isa.h"

typedef struct pn_cell_step {
    int64_t units, count;
    const float *earlier_cell;
    float *saved; // the gates, and then the cell
} pn_cell_step;

typedef struct pn_lstm_loops {
    // `saved` holds the products of the earlier hidden state, to which the inputs are added.
    void (*forward)(pn_cell_step step, const float *inputs, float *hidden);
    // The hidden state's gradient is `given` plus `carried`. That of the cell becomes that of the
    // earlier cell.
    void (*backward)(pn_cell_step step, const float *given, const float *carried, float *grad_cell,
                     float *grad_gates);
} pn_lstm_loops;

PN_ISA_DECLARE(pn_lstm_loops, pn_lstm_loops);

#endif
