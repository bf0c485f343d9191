// As a matrix product is computed, with a difference in place of the first factor.
#include "base/integer.h"
#include "ponte/kernel/math.h"
#include "targets/host/simd/matmul.h"
#include "targets/host/simd/reals.h"

enum { ROWS = 4 };

// Past the last row, it repeats that one.
PN_INLINE void sum_tile(const pn_matmul *p, int64_t first, bool is_absolute) {
    const float *a[ROWS], *b = p->b.data;
    for (int i = 0; i < ROWS; i++)
        a[i] = (const float *)p->a.data + pn_least(first + i, p->rows - 1) * p->a.row_stride;
    pn_vf32 sums[ROWS][PN_PANEL_VECTORS] = {0};
    for (int64_t k = 0; k < p->depth; k++, b += PN_PANEL_VECTORS * PN_LANES_F32) {
#pragma GCC unroll 4
        for (int i = 0; i < ROWS; i++)
#pragma GCC unroll 4
            for (int v = 0; v < PN_PANEL_VECTORS; v++) {
                pn_vf32 gap = pn_load_f32(b + v * PN_LANES_F32) - a[i][k * p->a.column_stride];
                sums[i][v] =
                    is_absolute ? sums[i][v] + pn_abs_f32(gap) : pn_fma_f32(gap, gap, sums[i][v]);
            }
    }
#pragma GCC unroll 4
    for (int i = 0; i < ROWS; i++)
#pragma GCC unroll 4
        for (int v = 0; v < PN_PANEL_VECTORS; v++) {
            int64_t some = pn_least(PN_LANES_F32, p->columns - v * PN_LANES_F32);
            if (first + i >= p->rows || some <= 0) continue;
            float *c = (float *)p->c.data + (first + i) * p->c.row_stride + v * PN_LANES_F32;
            pn_store_floats(c, p->accumulates ? pn_load_floats(c, some) + sums[i][v] : sums[i][v],
                            some);
        }
}

static void sum_differences(const pn_matmul *pairs, bool is_absolute) {
    const pn_matmul p = *pairs; // a copy, which no store can be thought to change
    for (int64_t row = 0; row < p.rows; row += ROWS) {
        if (is_absolute)
            sum_tile(&p, row, true);
        else
            sum_tile(&p, row, false);
    }
}

const pn_distance_loops PN_ISA_TABLE(pn_distance_loops) = {sum_differences};
