#include "targets/host/kernels/microkernel.h"

#include <string.h>

#include "base/integer.h"
#include "targets/host/kernels/amx.h"
#include "targets/host/simd/int4.h"
#include "targets/host/simd/loops.h"

// Reals: each factor is widened to the dtype of the result.

static void copy_reals(pn_matrix to, const pn_matmul *block, int64_t padded_depth) {
    PN_ISA_SELECT(pn_pack_loops)->copy(to.data, to.row_stride, block->a, block->rows, block->depth);
}

static void pack_reals(void *panels, const pn_matmul *block, int64_t padded_depth) {
    if (block->ranges)
        PN_ISA_SELECT(pn_int4_loops)->pack(panels, block);
    else
        PN_ISA_SELECT(pn_pack_loops)->pack(panels, block->b, block->depth, block->columns);
}

static void multiply_reals(const pn_matmul *block, const pn_upcoming *upcoming) {
    PN_ISA_SELECT(pn_tile_loops)->multiply_packed(block, upcoming);
}

// Pairs: a lane of 32 bits holds two steps of the depth, as bfloat16 or as int16.

static void copy_pairs(pn_matrix to, const pn_matmul *block, int64_t padded_depth) {
    pn_matrix a = block->a;
    pn_plane rows = {to.data, to.row_stride, 1}, from = {a.data, a.row_stride, a.column_stride};
    if (a.dtype == to.dtype) pn_move(2, rows, from, block->rows, block->depth);
    for (int64_t i = 0; i < block->rows; i++) {
        int16_t *row = pn_matrix_from(to, i, 0).data;
        const int8_t *bytes = pn_matrix_from(a, i, 0).data;
        if (a.dtype == PN_I8 && a.column_stride == 1)
            PN_ISA_SELECT(pn_convert_loops)
                ->convert[PN_I16][PN_I8](row, &(pn_span){bytes}, block->depth, NULL);
        for (int64_t k = 0; a.dtype == PN_I8 && a.column_stride != 1 && k < block->depth; k++)
            row[k] = (int16_t)bytes[k * a.column_stride];
        memset(row + block->depth, 0, (size_t)(padded_depth - block->depth) * sizeof *row);
    }
}

// Of one panel. Quantized weights pass through floats, a few rows at a time.
static void pack_quantized_pairs(char *panel, const pn_matmul *block, int64_t panel_bytes) {
    enum { ROWS = 64 };
    _Alignas(64) char floats[ROWS * PN_MAX_PANEL_BYTES];
    for (int64_t k = 0; k < block->depth; k += ROWS) {
        pn_matmul part = pn_matmul_from(block, 0, k, 0);
        part.depth = pn_least(ROWS, part.depth);
        pack_reals(floats, &part, part.depth);
        PN_ISA_SELECT(pn_pack_loops)
            ->pair_up(panel + k / 2 * panel_bytes, floats, part.depth, block->c.dtype == PN_I32);
    }
}

static void pack_pairs(void *panels, const pn_matmul *block, int64_t padded_depth) {
    int64_t panel_bytes = PN_ISA_SELECT(pn_tile_loops)->panel_bytes, width = panel_bytes / 4;
    int64_t pairs = pn_divide_up(block->depth, 2), padded_pairs = padded_depth / 2;
    char *panel = panels;
    for (int64_t j = 0; j < block->columns; j += width, panel += padded_pairs * panel_bytes) {
        pn_matmul part = pn_matmul_from(block, 0, 0, j);
        part.columns = pn_least(width, part.columns);
        if (part.b.dtype == PN_BF16)
            PN_ISA_SELECT(pn_pack_loops)->pack_pairs(panel, part.b, part.depth, part.columns);
        else
            pack_quantized_pairs(panel, &part, panel_bytes);
        memset(panel + pairs * panel_bytes, 0, (size_t)((padded_pairs - pairs) * panel_bytes));
    }
}

static void multiply_pairs(const pn_matmul *block, const pn_upcoming *upcoming) {
    PN_ISA_SELECT(pn_tile_loops)->multiply_pairs(block, upcoming);
}

typedef enum row { FLOATS, DOUBLES, BYTES, BF16_VECTORS, BF16_AMX } row;

static const pn_microkernel table[BF16_AMX + 1] = {
    [FLOATS] = {PN_F32, PN_TILE_ROWS, 1, copy_reals, pack_reals, multiply_reals},
    [DOUBLES] = {PN_F64, PN_TILE_ROWS, 1, copy_reals, pack_reals, multiply_reals},
    [BYTES] = {PN_I16, PN_TILE_ROWS, 2, copy_pairs, pack_pairs, multiply_pairs},
    [BF16_VECTORS] = {PN_BF16, PN_TILE_ROWS, 2, copy_pairs, pack_pairs, multiply_pairs},
#if defined(__x86_64__)
    [BF16_AMX] = {PN_BF16, 2 * PN_AMX_ROWS, PN_AMX_DEPTH, copy_pairs, pack_pairs, pn_amx_multiply},
#endif
};

const pn_microkernel *pn_plain_microkernel_for(pn_dtype dtype) {
    return &table[dtype == PN_F64 ? DOUBLES : dtype == PN_I8 ? BYTES : FLOATS];
}

const pn_microkernel *pn_microkernel_for(pn_dtype dtype, pn_isa isa) {
    if (dtype == PN_BF16 && isa == PN_ISA_AMX) return &table[BF16_AMX];
    if (dtype == PN_BF16 && isa == PN_ISA_AVX512_BF16) return &table[BF16_VECTORS];
    return pn_plain_microkernel_for(dtype);
}
