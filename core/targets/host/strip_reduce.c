// Reductions on the strip machine. The operand is [outer, length, inner], and the middle axis is
// folded, into accumulators of 64 bits. A long axis is cut into segments that threads can share.
// Strips and segments follow from the shape alone, never from what was fused in or from the number
// of threads, which is what keeps the order of summation fixed.
#include "targets/host/strip.h"

#include <string.h>

#include "base/dtype.h"
#include "base/integer.h"
#include "base/status.h"
#include "targets/host/pool.h"

enum {
    STRIP = PN_STRIP_BYTES / 8,
    TASK_ELEMENTS = 32 * STRIP,
    ENOUGH_TASKS = 32, // with this many, the axis is left whole
};

typedef struct reduction {
    const pn_strip_machine *machine;
    int64_t outer, length, inner;
    int64_t segment_length, segment_count, column_blocks;
    int64_t unit_count, units_per_task;
    pn_dtype dtype, wide;
    int64_t identity;
    pn_fold_loop *fold_rows, *fold_columns;
    pn_map_loop *narrow;
    int64_t *partials; // [outer, segment_count, inner], if there are several segments
} reduction;

// The scratch memory holds the registers, whose last is a spare, and then the accumulators.
static void *spare_strip(const reduction *r, void *scratch) {
    return (char *)scratch + (r->machine->program->strip_count - 1) * PN_STRIP_BYTES;
}

static int64_t *fresh_accumulators(const reduction *r, void *scratch, int64_t count) {
    int64_t *accumulators = (int64_t *)spare_strip(r, scratch) + STRIP;
    for (int64_t i = 0; i < count; i++)
        accumulators[i] = r->identity;
    return accumulators;
}

static const void *evaluate(const reduction *r, int64_t first, int64_t count, void *scratch) {
    pn_span run = pn_strip_evaluate(r->machine, first, count, scratch, NULL);
    if (!run.uniform) return run.data;
    PN_ISA_SELECT(pn_map_loops)->map[PN_COPY][r->dtype](spare_strip(r, scratch), &run, count, NULL);
    return spare_strip(r, scratch);
}

static void emit(const reduction *r, int64_t first, const int64_t *accumulators, int64_t count) {
    r->narrow((char *)r->machine->result + first * pn_dtype_size(r->dtype),
              &(pn_span){accumulators, false}, count, NULL);
}

// As many rows as fit in a strip, or fewer.
static void fold_short_rows(const reduction *r, int64_t first, int64_t end, void *scratch) {
    int64_t rows = pn_least(STRIP / r->length, end - first);
    int64_t *accumulators = fresh_accumulators(r, scratch, rows);
    r->fold_rows(accumulators, evaluate(r, first * r->length, rows * r->length, scratch), rows,
                 r->length);
    emit(r, first, accumulators, rows);
}

// A unit is one segment of one block of columns of one outer index.
static void fold_segment(const reduction *r, int64_t unit, void *scratch) {
    int64_t column = unit % r->column_blocks * STRIP, width = pn_least(STRIP, r->inner - column);
    int64_t segment = unit / r->column_blocks, outer = segment / r->segment_count;
    int64_t row = segment % r->segment_count * r->segment_length;
    int64_t end = pn_least(row + r->segment_length, r->length);
    // A program of narrow elements computes two strips at once.
    int64_t most = r->machine->program->strip_length < 2 * STRIP ? STRIP : 2 * STRIP;
    int64_t rows_per_strip = r->inner > STRIP ? 1 : most / r->inner;
    int64_t *accumulators = fresh_accumulators(r, scratch, width);
    for (; row < end; row += rows_per_strip) {
        int64_t rows = pn_least(rows_per_strip, end - row);
        const char *strip =
            evaluate(r, (outer * r->length + row) * r->inner + column, rows * width, scratch);
        if (r->inner > 1) r->fold_columns(accumulators, strip, rows, width);
        for (int64_t done = 0; r->inner == 1 && done < rows; done += STRIP)
            r->fold_rows(accumulators, strip + done * pn_dtype_size(r->dtype), 1,
                         pn_least(STRIP, rows - done));
    }
    if (r->partials)
        memcpy(r->partials + segment * r->inner + column, accumulators, (size_t)width * 8);
    else
        emit(r, outer * r->inner + column, accumulators, width);
}

static bool has_short_rows(const reduction *r) { return r->inner == 1 && r->length <= STRIP; }

static void fold_units(void *context, int64_t index, void *scratch) {
    const reduction *r = context;
    int64_t end = pn_least((index + 1) * r->units_per_task, r->unit_count);
    for (int64_t unit = index * r->units_per_task; unit < end; unit++) {
        if (has_short_rows(r))
            fold_short_rows(r, unit * (STRIP / r->length), r->outer, scratch);
        else
            fold_segment(r, unit, scratch);
    }
}

static void merge_segments(const reduction *r, pn_fold fold) {
    pn_fold_loop *merge = PN_ISA_SELECT(pn_fold_loops)->columns[fold][r->wide];
    for (int64_t outer = 0; outer < r->outer; outer++) {
        int64_t *first = r->partials + outer * r->segment_count * r->inner;
        merge(first, first + r->inner, r->segment_count - 1, r->inner);
        emit(r, outer * r->inner, first, r->inner);
    }
}

static void divide(reduction *r) {
    int64_t width = pn_least(r->inner, STRIP);
    r->column_blocks = pn_divide_up(r->inner, STRIP);
    bool is_cut = r->outer * r->column_blocks < ENOUGH_TASKS;
    r->segment_length = is_cut ? pn_least(TASK_ELEMENTS / width, r->length) : r->length;
    r->segment_count = pn_divide_up(r->length, r->segment_length);
    r->unit_count = has_short_rows(r) ? pn_divide_up(r->outer, STRIP / r->length)
                                      : r->outer * r->segment_count * r->column_blocks;
    int64_t unit_elements = has_short_rows(r) ? STRIP : r->segment_length * width;
    r->units_per_task = pn_divide_up(TASK_ELEMENTS, unit_elements);
}

static reduction reduction_of(const pn_strip_machine *machine) {
    const pn_value *operand = machine->root->operands[0];
    const pn_axes *axes = machine->root->attributes;
    pn_fold fold = (pn_fold)machine->root->variant;
    pn_dtype dtype = operand->dtype, wide = pn_is_float(dtype) ? PN_F64 : PN_I64;
    reduction r = {.machine = machine,
                   .outer = pn_product(operand->sizes, (int)axes->first),
                   .length = pn_product(operand->sizes + axes->first, (int)axes->count),
                   .dtype = dtype,
                   .wide = wide,
                   .identity = pn_number_encode(pn_fold_identity(fold, dtype), wide),
                   .fold_rows = PN_ISA_SELECT(pn_fold_loops)->rows[fold][dtype],
                   .fold_columns = PN_ISA_SELECT(pn_fold_loops)->columns[fold][dtype],
                   .narrow = PN_ISA_SELECT(pn_convert_loops)->convert[dtype][wide]};
    r.inner = machine->root->count / r.outer;
    divide(&r);
    return r;
}

bool pn_folds_whole_rows(const pn_value *reduce) {
    const pn_axes *axes = reduce->attributes;
    return reduce->count >= ENOUGH_TASKS &&
           pn_product(reduce->operands[0]->sizes, (int)axes->first) == reduce->count;
}

void pn_strip_fold_rows(const pn_strip_machine *machine, int64_t first, int64_t end,
                        void *scratch) {
    reduction r = reduction_of(machine);
    for (int64_t row = first; row < end; row += pn_greatest(STRIP / r.length, 1)) {
        if (has_short_rows(&r))
            fold_short_rows(&r, row, end, scratch);
        else
            fold_segment(&r, row, scratch);
    }
}

pn_status pn_strip_reduce(const pn_strip_machine *machine) {
    reduction r = reduction_of(machine);
    pn_block *partials = NULL;
    if (r.segment_count > 1) {
        PN_TRY(pn_block_create(machine->root->count * r.segment_count, 8, &partials));
        r.partials = partials->data;
    }
    pn_status status = pn_parallel_for(pn_divide_up(r.unit_count, r.units_per_task),
                                       pn_strip_scratch_bytes(machine->program), fold_units, &r);
    if (status == PN_OK && partials) merge_segments(&r, (pn_fold)machine->root->variant);
    pn_block_release(partials);
    return status;
}
