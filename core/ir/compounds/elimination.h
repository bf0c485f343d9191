// Gaussian elimination on a batch of small matrices, which are the last two axes of a value. Each
// row takes nodes, and compile time, of its own. A matrix with more than PN_MOST_ROWS rows or
// columns is refused, but for a triangle that is only solved, and for what the target has a kernel
// for. Right-hand sides may be of any width, and their batch axes broadcast. Values are f32 or f64,
// and belong to the builder.
#ifndef PN_IR_COMPOUNDS_ELIMINATION_H
#define PN_IR_COMPOUNDS_ELIMINATION_H

#include "ir/build.h"

// Models with a gated delta rule solve a triangle for each chunk of 64 tokens.
enum { PN_MOST_ROWS = 8, PN_MOST_TRIANGLE_ROWS = 64 };

// A placeholder has one of each.
static inline int64_t pn_rows(const pn_value *x) { return x->rank < 2 ? 1 : x->sizes[x->rank - 2]; }
static inline int64_t pn_columns(const pn_value *x) {
    return x->rank < 2 ? 1 : x->sizes[x->rank - 1];
}
static inline pn_value *pn_transposed(pn_builder *b, pn_value *x) {
    return pn_transpose(b, x, x->rank - 2, x->rank - 1);
}
static inline pn_value *pn_fold_rows(pn_builder *b, pn_fold fold, pn_value *x) {
    return x->rank < 2 ? x : pn_reduce(b, fold, x, 1U << (x->rank - 2));
}

// As a column.
pn_value *pn_diagonal(pn_builder *b, pn_value *x);
// The first row, counting from 1, at which a column of bools holds, or 0: what LAPACK calls info.
pn_value *pn_first_row_where(pn_builder *b, pn_value *holds);

// PA = LU, with L below the diagonal of `factors` and U in the rest. Row k was exchanged with row
// exchanges[k], in order; `exchanges` is a column of i64.
typedef struct pn_lu {
    pn_value *factors, *exchanges;
} pn_lu;

pn_lu pn_factor_lu(pn_builder *b, pn_value *a);
// Px, or with `undoes` P'x. `x` has the batch axes of both.
pn_value *pn_exchange_rows(pn_builder *b, pn_value *exchanges, bool undoes, pn_value *x);
// The lower triangular L of A = LL', from A's lower triangle. Where A is not positive definite, the
// diagonal is not positive.
pn_value *pn_factor_cholesky(pn_builder *b, pn_value *a);

// Each gives the X of AX = B.
pn_value *pn_solve_triangle(pn_builder *b, pn_value *a, pn_triangle part, bool has_unit_diagonal,
                            pn_value *right);
pn_value *pn_solve_lu(pn_builder *b, pn_lu a, bool is_transposed, pn_value *right);

#endif
