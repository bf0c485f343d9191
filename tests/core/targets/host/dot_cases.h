// A product of random operands, checked against plain loops in double.
#ifndef PN_TESTS_DOT_CASES_H
#define PN_TESTS_DOT_CASES_H

#include "base/strides.h"
#include "products.h"
#include "targets/host/kernels/microkernel.h"

typedef enum layout { ROWS, COLUMNS, SPREAD, SAME_ROWS, SAME_COLUMNS, LAYOUT_COUNT } layout;

typedef struct factor {
    layout layout;
    int64_t gap;     // between rows or columns
    int shared_axes; // one bit for each batch axis whose stride is zero
} factor;

typedef struct dot_case {
    pn_dtype dtype;
    int64_t m, k, n;
    factor a, b;
    int batch_rank;
    int64_t batch[3];
    bool has_bytes; // b is int8, as before its conversion
} dot_case;

static inline double *make_factor(pn_array *x, const dot_case *c, factor f, pn_dtype dtype,
                                  int64_t rows, int64_t columns) {
    const int64_t strides[LAYOUT_COUNT][2] = {
        [ROWS] = {columns + f.gap, 1},
        [COLUMNS] = {1, rows + f.gap},
        [SPREAD] = {2 * columns + f.gap, 2},
        [SAME_ROWS] = {0, 1},
        [SAME_COLUMNS] = {1, 0},
    };
    *x = (pn_array){.dtype = dtype, .rank = c->batch_rank + 2};
    x->sizes[x->rank - 2] = rows;
    x->sizes[x->rank - 1] = columns;
    memcpy(x->strides + x->rank - 2, strides[f.layout], sizeof strides[0]);
    int64_t span = (rows - 1) * strides[f.layout][0] + (columns - 1) * strides[f.layout][1] + 1;
    for (int axis = c->batch_rank - 1; axis >= 0; axis--) {
        x->sizes[axis] = c->batch[axis];
        x->strides[axis] = f.shared_axes >> axis & 1 ? 0 : pn_greatest(span, 0);
        span += (c->batch[axis] - 1) * x->strides[axis];
    }
    return fill_randomly(x, c->k == 0 ? 0 : span);
}

static inline int64_t offset_of(const pn_array *x, int64_t matrix, int64_t row, int64_t column) {
    int64_t offset = row * x->strides[x->rank - 2] + column * x->strides[x->rank - 1];
    for (int axis = x->rank - 3; axis >= 0; matrix /= x->sizes[axis--])
        offset += matrix % x->sizes[axis] * x->strides[axis];
    return offset;
}

// Converting b first must give the very same bits.
static inline void check_converted(const pn_array *operands, const double *b_values,
                                   const pn_array *result) {
    pn_array converted[] = {operands[0], operands[1]}, *b = &converted[1], again = *result;
    int64_t count = pn_extent(b->rank, b->sizes, b->strides), size = pn_dtype_size(operands->dtype);
    b->dtype = operands->dtype;
    b->data = test_allocate(count, size);
    for (int64_t i = 0; i < count; i++) {
        int64_t word = pn_number_encode(pn_real(b_values[i]), b->dtype);
        memcpy((char *)b->data + i * size, &word, (size_t)size);
    }
    run_kernel(pn_host_dot, (pn_launch){.operand_count = 2, .operands = converted}, &again);
    CHECK(memcmp(again.data, result->data, 4 * (size_t)pn_product(again.sizes, again.rank)) == 0);
    free(b->data);
    free(again.data);
}

static inline void check_case(dot_case c) {
    pn_array operands[2], *a = &operands[0], *b = &operands[1];
    double *a_values = make_factor(a, &c, c.a, c.dtype, c.m, c.k);
    double *b_values = make_factor(b, &c, c.b, c.has_bytes ? PN_I8 : c.dtype, c.k, c.n);
    pn_array result = *a;
    result.dtype = pn_math_dtype(c.dtype);
    result.sizes[result.rank - 1] = c.n;
    run_kernel(pn_host_dot, (pn_launch){.operand_count = 2, .operands = operands}, &result);

    int64_t wrong = 0, a_step = a->strides[a->rank - 1], b_step = b->strides[b->rank - 2];
    for (int64_t i = 0; i < pn_product(result.sizes, result.rank); i++) {
        int64_t left = offset_of(a, i / c.n / c.m, i / c.n % c.m, 0);
        int64_t right = offset_of(b, i / c.n / c.m, 0, i % c.n);
        if (pn_is_float(c.dtype)) {
            reference expected = {0};
            for (int64_t k = 0; k < c.k; k++)
                add_term(&expected, a_values[left + k * a_step] * b_values[right + k * b_step]);
            wrong += !is_close(&result, i, expected);
        } else {
            uint64_t sum = 0;
            for (int64_t k = 0; k < c.k; k++)
                sum += (uint64_t)element_at(a, left + k * a_step).integer *
                       (uint64_t)element_at(b, right + k * b_step).integer;
            int64_t expected = result.dtype == PN_I32 ? (int32_t)sum : (int64_t)sum;
            wrong += element_at(&result, i).integer != expected;
        }
    }
    CHECKF(wrong == 0, "%d wrong in %s %d x %d x %d, layouts %d and %d, %d batch axes", (int)wrong,
           pn_dtype_name(c.dtype), (int)c.m, (int)c.k, (int)c.n, c.a.layout, c.b.layout,
           c.batch_rank);
    if (c.has_bytes) check_converted(operands, b_values, &result);
    free(a->data);
    free(b->data);
    free(result.data);
    free(a_values);
    free(b_values);
}

static inline factor random_factor(void) {
    layout last = test_random() % 2 ? COLUMNS : SAME_COLUMNS;
    return (factor){(layout)random_between(ROWS, last), 3 * random_between(0, 1),
                    (int)random_between(0, 7)};
}

static inline int64_t random_size(void) {
    static const int64_t limits[] = {1, 4, 13, 70};
    return random_between(1, limits[test_random() % PN_LENGTH(limits)]);
}

static inline void check_int4_case(pn_dtype dtype, int64_t m, int64_t k, int64_t n, int64_t group) {
    pn_array operands[] = {{NULL, dtype, 2, {m, k}},
                           {NULL, PN_U8, 2, {n, k / 2}},
                           {NULL, PN_BF16, 3, {n, k / group, 2}}};
    pn_array result = {NULL, PN_F32, 2, {m, n}};
    double *values[3];
    for (int i = 0; i < 3; i++) {
        make_dense(&operands[i]);
        values[i] = fill_randomly(&operands[i], pn_product(operands[i].sizes, operands[i].rank));
    }
    run_kernel(pn_host_int4_dot, (pn_launch){.operand_count = 3, .operands = operands}, &result);
    bool rounds = m > 3 && pn_microkernel_for(dtype, pn_isa_current())->factor_dtype == PN_BF16;
    int wrong = 0;
    for (int64_t i = 0; i < m * n; i++) {
        reference expected = {0};
        for (int64_t at = i % n * k, step = 0; step < k; step++, at++) {
            const double *range = &values[2][at / group * 2], x = values[0][i / n * k + step];
            double scaled = ((int)values[1][at / 2] >> at % 2 * 4 & 15) * range[0];
            int64_t word = pn_number_encode(pn_real(scaled + range[1]), PN_BF16);
            add_term(&expected, x * (rounds ? pn_number_decode(&word, PN_BF16).real : scaled));
            add_term(&expected, rounds ? 0 : x * range[1]);
        }
        wrong += !is_close(&result, i, expected);
    }
    CHECKF(wrong == 0, "%d wrong in %s %d x %d x %d, in groups of %d", wrong, pn_dtype_name(dtype),
           (int)m, (int)k, (int)n, (int)group);
    for (int i = 0; i < 3; i++) {
        free(operands[i].data);
        free(values[i]);
    }
    free(result.data);
}

#endif
