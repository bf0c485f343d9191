#include "targets/host/simd/lstm_cell.h"

#include "base/integer.h"
#include "ponte/kernel/math.h"
#include "targets/host/simd/lanes.h"

enum { INPUT, FORGET, CANDIDATE, OUTPUT, CELL };

static void forward(pn_cell_step s, const float *inputs, float *hidden) {
    for (int64_t j = 0; j < s.count; j += PN_LANES_F32) {
        int64_t some = pn_least(PN_LANES_F32, s.count - j);
        pn_vf32 x[CELL];
#pragma GCC unroll 4
        for (int gate = 0; gate < CELL; gate++) {
            int64_t at = gate * s.units + j;
            pn_vf32 sum = pn_load_floats(s.saved + at, some) + pn_load_floats(inputs + at, some);
            x[gate] = gate == CANDIDATE ? pn_tanh_f32(sum) : pn_logistic_f32(sum);
            pn_store_floats(s.saved + at, x[gate], some);
        }
        pn_vf32 cell =
            x[FORGET] * pn_load_floats(s.earlier_cell + j, some) + x[INPUT] * x[CANDIDATE];
        pn_store_floats(s.saved + CELL * s.units + j, cell, some);
        pn_store_floats(hidden + j, x[OUTPUT] * pn_tanh_f32(cell), some);
    }
}

static void backward(pn_cell_step s, const float *given, const float *carried, float *grad_cell,
                     float *grad_gates) {
    for (int64_t j = 0; j < s.count; j += PN_LANES_F32) {
        int64_t some = pn_least(PN_LANES_F32, s.count - j);
        pn_vf32 x[CELL + 1], grads[CELL];
#pragma GCC unroll 5
        for (int i = 0; i <= CELL; i++)
            x[i] = pn_load_floats(s.saved + i * s.units + j, some);
        pn_vf32 hidden = pn_load_floats(given + j, some) + pn_load_floats(carried + j, some),
                squashed = pn_tanh_f32(x[CELL]);
        pn_vf32 cell =
            hidden * x[OUTPUT] * (1 - squashed * squashed) + pn_load_floats(grad_cell + j, some);
        grads[INPUT] = cell * x[CANDIDATE] * (1 - x[INPUT]) * x[INPUT];
        grads[FORGET] =
            cell * pn_load_floats(s.earlier_cell + j, some) * (1 - x[FORGET]) * x[FORGET];
        grads[CANDIDATE] = cell * x[INPUT] * (1 - x[CANDIDATE] * x[CANDIDATE]);
        grads[OUTPUT] = hidden * squashed * (1 - x[OUTPUT]) * x[OUTPUT];
#pragma GCC unroll 4
        for (int gate = 0; gate < CELL; gate++)
            pn_store_floats(grad_gates + gate * s.units + j, grads[gate], some);
        pn_store_floats(grad_cell + j, cell * x[FORGET], some);
    }
}

const pn_lstm_loops PN_ISA_TABLE(pn_lstm_loops) = {forward, backward};
