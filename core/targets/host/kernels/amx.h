// Products of bfloat16 on Intel's AMX, whose eight registers are matrices of up to 16 rows of 64
// bytes. Everything is borrowed.
#ifndef PN_HOST_KERNELS_AMX_H
#define PN_HOST_KERNELS_AMX_H

#include "targets/host/simd/matmul.h"

enum { PN_AMX_ROWS = 16, PN_AMX_DEPTH = 32 };

// As pn_tile_loops' `multiply_pairs`, for a depth that is a multiple of PN_AMX_DEPTH.
void pn_amx_multiply(const pn_matmul *product, const pn_upcoming *upcoming);

#endif
