// Routines for matrices so small that a call of LAPACK would cost more than its work. They are
// those of lapack.h's batches, and compute in float64.
#ifndef PN_HOST_KERNELS_TINY_MATRICES_H
#define PN_HOST_KERNELS_TINY_MATRICES_H

#include "targets/host/kernels/lapack.h"

// Whether the first operand is square and that small, and the first result no wider.
bool pn_has_tiny_matrices(const pn_launch *launch);

pn_matrix_routine pn_factor_tiny_lu, pn_solve_tiny_triangle;

#endif
