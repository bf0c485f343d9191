// PN_LAYER_NORM and its gradient. Halves pass through scratch memory as floats, a row at a time.
// Each task sums the parameters' gradients over its own rows, so the tasks follow from the shape
// alone.
#include "targets/host/simd/layer_norm.h"

#include <string.h>

#include "base/dtype.h"
#include "base/integer.h"
#include "base/status.h"
#include "targets/host/kernels/kernels.h"
#include "targets/host/memory.h"
#include "targets/host/pool.h"
#include "targets/host/simd/loops.h"

enum { TASK_ELEMENTS = 16 << 10 };
enum { SUMMED_ROWS = 32 }; // in float32; the sums of those are added as doubles

typedef struct layer_norm {
    const pn_launch *launch;
    const pn_array *statistics;
    int64_t rows, length, rows_per_task;
    float *partials; // [task][weight or bias][length], for the gradient
} layer_norm;

static void *row_of(const pn_array *x, int64_t row) {
    return (char *)x->data + row * x->strides[0] * pn_dtype_size(x->dtype);
}

static const float *widened(const pn_array *x, int64_t row, float *room) {
    if (x->dtype == PN_F32) return row_of(x, row);
    PN_ISA_SELECT(pn_convert_loops)
        ->convert[PN_F32][x->dtype](room, &(pn_span){row_of(x, row)}, x->sizes[1],
                                    row_of(x, row + 1));
    return room;
}

static void normalize_rows(void *context, int64_t task, void *scratch) {
    const layer_norm *l = context;
    const pn_array *operands = l->launch->operands, *y = l->launch->results;
    const pn_layer_norm_loops *loops = PN_ISA_SELECT(pn_layer_norm_loops);
    float *room = scratch, *sums = l->partials ? l->partials + 2 * task * l->length : NULL;
    if (sums) memset(sums, 0, (size_t)l->length * sizeof(float[2]));
    for (int64_t i = task * l->rows_per_task; i < pn_least((task + 1) * l->rows_per_task, l->rows);
         i++) {
        pn_normalized_row row = {l->length,
                                 widened(&operands[0], i, room),
                                 operands[1].data,
                                 y->dtype == PN_F32 ? row_of(y, i) : room,
                                 row_of(&l->statistics[0], i),
                                 row_of(&l->statistics[1], i)};
        if (sums)
            loops->backward(&row, widened(&operands[2], i, room + l->length), sums,
                            sums + l->length);
        else
            loops->forward(&row, operands[2].data, *(const float *)operands[3].data);
        if (y->dtype != PN_F32)
            PN_ISA_SELECT(pn_convert_loops)
                ->convert[y->dtype][PN_F32](row_of(y, i), &(pn_span){room}, l->length,
                                            row_of(y, i + 1));
    }
}

static layer_norm describe(const pn_launch *launch, const pn_array *statistics) {
    const int64_t *sizes = launch->operands->sizes;
    return (layer_norm){launch, statistics, sizes[0], sizes[1],
                        pn_divide_up(TASK_ELEMENTS, sizes[1])};
}

static pn_status run(layer_norm *l) {
    return pn_parallel_for(pn_divide_up(l->rows, l->rows_per_task),
                           l->length * (int64_t)sizeof(float[2]), normalize_rows, l);
}

pn_status pn_host_layer_norm(const pn_launch *launch) {
    layer_norm l = describe(launch, &launch->results[1]);
    return run(&l);
}

pn_status pn_host_layer_norm_backward(const pn_launch *launch) {
    layer_norm l = describe(launch, &launch->operands[3]);
    l.rows_per_task = SUMMED_ROWS;
    int64_t tasks = pn_divide_up(l.rows, l.rows_per_task), width = 2 * l.length;
    pn_block *block; // the totals as doubles, and then the partial sums
    PN_TRY(pn_block_create((2 + tasks) * width, sizeof(float), &block));
    double *totals = block->data;
    l.partials = (float *)(totals + width);
    pn_status status = run(&l);
    if (status == PN_OK) {
        memset(totals, 0, (size_t)width * sizeof *totals);
        PN_ISA_SELECT(pn_fold_loops)
            ->columns[PN_FOLD_SUM][PN_F32](totals, l.partials, tasks, width);
        for (int i = 0; i < 2; i++)
            PN_ISA_SELECT(pn_convert_loops)
                ->convert[PN_F32][PN_F64](launch->results[1 + i].data,
                                          &(pn_span){totals + i * l.length}, l.length, NULL);
    }
    pn_block_release(block);
    return status;
}
