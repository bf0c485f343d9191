// The factorisations and what uses them, a matrix at a time. LAPACK reads a row-major matrix as its
// transpose, so a triangle that is lower here is upper there.
#include <math.h>
#include <string.h>

#include "base/dtype.h"
#include "base/integer.h"
#include "targets/host/kernels/lapack.h"
#include "targets/host/kernels/tiny_matrices.h"
#include "targets/host/simd/loops.h"

static void *result_of(const pn_matrix_job *job, int i, int own_axes) {
    return pn_part_of(job, &job->launch->results[i], own_axes);
}

static int64_t element_bytes(const pn_matrix_job *job) {
    return pn_dtype_size(job->launch->results->dtype);
}

static int last_size(const pn_array *x) { return (int)x->sizes[x->rank - 1]; }

static bool lu(pn_matrix_job *job) {
    int m = job->rows, n = job->columns, info;
    pn_load_columns_of(job, job->copy, job->launch->operands);
    job->lapack->getrf(&m, &n, job->copy, &m, job->integers, &info);
    pn_move(element_bytes(job), (pn_plane){result_of(job, 0, 2), n, 1}, (pn_plane){job->copy, 1, m},
            m, n);
    int64_t *exchanges = result_of(job, 1, 2);
    for (int i = 0; i < pn_least(m, n); i++)
        exchanges[i] = job->integers[i] - 1;
    return true;
}

static bool cholesky(pn_matrix_job *job) {
    int n = job->rows, info;
    int64_t size = element_bytes(job);
    char *lower = result_of(job, 0, 2);
    pn_load_rows(job, lower, job->launch->operands);
    job->lapack->potrf("U", &n, lower, &n, &info);
    for (int64_t i = 0; i < n; i++)
        memset(lower + (i * n + i + 1) * size, 0, (size_t)((n - i - 1) * size));
    if (info <= 0) return true;
    pn_dtype dtype = job->launch->results->dtype;
    char *pivot = lower + (info - 1) * (n + (int64_t)1) * size;
    if (pn_number_decode(pivot, dtype).real > 0) memset(pivot, 0, (size_t)size);
    return true;
}

// AX = B is X'A' = B'.
static bool solve_triangle(pn_matrix_job *job) {
    const pn_launch *launch = job->launch;
    int n = job->rows, count = last_size(launch->results);
    int64_t one = pn_number_encode(pn_real(1), launch->results->dtype);
    void *x = result_of(job, 0, 2);
    pn_load_rows(job, job->copy, &launch->operands[0]);
    pn_load_rows(job, x, &launch->operands[1]);
    job->lapack->trsm("R", launch->variant == PN_LOWER ? "U" : "L", "N",
                      *(const int64_t *)launch->attributes ? "U" : "N", &count, &n, &one, job->copy,
                      &n, x, &count);
    return true;
}

static bool exchange_rows(pn_matrix_job *job) {
    const pn_array *exchanges = &job->launch->operands[0], *y = job->launch->results;
    const int64_t *others = pn_part_of(job, exchanges, 2);
    int64_t words = last_size(y) * element_bytes(job) / 4, rows = y->sizes[y->rank - 2];
    uint32_t *x = result_of(job, 0, 2);
    pn_load_rows(job, x, &job->launch->operands[1]);
    for (int64_t i = 0; i < job->rows; i++) {
        int64_t k = job->launch->variant ? job->rows - 1 - i : i;
        int64_t other =
            pn_greatest(0, pn_least(others[k * exchanges->strides[exchanges->rank - 2]], rows - 1));
        for (int64_t j = 0; j < words && other != k; j++) {
            uint32_t held = x[k * words + j];
            x[k * words + j] = x[other * words + j];
            x[other * words + j] = held;
        }
    }
    return true;
}

static bool qr(pn_matrix_job *job) {
    int m = job->rows, n = job->columns, info;
    void *factors = result_of(job, 0, 2);
    pn_load_columns_of(job, factors, job->launch->operands);
    job->lapack->geqrf(&m, &n, factors, &m, result_of(job, 1, 1), job->work, &job->work_length,
                       &info);
    return true;
}

static bool reflect(pn_matrix_job *job) {
    const pn_launch *launch = job->launch;
    const pn_array *operands = launch->operands;
    int m = job->rows, n = last_size(&operands[launch->variant == PN_FORM_Q ? 0 : 2]);
    int k = last_size(&operands[1]), info;
    void *y = result_of(job, 0, 2), *scales = pn_part_of(job, &operands[1], 1);
    if (launch->variant == PN_FORM_Q) {
        pn_load_columns_of(job, y, &operands[0]);
        job->lapack->orgqr(&m, &n, &k, y, &m, scales, job->work, &job->work_length, &info);
        return true;
    }
    pn_load_columns_of(job, job->copy, &operands[0]);
    pn_load_columns_of(job, y, &operands[2]);
    job->lapack->ormqr("L", launch->variant == PN_APPLY_Q ? "N" : "T", &m, &n, &k, job->copy, &m,
                       scales, y, &m, job->work, &job->work_length, &info);
    return true;
}

// Some libraries print a complaint about such a matrix, or never finish with it.
static bool is_finite_copy(const pn_matrix_job *job) {
    int64_t count = (int64_t)job->rows * job->columns;
    int is_finite = 1; // not a bool, so that the loops are vectorized
    if (job->launch->results->dtype == PN_F32)
        for (int64_t i = 0; i < count; i++)
            is_finite &= fabsf(((const float *)job->copy)[i]) < INFINITY;
    else
        for (int64_t i = 0; i < count; i++)
            is_finite &= fabs(((const double *)job->copy)[i]) < INFINITY;
    return is_finite;
}

static bool svd(pn_matrix_job *job) {
    static const char *const wanted[] = {
        [PN_NO_VECTORS] = "N", [PN_OWN_VECTORS] = "S", [PN_ALL_VECTORS] = "A"};
    const pn_launch *launch = job->launch;
    bool has_vectors = launch->variant != PN_NO_VECTORS, is_query = job->work_length < 0;
    int m = job->rows, n = job->columns,
        right_rows = has_vectors ? last_size(&launch->results[2]) : 1, info;
    pn_load_columns_of(job, job->copy, launch->operands);
    if (!is_query && !is_finite_copy(job)) return false;
    job->lapack->gesdd(wanted[launch->variant], &m, &n, job->copy, &m, result_of(job, 0, 1),
                       has_vectors ? result_of(job, 1, 2) : job->work, &m,
                       has_vectors ? result_of(job, 2, 2) : job->work, &right_rows, job->work,
                       &job->work_length, job->integers, &info);
    if (is_query) job->integers[0] = 8 * (int)pn_least(m, n); // as its manual says
    return info == 0;
}

static bool eigh(pn_matrix_job *job) {
    const pn_launch *launch = job->launch;
    bool has_vectors = launch->variant != PN_NO_VECTORS;
    int n = job->rows, info;
    void *a = has_vectors ? result_of(job, 1, 2) : job->copy;
    pn_load_columns_of(job, a, launch->operands);
    job->lapack->syevd(has_vectors ? "V" : "N",
                       *(const int64_t *)launch->attributes == PN_LOWER ? "L" : "U", &n, a, &n,
                       result_of(job, 0, 1), job->work, &job->work_length, job->integers,
                       &job->integer_length, &info);
    return info == 0;
}

pn_status pn_host_lu(const pn_launch *launch) {
    return pn_for_each_matrix(launch, 2, false,
                              pn_has_tiny_matrices(launch) ? pn_factor_tiny_lu : lu, NULL);
}

pn_status pn_host_cholesky(const pn_launch *launch) {
    return pn_for_each_matrix(launch, 2, false, cholesky, NULL);
}

pn_status pn_host_solve_triangle(const pn_launch *launch) {
    return pn_for_each_matrix(
        launch, 2, false, pn_has_tiny_matrices(launch) ? pn_solve_tiny_triangle : solve_triangle,
        NULL);
}

pn_status pn_host_exchange_rows(const pn_launch *launch) {
    return pn_for_each_matrix(launch, 2, false, exchange_rows, NULL);
}

pn_status pn_host_qr(const pn_launch *launch) {
    return pn_for_each_matrix(launch, 2, true, qr, NULL);
}

pn_status pn_host_reflect(const pn_launch *launch) {
    return pn_for_each_matrix(launch, 2, true, reflect, NULL);
}

pn_status pn_host_svd(const pn_launch *launch) {
    return pn_for_each_matrix(launch, 1, true, svd,
                              "linalg.svd: The algorithm failed to converge because the input "
                              "matrix contained non-finite values or is ill-conditioned");
}

pn_status pn_host_eigh(const pn_launch *launch) {
    return pn_for_each_matrix(launch, 1, true, eigh,
                              "linalg.eigh: The algorithm failed to converge because the input "
                              "matrix is ill-conditioned or has too many repeated eigenvalues");
}
