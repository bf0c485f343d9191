// Each size is a constant in its own copy of the loops, so that they unroll.
#include "targets/host/kernels/tiny_matrices.h"

#include <math.h>

#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 4")

enum { LARGEST = 4 };

typedef struct matrix {
    const void *data;
    pn_dtype dtype;
    int64_t row_stride, column_stride;
} matrix;

bool pn_has_tiny_matrices(const pn_launch *launch) {
    const pn_array *a = launch->operands, *y = launch->results;
    int64_t n = a->sizes[a->rank - 1];
    return n <= LARGEST && a->sizes[a->rank - 2] == n && y->sizes[y->rank - 1] <= n;
}

INLINE matrix operand_of(const pn_matrix_job *job, int i, pn_dtype dtype) {
    const pn_array *x = &job->launch->operands[i];
    return (matrix){pn_part_of(job, x, 2), dtype, x->strides[x->rank - 2], x->strides[x->rank - 1]};
}

INLINE double get(matrix x, int64_t row, int64_t column) {
    int64_t at = row * x.row_stride + column * x.column_stride;
    return x.dtype == PN_F32 ? ((const float *)x.data)[at] : ((const double *)x.data)[at];
}

INLINE void set(void *x, int64_t at, double number, pn_dtype dtype) {
    if (dtype == PN_F32)
        ((float *)x)[at] = (float)number;
    else
        ((double *)x)[at] = number;
}

INLINE void factor(const pn_matrix_job *job, int n, pn_dtype dtype) {
    matrix given = operand_of(job, 0, dtype);
    int64_t *exchanges = pn_part_of(job, &job->launch->results[1], 2);
    void *factors = pn_part_of(job, job->launch->results, 2);
    double a[LARGEST][LARGEST];
    UNROLLED for (int i = 0; i < n; i++) UNROLLED for (int j = 0; j < n; j++) a[i][j] =
        get(given, i, j);
    UNROLLED for (int k = 0; k < n; k++) {
        int other = k;
        double largest = fabs(a[k][k]);
        UNROLLED for (int i = k + 1; i < n; i++) {
            other += (i - other) * (fabs(a[i][k]) > largest); // no branch could foresee this
            largest = fabs(a[i][k]) > largest ? fabs(a[i][k]) : largest;
        }
        exchanges[k] = other;
        double top[LARGEST];
        UNROLLED for (int j = 0; j < n; j++) {
            top[j] = a[other][j];
            a[other][j] = a[k][j];
            set(factors, k * n + j, top[j], dtype);
        }
        UNROLLED for (int i = k + 1; i < n; i++) {
            if (top[k] != 0) a[i][k] /= top[k]; // a pivot of zero has only zeros under it
            UNROLLED for (int j = k + 1; j < n; j++) a[i][j] -= a[i][k] * top[j];
        }
    }
}

INLINE void solve(const pn_matrix_job *job, int n, pn_dtype dtype) {
    const pn_launch *launch = job->launch;
    matrix a = operand_of(job, 0, dtype), right = operand_of(job, 1, dtype);
    void *solution = pn_part_of(job, launch->results, 2);
    int64_t width = launch->results->sizes[launch->results->rank - 1];
    bool is_lower = launch->variant == PN_LOWER, is_unit = *(const int64_t *)launch->attributes;
    for (int64_t column = 0; column < width; column++) {
        double known[LARGEST];
        UNROLLED for (int i = 0; i < n; i++) {
            int row = is_lower ? i : n - 1 - i;
            double x = get(right, row, column);
            UNROLLED for (int j = 0; j < i; j++) x -=
                get(a, row, is_lower ? j : n - 1 - j) * known[j];
            known[i] = is_unit ? x : x / get(a, row, row);
            set(solution, row * width + column, known[i], dtype);
        }
    }
}

#define WITH_CONSTANT_SIZE(routine, job, dtype)                                                    \
    switch ((job)->rows) {                                                                         \
    case 1: routine(job, 1, dtype); break;                                                         \
    case 2: routine(job, 2, dtype); break;                                                         \
    case 3: routine(job, 3, dtype); break;                                                         \
    default: routine(job, LARGEST, dtype); break;                                                  \
    }

bool pn_factor_tiny_lu(pn_matrix_job *job) {
    if (job->launch->results->dtype == PN_F32) {
        WITH_CONSTANT_SIZE(factor, job, PN_F32)
    } else {
        WITH_CONSTANT_SIZE(factor, job, PN_F64)
    }
    return true;
}

bool pn_solve_tiny_triangle(pn_matrix_job *job) {
    if (job->launch->results->dtype == PN_F32) {
        WITH_CONSTANT_SIZE(solve, job, PN_F32)
    } else {
        WITH_CONSTANT_SIZE(solve, job, PN_F64)
    }
    return true;
}
