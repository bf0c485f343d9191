// A library that shares one matrix between its own threads rounds differently for each number of
// them. So each matrix stays on one thread, and the pool shares the batch.
#include "targets/host/kernels/lapack.h"

#include <float.h>
#include <limits.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>

#include "base/dtype.h"
#include "base/integer.h"
#include "base/status.h"
#include "targets/host/memory.h"
#include "targets/host/pool.h"
#include "targets/host/simd/loops.h"

enum { SMALLEST_TASK_ELEMENTS = 2048 };

static pn_lapack singles, doubles;
static int (*limit_own_threads)(int count); // of the calling thread; gives the earlier limit

bool pn_lapack_open(void *(*find)(const char *name)) {
#define ROUTINE(name)                                                                              \
    {                                                                                              \
        #name, offsetof(pn_lapack, name)                                                           \
    }
    static const struct {
        const char *name;
        size_t offset;
    } routines[] = {ROUTINE(getrf), ROUTINE(potrf), ROUTINE(trsm),  ROUTINE(geqrf),
                    ROUTINE(orgqr), ROUTINE(ormqr), ROUTINE(gesdd), ROUTINE(syevd)};
#undef ROUTINE
    if (!find) return false;
    for (int i = 0; i < 2 * PN_LENGTH(routines); i++) {
        char name[16];
        (void)snprintf(name, sizeof name, "%c%s_", "sd"[i % 2], routines[i / 2].name);
        void *address = find(name);
        if (!address) return false;
        memcpy((char *)(i % 2 ? &doubles : &singles) + routines[i / 2].offset, (void *)&address,
               sizeof address);
    }
    void *limit = find("MKL_Set_Num_Threads_Local");
    if (!limit) limit = find("openblas_set_num_threads_local");
    memcpy((void *)&limit_own_threads, (void *)&limit, sizeof limit);
    return true;
}

typedef struct batch {
    pn_matrix_job job; // its memory is the first task's
    pn_matrix_routine *routine;
    int64_t count, tasks, task_bytes;
    _Atomic int64_t first_failed; // or `count`
} batch;

static bool run_alone(const batch *b, pn_matrix_job *job, int64_t end) {
    int earlier = limit_own_threads ? limit_own_threads(1) : 0;
    while (job->index < end && b->routine(job))
        job->index++;
    if (limit_own_threads) limit_own_threads(earlier);
    return job->index == end;
}

static void run_part(void *context, int64_t task, void *scratch) {
    batch *b = context;
    pn_matrix_job job = b->job;
    job.copy = (char *)job.copy + task * b->task_bytes;
    job.work = (char *)job.work + task * b->task_bytes;
    job.integers = (int *)((char *)job.integers + task * b->task_bytes);
    job.index = b->count * task / b->tasks;
    if (run_alone(b, &job, b->count * (task + 1) / b->tasks)) return;
    for (int64_t seen = b->first_failed; job.index < seen;)
        if (atomic_compare_exchange_weak(&b->first_failed, &seen, job.index)) break;
}

// False if the lengths do not fit LAPACK's integers.
static bool ask_for_lengths(batch *b, pn_dtype dtype) {
    int64_t answer = 0;
    int integers = 0;
    pn_matrix_job query = b->job;
    query.copy = query.work = &answer;
    query.integers = &integers;
    query.work_length = query.integer_length = -1;
    run_alone(b, &query, 1);
    double length = pn_number_decode(&answer, dtype).real * (1 + FLT_EPSILON) + 1; // it is rounded
    if (!(length >= 1 && length <= INT_MAX)) return false;
    b->job.work_length = (int)length;
    b->job.integer_length = integers;
    return true;
}

pn_status pn_for_each_matrix(const pn_launch *launch, int own_axes, bool asks,
                             pn_matrix_routine *routine, const char *failure) {
    const pn_array *a = launch->operands, *y = launch->results;
    int64_t rows = a->sizes[a->rank - 2], columns = a->sizes[a->rank - 1];
    int64_t size = pn_dtype_size(y->dtype), count = pn_product(y->sizes, y->rank - own_axes);
    int64_t own = pn_product(y->sizes, y->rank) / count;
    batch b = {{launch, y->dtype == PN_F32 ? &singles : &doubles, 0, y->rank - own_axes, (int)rows,
                (int)columns, .integer_length = (int)rows},
               routine,
               count,
               .first_failed = count};
    if (pn_greatest(rows * columns, own) > INT_MAX || (asks && !ask_for_lengths(&b, y->dtype)))
        return pn_fail(PN_FAILED, "a matrix of %lld by %lld is too large for LAPACK",
                       (long long)rows, (long long)columns);
    b.tasks = pn_least(pn_least(count, pn_pool_threads()),
                       count * rows * columns / SMALLEST_TASK_ELEMENTS + 1);
    int64_t copy_bytes = pn_round_up(rows * columns * size, PN_CACHE_LINE);
    int64_t work_bytes = pn_round_up(b.job.work_length * size, PN_CACHE_LINE);
    b.task_bytes = copy_bytes + work_bytes +
                   pn_round_up(b.job.integer_length * (int64_t)sizeof(int), PN_CACHE_LINE);
    pn_block *memory;
    PN_TRY(pn_block_create(b.tasks, b.task_bytes, &memory));
    b.job.copy = memory->data;
    b.job.work = (char *)memory->data + copy_bytes;
    b.job.integers = (int *)((char *)b.job.work + work_bytes);
    pn_status status = pn_parallel_for(b.tasks, 0, run_part, &b);
    pn_block_release(memory);
    if (status != PN_OK || b.first_failed == count) return status;
    return count == 1 ? pn_fail(PN_NOT_CONVERGED, "%s", failure)
                      : pn_fail(PN_NOT_CONVERGED, "%s (batch element %lld)", failure,
                                (long long)b.first_failed);
}

void *pn_part_of(const pn_matrix_job *job, const pn_array *x, int own_axes) {
    int64_t offset = 0, index = job->index;
    for (int axis = x->rank - own_axes - 1, whole = job->batch_rank - 1; axis >= 0 && index > 0;
         axis--, whole--) {
        int64_t size = job->launch->results->sizes[whole];
        if (x->sizes[axis] > 1) offset += (whole > 0 ? index % size : index) * x->strides[axis];
        index = whole > 0 ? index / size : 0;
    }
    return (char *)x->data + offset * pn_dtype_size(x->dtype);
}

static void load(const pn_matrix_job *job, void *to, const pn_array *x, int outer, int inner) {
    if (job->work_length < 0) return;
    pn_move(pn_dtype_size(x->dtype), (pn_plane){to, x->sizes[inner], 1},
            (pn_plane){pn_part_of(job, x, 2), x->strides[outer], x->strides[inner]},
            x->sizes[outer], x->sizes[inner]);
}

void pn_load_rows(const pn_matrix_job *job, void *to, const pn_array *x) {
    load(job, to, x, x->rank - 2, x->rank - 1);
}

void pn_load_columns_of(const pn_matrix_job *job, void *to, const pn_array *x) {
    load(job, to, x, x->rank - 1, x->rank - 2);
}
