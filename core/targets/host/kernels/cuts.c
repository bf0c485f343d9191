// Chooses how many tasks a batch of products is worth, and shapes them to read as little as they
// can: every rectangle of a result reads its own rows of one factor and columns of the other.
#include "targets/host/kernels/cuts.h"

#include "base/integer.h"
#include "targets/host/pool.h"

// Work counts multiply-adds.
enum {
    READING_WORK = 12,  // for each element of a factor
    MATRIX_WORK = 2048, // for each product, however small
    SMALLEST_TASK_WORK = 1 << 18,
    AMPLE_TASK_WORK = 1 << 23, // beside this, a task's cold start is nothing
    NARROW_TASKS_PER_THREAD = 16,
    TASKS_PER_THREAD = 4, // lets a thread that joins late still take its share
};

// A large product is cut more finely than once a thread only if that adds at most this much work.
static const double affordable_waste = 1.04;

static double work_of(const pn_cuts *cuts, int64_t depth) {
    double rows = (double)cuts->rows.size, columns = (double)cuts->columns.size;
    double reading = rows * (double)cuts->columns.parts + columns * (double)cuts->rows.parts;
    double each = (double)depth * (rows * columns + READING_WORK * reading) + MATRIX_WORK;
    return each * (double)cuts->batch.size;
}

static int64_t units_in(const pn_cut *cut) { return pn_divide_up(cut->size, cut->unit); }

static void cut_into_rectangles(pn_cuts *cuts, int64_t count) {
    int64_t least_reading = INT64_MAX, most = 1;
    for (int64_t down = 1; down <= pn_least(count, units_in(&cuts->rows)); down++) {
        int64_t across = pn_least(count / down, units_in(&cuts->columns));
        // Columns count double, because they are packed as well as read.
        int64_t reading = cuts->rows.size / down + 2 * (cuts->columns.size / across);
        if (down * across < most || (down * across == most && reading >= least_reading)) continue;
        most = down * across;
        least_reading = reading;
        cuts->rows.parts = down;
        cuts->columns.parts = across;
    }
}

static void cut_into(pn_cuts *cuts, int64_t tasks) {
    cuts->batch.parts = pn_least(tasks, units_in(&cuts->batch));
    cuts->rows.parts = cuts->columns.parts = 1;
    if (tasks > cuts->batch.parts)
        cut_into_rectangles(cuts, pn_divide_up(tasks, cuts->batch.parts));
}

int64_t pn_cuts_choose(pn_cuts *cuts, int64_t depth) {
    cuts->batch.parts = cuts->rows.parts = cuts->columns.parts = 1;
    int64_t threads = pn_pool_threads();
    double work = work_of(cuts, depth), share = work / (double)threads;
    if (threads == 1 || work < 2 * SMALLEST_TASK_WORK) return 1;
    cut_into(cuts, share < SMALLEST_TASK_WORK ? (int64_t)(work / SMALLEST_TASK_WORK) : threads);
    double budget = affordable_waste * work_of(cuts, depth);
    for (int64_t each = 2; each <= TASKS_PER_THREAD; each *= 2) {
        if (share < (double)each * AMPLE_TASK_WORK) break;
        pn_cuts finer = *cuts;
        cut_into(&finer, each * threads);
        if (work_of(&finer, depth) <= budget) *cuts = finer;
    }
    return cuts->batch.parts * cuts->rows.parts * cuts->columns.parts;
}

int64_t pn_cuts_narrow(pn_cuts *cuts, int64_t depth) {
    double worth = work_of(cuts, depth) / (double)cuts->rows.parts / SMALLEST_TASK_WORK;
    int64_t most = pn_least(units_in(&cuts->columns), NARROW_TASKS_PER_THREAD * pn_pool_threads());
    cuts->columns.parts =
        pn_greatest(cuts->columns.parts, worth < (double)most ? (int64_t)worth : most);
    return cuts->rows.parts * cuts->columns.parts;
}

int64_t pn_cuts_for_copies(pn_cuts *cuts, int64_t batch, int64_t elements) {
    *cuts = (pn_cuts){.batch = {batch, 1}, .rows = {1, 1}, .columns = {1, 1}};
    return pn_cuts_choose(cuts, elements);
}

// Takes this axis's digit off `*task`.
static pn_interval take_interval(const pn_cut *cut, int64_t *task) {
    if (cut->parts == 1) return (pn_interval){0, cut->size};
    int64_t units = units_in(cut), index = *task % cut->parts;
    *task /= cut->parts;
    int64_t first = units * index / cut->parts * cut->unit;
    int64_t end = units * (index + 1) / cut->parts * cut->unit;
    return (pn_interval){first, pn_least(end, cut->size) - first};
}

pn_part pn_cuts_part(const pn_cuts *cuts, int64_t task) {
    pn_part part;
    part.rows = take_interval(&cuts->rows, &task);
    part.columns = take_interval(&cuts->columns, &task);
    part.batch = take_interval(&cuts->batch, &task);
    return part;
}
