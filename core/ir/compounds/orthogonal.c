// Empty matrices are resolved here. The kernels write matrices by columns, so each is recorded as
// its transpose.
#include "ir/compounds/orthogonal.h"

#include "ir/compounds/compound.h"
#include "ir/formulas.h"

// A vector or a matrix with the batch axes of another matrix.
typedef struct shape {
    int rank;
    int64_t sizes[PN_MAX_RANK];
} shape;

static shape matrices_like(const pn_value *a, int64_t rows, int64_t columns) {
    shape s = {a->rank};
    for (int axis = 0; axis < a->rank; axis++)
        s.sizes[axis] = axis < a->rank - 2 ? a->sizes[axis] : axis < a->rank - 1 ? rows : columns;
    return s;
}

static shape vectors_like(const pn_value *a, int64_t length) {
    shape s = matrices_like(a, length, 1);
    s.rank--;
    return s;
}

// False once the builder has failed.
static bool can_record(pn_builder *b, pn_primitive primitive, const pn_value *a) {
    if (!pn_has_kernel(b, primitive, a->dtype))
        pn_refuse(b, "the target has no kernel for this factorization");
    return b->status == PN_OK;
}

// `node` lacks only the dtype and the shape. The results of an empty first operand are zeros.
static void record(pn_builder *b, pn_value node, int count, const shape *shapes,
                   pn_value **values) {
    const pn_value *a = node.operands[0];
    bool is_empty = a->count == 0;
    pn_value results[PN_MAX_RESULTS];
    for (int i = 0; i < count; i++) {
        results[i] = node;
        results[i].dtype = a->dtype;
        results[i].rank = shapes[i].rank;
        results[i].sizes = shapes[i].sizes;
        if (is_empty) values[i] = pn_record_zeros(b, &results[i]);
    }
    if (!is_empty) pn_record_results(b, count, results, values);
}

static pn_value *identity_like(pn_builder *b, const pn_value *a) {
    return pn_broadcast(b, pn_identity(b, a->dtype, pn_rows(a), pn_columns(a)), a->rank, a->sizes);
}

pn_qr pn_factor_qr(pn_builder *b, pn_value *a) {
    if (!can_record(b, PN_QR, a)) return (pn_qr){a, a};
    int64_t m = pn_rows(a), n = pn_columns(a);
    pn_value *values[2];
    record(b, (pn_value){PN_QR, .operands = &a, .operand_count = 1}, 2,
           (shape[]){matrices_like(a, n, m), vectors_like(a, pn_least(m, n))}, values);
    return (pn_qr){pn_transposed(b, values[0]), values[1]};
}

static pn_value *reflect(pn_builder *b, pn_qr qr, pn_reflection how, pn_value *x) {
    if (!can_record(b, PN_REFLECT, qr.factors)) return x;
    const pn_value *a = qr.factors;
    int64_t k = qr.scales->rank > 0 ? qr.scales->sizes[qr.scales->rank - 1] : 0;
    shape scales = vectors_like(a, k), given = matrices_like(a, pn_rows(a), pn_columns(x));
    if (k > pn_least(pn_rows(a), pn_columns(a)) || qr.scales->dtype != a->dtype ||
        x->dtype != a->dtype || !pn_has_shape(qr.scales, scales.rank, scales.sizes) ||
        !pn_has_shape(x, given.rank, given.sizes))
        return pn_refuse(b, "the reflectors do not match");
    if (qr.scales->count == 0 || x->count == 0) return how == PN_FORM_Q ? identity_like(b, x) : x;
    pn_value node = {PN_REFLECT, (int)how, .operands = (pn_value *[]){qr.factors, qr.scales, x},
                     .operand_count = how == PN_FORM_Q ? 2 : 3},
             *y;
    record(b, node, 1, (shape[]){matrices_like(x, pn_columns(x), pn_rows(x))}, &y);
    return pn_transposed(b, y);
}

pn_value *pn_form_q(pn_builder *b, pn_qr qr) {
    if (pn_columns(qr.factors) > pn_rows(qr.factors)) return pn_refuse(b, "Q has too few columns");
    return reflect(b, qr, PN_FORM_Q, qr.factors);
}

pn_value *pn_apply_q(pn_builder *b, pn_qr qr, bool transposes, pn_value *x) {
    return reflect(b, qr, transposes ? PN_APPLY_TRANSPOSED_Q : PN_APPLY_Q, x);
}

pn_spectrum pn_factor_svd(pn_builder *b, pn_value *a, pn_vectors vectors) {
    if (!can_record(b, PN_SVD, a)) return (pn_spectrum){a, a, a};
    int64_t m = pn_rows(a), n = pn_columns(a), k = pn_least(m, n);
    bool is_full = vectors == PN_ALL_VECTORS;
    shape shapes[] = {vectors_like(a, k), matrices_like(a, is_full ? m : k, m),
                      matrices_like(a, n, is_full ? n : k)};
    pn_value *values[3];
    record(b, (pn_value){PN_SVD, (int)vectors, .operands = &a, .operand_count = 1},
           vectors == PN_NO_VECTORS ? 1 : 3, shapes, values);
    if (vectors == PN_NO_VECTORS) return (pn_spectrum){.values = values[0]};
    for (int i = 1; i <= 2; i++)
        values[i] = pn_transposed(b, a->count == 0 ? identity_like(b, values[i]) : values[i]);
    return (pn_spectrum){values[1], values[0], values[2]};
}

pn_spectrum pn_factor_eigh(pn_builder *b, pn_value *a, pn_triangle part, pn_vectors vectors) {
    if (!can_record(b, PN_EIGH, a)) return (pn_spectrum){a, a};
    int64_t n = pn_rows(a);
    bool has_vectors = vectors != PN_NO_VECTORS;
    pn_value node = {PN_EIGH,
                     has_vectors,
                     .attributes = &(int64_t){part},
                     .attribute_words = 1,
                     .operands = &a,
                     .operand_count = 1},
             *values[2];
    record(b, node, 1 + has_vectors, (shape[]){vectors_like(a, n), matrices_like(a, n, n)}, values);
    return (pn_spectrum){has_vectors ? pn_transposed(b, values[1]) : NULL, values[0]};
}
