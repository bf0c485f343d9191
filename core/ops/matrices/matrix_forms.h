// The arguments and results of linear algebra: batches of f32 or f64 matrices, in the last two
// axes.
#ifndef PN_OPS_MATRICES_MATRIX_FORMS_H
#define PN_OPS_MATRICES_MATRIX_FORMS_H

#include "ir/compounds/elimination.h"
#include "ops/forms/call.h"

static inline pn_value *pn_matrix_at(pn_call *c, int i) {
    pn_value *a = pn_tensor_at(c, i);
    bool is_taken = a->rank >= 2 && (a->dtype == PN_F32 || a->dtype == PN_F64);
    return is_taken ? a : pn_refuse(c->b, "an argument is not a float32 or float64 matrix");
}

static inline pn_value *pn_square_at(pn_call *c, int i) {
    pn_value *a = pn_matrix_at(c, i);
    return pn_rows(a) == pn_columns(a) ? a : pn_refuse(c->b, "a matrix is not square");
}

// As LAPACK lays a matrix out.
static inline void pn_return_by_columns(pn_call *c, pn_value *x) {
    int order[PN_MAX_RANK];
    for (int axis = 0; axis < x->rank; axis++)
        order[axis] = x->rank < 2 || axis < x->rank - 2 ? axis : 2 * x->rank - 3 - axis;
    pn_return_in_order(c, x, order);
}

#endif
