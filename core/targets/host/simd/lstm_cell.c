#include "targets/host/simd/lstm_cell.h"

#include "base/integer.h"
#include "ponte/kernel/math.h"
#include "targets/host/simd/lanes.h"

enum { INPUT, FORGET, CANDIDATE, OUTPUT, CELL };

PN_INLINE pn_vf32 load(const float *from, int64_t count) {
    return count == PN_LANES_F32 ? pn_load_f32(from) : (pn_vf32)pn_load_some(from, count, 4);
}

PN_INLINE void store(float *to, pn_vf32 x, int64_t count) {
    if (count == PN_LANES_F32)
        pn_store_f32(to, x);
    else
        pn_store_some(to, (pn_vbits)x, count, 4);
}

static void forward(pn_cell_step s, const float *inputs, float *hidden) {
    for (int64_t j = 0; j < s.count; j += PN_LANES_F32) {
        int64_t some = pn_least(PN_LANES_F32, s.count - j);
        pn_vf32 x[CELL];
#pragma GCC unroll 4
        for (int gate = 0; gate < CELL; gate++) {
            int64_t at = gate * s.units + j;
            pn_vf32 sum = load(s.saved + at, some) + load(inputs + at, some);
            x[gate] = gate == CANDIDATE ? pn_tanh_f32(sum) : pn_logistic_f32(sum);
            store(s.saved + at, x[gate], some);
        }
        pn_vf32 cell = x[FORGET] * load(s.earlier_cell + j, some) + x[INPUT] * x[CANDIDATE];
        store(s.saved + CELL * s.units + j, cell, some);
        store(hidden + j, x[OUTPUT] * pn_tanh_f32(cell), some);
    }
}

static void backward(pn_cell_step s, const float *given, const float *carried, float *grad_cell,
                     float *grad_gates) {
    for (int64_t j = 0; j < s.count; j += PN_LANES_F32) {
        int64_t some = pn_least(PN_LANES_F32, s.count - j);
        pn_vf32 x[CELL + 1], grads[CELL];
#pragma GCC unroll 5
        for (int i = 0; i <= CELL; i++)
            x[i] = load(s.saved + i * s.units + j, some);
        pn_vf32 hidden = load(given + j, some) + load(carried + j, some),
                squashed = pn_tanh_f32(x[CELL]);
        pn_vf32 cell = hidden * x[OUTPUT] * (1 - squashed * squashed) + load(grad_cell + j, some);
        grads[INPUT] = cell * x[CANDIDATE] * (1 - x[INPUT]) * x[INPUT];
        grads[FORGET] = cell * load(s.earlier_cell + j, some) * (1 - x[FORGET]) * x[FORGET];
        grads[CANDIDATE] = cell * x[INPUT] * (1 - x[CANDIDATE] * x[CANDIDATE]);
        grads[OUTPUT] = hidden * squashed * (1 - x[OUTPUT]) * x[OUTPUT];
#pragma GCC unroll 4
        for (int gate = 0; gate < CELL; gate++)
            store(grad_gates + gate * s.units + j, grads[gate], some);
        store(grad_cell + j, cell * x[FORGET], some);
    }
}

const pn_lstm_loops PN_ISA_TABLE(pn_lstm_loops) = {forward, backward};
