// Products of matrices and vectors. Each operator is a product, alone or as
// beta * self + alpha * product, which is rounded once.
#include "ops/call.h"

// An operator's flags.
typedef enum product_kind {
    VECTORS,
    MATRIX_VECTOR,
    MATRICES,
    BATCHES,
    SUMMED_BATCHES
} product_kind;

// Of arguments i and i + 1, in their math dtype.
static pn_value *product_at(pn_call *c, int i) {
    static const int ranks[][2] = {[VECTORS] = {1, 1},
                                   [MATRIX_VECTOR] = {2, 1},
                                   [MATRICES] = {2, 2},
                                   [BATCHES] = {3, 3},
                                   [SUMMED_BATCHES] = {3, 3}};
    pn_builder *b = c->b;
    product_kind kind = (product_kind)c->op->flags;
    pn_value *x = pn_tensor_at(c, i), *y = pn_tensor_at(c, i + 1);
    if (x->rank != ranks[kind][0] || y->rank != ranks[kind][1] ||
        (x->rank == 3 && x->sizes[0] != y->sizes[0]) ||
        x->sizes[x->rank - 1] != y->sizes[y->rank == 3] ||
        (pn_is_unsigned(x->dtype) && x->dtype != PN_U8))
        return pn_refuse(b, "the operands cannot be multiplied");
    switch (kind) {
    case VECTORS:
        return pn_reshape(b, pn_dot(b, pn_unsqueeze(b, x, 0), pn_unsqueeze(b, y, 1)), 0, NULL);
    case MATRIX_VECTOR: return pn_flatten(b, pn_dot(b, x, pn_unsqueeze(b, y, 1)));
    case SUMMED_BATCHES: {
        int64_t depth = y->sizes[0] * y->sizes[1];
        return pn_dot(b, pn_reshape(b, pn_transpose(b, x, 0, 1), PN_SIZES(x->sizes[1], depth)),
                      pn_reshape(b, y, PN_SIZES(depth, y->sizes[2])));
    }
    default: return pn_dot(b, x, y);
    }
}

static void multiply(pn_call *c) {
    pn_value *product = product_at(c, 0);
    pn_return(c, pn_convert(c->b, product, pn_tensor_at(c, 0)->dtype));
}

// x, in the math dtype of `dtype`, times argument i. As in BLAS, a factor of zero hides even NaN.
static pn_value *scaled(pn_call *c, pn_value *x, int i, pn_dtype dtype) {
    pn_builder *b = c->b;
    if (pn_is_number(&c->args[i], 1)) return x;
    if (pn_is_number(&c->args[i], 0)) return pn_zeros(b, x->dtype, x->rank, x->sizes);
    return pn_mul(b, x, pn_widen(b, pn_filler_at(c, i, pn_is_half(dtype) ? x->dtype : dtype)));
}

static void multiply_and_add(pn_call *c) {
    pn_builder *b = c->b;
    pn_value *addend = pn_tensor_at(c, 0), *product = product_at(c, 1);
    pn_dtype dtype = addend->dtype;
    if (pn_tensor_at(c, 1)->dtype != dtype) pn_refuse(b, "the operands differ in dtype");
    addend = pn_widen(b, pn_broadcast(b, addend, product->rank, product->sizes));
    // A sum of no terms stays zero, even times infinity.
    if (pn_tensor_at(c, 1)->count > 0) product = scaled(c, product, 4, dtype);
    pn_value *sum = pn_add(b, product, scaled(c, addend, 3, dtype));
    pn_return(c, pn_convert(b, sum, dtype));
}

const pn_operator pn_matmul_operators[] = {
    {"dot vdot", multiply, VECTORS},
    {"mv", multiply, MATRIX_VECTOR},
    {"mm", multiply, MATRICES},
    {"bmm", multiply, BATCHES},
    {"addmv", multiply_and_add, MATRIX_VECTOR},
    {"addmm", multiply_and_add, MATRICES},
    {"baddbmm", multiply_and_add, BATCHES},
    {"addbmm", multiply_and_add, SUMMED_BATCHES},
    {0},
};
