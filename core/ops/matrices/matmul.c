// Products of matrices and vectors. Each operator is a product, alone or as
// beta * self + alpha * product, which is rounded once.
#include "base/strides.h"
#include "ir/compounds/quantized.h"
#include "ir/formulas.h"
#include "ops/forms/elementwise.h"

// The low bits of an operator's flags.
typedef enum product_kind {
    VECTORS,
    MATRIX_VECTOR,
    MATRICES,
    BATCHES,
    SUMMED_BATCHES
} product_kind;

// The others. An operator with an out_dtype takes it after its tensors.
enum { KIND_BITS = 7, HAS_OUT_DTYPE = 8 };

// Of arguments i and i + 1, in their math dtype.
static pn_value *product_at(pn_call *c, int i) {
    static const int ranks[][2] = {[VECTORS] = {1, 1},
                                   [MATRIX_VECTOR] = {2, 1},
                                   [MATRICES] = {2, 2},
                                   [BATCHES] = {3, 3},
                                   [SUMMED_BATCHES] = {3, 3}};
    pn_builder *b = c->b;
    product_kind kind = (product_kind)(c->op->flags & KIND_BITS);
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

// Of the product of arguments i and i + 1. As on CUDA, halves may ask for float32.
static pn_dtype result_dtype(pn_call *c, int i) {
    pn_dtype own = pn_tensor_at(c, i)->dtype;
    pn_dtype asked = c->op->flags & HAS_OUT_DTYPE ? pn_dtype_at(c, i + 2, own) : own;
    if (asked != own && !(pn_is_half(own) && asked == PN_F32))
        pn_refuse(c->b, "the product cannot have this dtype");
    return asked;
}

static void multiply(pn_call *c) {
    pn_value *product = product_at(c, 0);
    pn_return(c, pn_convert(c->b, product, result_dtype(c, 0)));
}

// x, in the math dtype of `dtype`, times argument i. As in BLAS, a factor of zero hides even NaN.
static pn_value *scaled(pn_call *c, pn_value *x, int i, pn_dtype dtype) {
    pn_builder *b = c->b;
    if (pn_is_number(&c->args[i], 1)) return x;
    if (pn_is_number(&c->args[i], 0)) return pn_zeros(b, x->dtype, x->rank, x->sizes);
    return pn_mul(b, x, pn_widen(b, pn_filler_at(c, i, pn_is_half(dtype) ? x->dtype : dtype)));
}

static pn_value *product_and_addend(pn_call *c) {
    pn_builder *b = c->b;
    pn_value *addend = pn_tensor_at(c, 0), *product = product_at(c, 1);
    pn_dtype dtype = result_dtype(c, 1);
    int beta = c->op->flags & HAS_OUT_DTYPE ? 4 : 3;
    if (addend->dtype != dtype && addend->dtype != pn_tensor_at(c, 1)->dtype)
        pn_refuse(b, "the operands differ in dtype");
    addend = pn_widen(b, pn_broadcast(b, addend, product->rank, product->sizes));
    // A sum of no terms stays zero, even times infinity.
    if (pn_tensor_at(c, 1)->count > 0) product = scaled(c, product, beta + 1, dtype);
    return pn_convert(b, pn_add(b, product, scaled(c, addend, beta, dtype)), dtype);
}

static void multiply_and_add(pn_call *c) { pn_return(c, product_and_addend(c)); }

// Then gelu if argument 5 says so, or else relu.
static void multiply_add_and_activate(pn_call *c) {
    pn_builder *b = c->b;
    pn_value *sum = product_and_addend(c), *x = pn_widen(b, sum);
    if (pn_flag_at(c, 5))
        x = pn_mul(b, pn_times(b, x, 0.5), pn_plus(b, pn_erf(b, pn_times(b, x, M_SQRT1_2)), 1));
    else
        x = pn_max(b, x, pn_literal(b, x, 0));
    pn_return(c, pn_convert(b, x, sum->dtype));
}

// In the order of its memory, so that a product can read the bytes themselves.
static pn_value *as_int32(pn_builder *b, pn_value *matrix) {
    int64_t strides[PN_MAX_RANK];
    pn_strides_of(matrix, strides);
    if (b->status != PN_OK || strides[0] >= strides[1]) return pn_convert(b, matrix, PN_I32);
    return pn_transpose(b, pn_convert(b, pn_transpose(b, matrix, 0, 1), PN_I32), 0, 1);
}

// Bytes, summed in int32.
static void multiply_bytes(pn_call *c) {
    pn_builder *b = c->b;
    pn_value *x = pn_tensor_at(c, 0), *y = pn_tensor_at(c, 1);
    if ((x->dtype != PN_I8 && x->dtype != PN_U8) || y->dtype != PN_I8 || x->rank != 2 ||
        y->rank != 2)
        pn_refuse(b, "the operands are not matrices of bytes");
    x = as_int32(b, x);
    pn_return(c, pn_dot(b, x, as_int32(b, y)));
}

// (x[m, k], weights[n, k] of int8, scales[n])
static void multiply_by_quantized(pn_call *c) {
    pn_builder *b = c->b;
    pn_value *x = pn_tensor_at(c, 0), *weights = pn_tensor_at(c, 1), *scales = pn_tensor_at(c, 2);
    pn_value *product = pn_quantized_dot(b, x, weights, scales);
    if (x->dtype == PN_F64) pn_refuse(b, "the CPU has no kernel for float64");
    if (b->status == PN_OK && (c->args[0].tensor.strides[1] != 1 ||
                               !pn_is_row_major(2, weights->sizes, c->args[1].tensor.strides)))
        pn_refuse(b, "an operand is not contiguous");
    pn_return(c, pn_convert(b, product, x->dtype));
}

// (x[m, k], codes, ranges), as PN_INT4_DOT takes them
static void multiply_by_int4(pn_call *c) {
    pn_value *x = pn_tensor_at(c, 0), *codes = pn_tensor_at(c, 1), *ranges = pn_tensor_at(c, 2);
    pn_return(c, pn_convert(c->b, pn_int4_dot(c->b, x, codes, ranges), x->dtype));
}

// (self, column, row, beta, alpha)
static pn_value *outer_sum(pn_builder *b, pn_value *const *x, const pn_arg *args) {
    bool is_logical = x[0]->dtype == PN_BOOL;
    pn_map_op times = is_logical ? PN_AND : PN_MUL;
    pn_value *column = pn_map(b, times, (pn_value *[3]){x[4], x[1]});
    pn_value *product = pn_map(b, times, (pn_value *[3]){column, x[2]});
    if (pn_is_number(&args[3], 0)) return product;
    pn_value *addend = pn_map(b, times, (pn_value *[3]){x[3], x[0]});
    return is_logical ? pn_or(b, addend, product) : pn_add(b, addend, product);
}

// Argument i, which has at most one axis, with another of size 1 at the end.
static pn_arg unsqueezed(pn_call *c, int i, int64_t *strides) {
    pn_tensor layout = c->args[i].tensor;
    pn_value *x = pn_unsqueeze(c->b, pn_tensor_at(c, i), layout.rank);
    strides[0] = strides[1] = layout.rank > 0 ? layout.strides[0] : 1;
    layout.rank = x->rank;
    layout.sizes = x->sizes;
    layout.strides = strides;
    return pn_arg_with_value(&layout, x);
}

// An outer product sums nothing, so it is elementwise once the first vector stands as a column.
static void add_outer_product(pn_call *c) {
    pn_value *addend = pn_tensor_at(c, 0), *column = pn_tensor_at(c, 1), *row = pn_tensor_at(c, 2);
    if (c->args[0].kind != PN_ARG_TENSOR || column->rank != 1 || row->rank != 1) {
        pn_refuse(c->b, "an outer product takes vectors, and an addend on the device");
        return;
    }
    (void)pn_broadcast(c->b, addend, PN_SIZES(column->count, row->count));
    const pn_arg given[] = {c->args[0], c->args[1]};
    int64_t strides[2][2];
    // The CPU expands the addend first, which gives one of rank 0 a full say in promotion.
    if (addend->rank == 0) c->args[0] = unsqueezed(c, 0, strides[0]);
    c->args[1] = unsqueezed(c, 1, strides[1]);
    pn_apply_formula(c, outer_sum, "xxxpp", PN_ANY);
    c->args[0] = given[0];
    c->args[1] = given[1];
}

const pn_operator pn_matmul_operators[] = {
    {"dot vdot", multiply, VECTORS},
    {"mv", multiply, MATRIX_VECTOR},
    {"mm", multiply, MATRICES},
    {"mm.dtype", multiply, MATRICES | HAS_OUT_DTYPE},
    {"bmm", multiply, BATCHES},
    {"bmm.dtype", multiply, BATCHES | HAS_OUT_DTYPE},
    {"addmv", multiply_and_add, MATRIX_VECTOR},
    {"addmm", multiply_and_add, MATRICES},
    {"addmm.dtype", multiply_and_add, MATRICES | HAS_OUT_DTYPE},
    {"baddbmm", multiply_and_add, BATCHES},
    {"baddbmm.dtype", multiply_and_add, BATCHES | HAS_OUT_DTYPE},
    {"addbmm", multiply_and_add, SUMMED_BATCHES},
    {"_addmm_activation", multiply_add_and_activate, MATRICES},
    {"_int_mm", multiply_bytes},
    {"_weight_int8pack_mm", multiply_by_quantized},
    {"ponte::int4_mm", multiply_by_int4},
    {"addr", add_outer_product},
    {0},
};
