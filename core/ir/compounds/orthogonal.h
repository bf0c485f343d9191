// The factorisations into orthogonal matrices, of a batch in the last two axes. Each is refused
// unless the target has a kernel for it. Values are f32 or f64, and belong to the builder.
#ifndef PN_IR_COMPOUNDS_ORTHOGONAL_H
#define PN_IR_COMPOUNDS_ORTHOGONAL_H

#include "ir/compounds/elimination.h"

// R is on and above the diagonal of the factors. Q is the product of the reflectors below it.
typedef struct pn_qr {
    pn_value *factors, *scales;
} pn_qr;

pn_qr pn_factor_qr(pn_builder *b, pn_value *a);
// As many columns of Q as the factors have, which is no more than they have rows.
pn_value *pn_form_q(pn_builder *b, pn_qr qr);
// Qx or Q'x, where x has the batch axes of the factors.
pn_value *pn_apply_q(pn_builder *b, pn_qr qr, bool transposes, pn_value *x);

// A = left diag(values) right. A side that was not asked for is NULL.
typedef struct pn_spectrum {
    pn_value *left, *values, *right;
} pn_spectrum;

pn_spectrum pn_factor_svd(pn_builder *b, pn_value *a, pn_vectors vectors);
// Of the symmetric matrix that has this triangle. It gives no right side.
pn_spectrum pn_factor_eigh(pn_builder *b, pn_value *a, pn_triangle part, pn_vectors vectors);

#endif
