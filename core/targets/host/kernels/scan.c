// Running folds. The operand is [outer, length, inner]; a block of columns is carried down the
// middle axis in accumulators of 64 bits, as PyTorch's CPU kernel does.
#include "targets/host/kernels/kernels.h"

#include <string.h>

#include "base/dtype.h"
#include "base/integer.h"
#include "targets/host/pool.h"
#include "targets/host/simd/elements.h"

enum { STRIP = 512, TASK_ELEMENTS = 8192 };

typedef int64_t wide; // or the bits of a double

typedef struct scan {
    const char *x;
    char *out;
    int64_t outer, length, inner, element_bytes, per_task;
    wide identity;
    pn_map_loop *widen, *narrow, *combine;
    pn_scan_loop *scan_row;
} scan;

static void scan_rows(void *context, int64_t task, void *scratch) {
    const scan *s = context;
    int64_t first = task * s->per_task, at = first * s->length * s->element_bytes;
    s->scan_row(s->out + at, s->x + at, pn_least(s->per_task, s->outer - first), s->length);
}

static void carry_down(const scan *s, wide *carried, wide *strip, int64_t rows, int64_t width) {
    const wide *above = carried;
    for (int64_t row = 0; row < rows; row++, above = strip, strip += width)
        s->combine(strip, (pn_span[]){{above}, {strip}}, width, NULL);
    memcpy(carried, above, (size_t)width * sizeof *carried);
}

static void scan_columns(void *context, int64_t task, void *scratch) {
    const scan *s = context;
    wide *carried = scratch, *strip = carried + STRIP;
    int64_t blocks = pn_divide_up(s->inner, STRIP),
            rows_per_strip = pn_greatest(STRIP / s->inner, 1);
    int64_t end = pn_least((task + 1) * s->per_task, s->outer * blocks);
    for (int64_t unit = task * s->per_task; unit < end; unit++) {
        int64_t column = unit % blocks * STRIP, width = pn_least(STRIP, s->inner - column);
        for (int64_t j = 0; j < width; j++)
            carried[j] = s->identity;
        for (int64_t row = 0; row < s->length; row += rows_per_strip) {
            int64_t rows = pn_least(rows_per_strip, s->length - row);
            int64_t at = ((unit / blocks * s->length + row) * s->inner + column) * s->element_bytes;
            s->widen(strip, &(pn_span){s->x + at, false}, rows * width, NULL);
            carry_down(s, carried, strip, rows, width);
            s->narrow(s->out + at, &(pn_span){strip, false}, rows * width, NULL);
        }
    }
}

pn_status pn_host_scan(const pn_launch *launch) {
    const pn_array *x = &launch->operands[0];
    int axis = (int)*(const int64_t *)launch->attributes;
    pn_fold fold = (pn_fold)launch->variant;
    pn_dtype wide_dtype = pn_is_float(x->dtype) ? PN_F64 : PN_I64;
    scan s = {.x = x->data,
              .out = launch->results[0].data,
              .combine = PN_ISA_SELECT(pn_map_loops)->map[pn_map_of_fold(fold)][wide_dtype],
              .scan_row = PN_ISA_SELECT(pn_element_loops)->scan[fold][x->dtype],
              .outer = pn_product(x->sizes, axis),
              .length = x->sizes[axis],
              .inner = pn_product(x->sizes + axis + 1, x->rank - axis - 1),
              .element_bytes = pn_dtype_size(x->dtype),
              .identity = pn_number_encode(pn_fold_identity(fold, x->dtype), wide_dtype),
              .widen = PN_ISA_SELECT(pn_convert_loops)->convert[wide_dtype][x->dtype],
              .narrow = PN_ISA_SELECT(pn_convert_loops)->convert[x->dtype][wide_dtype]};
    s.per_task = pn_divide_up(TASK_ELEMENTS, s.length * pn_least(s.inner, STRIP));
    int64_t units = s.outer * pn_divide_up(s.inner, STRIP);
    return pn_parallel_for(pn_divide_up(units, s.per_task), sizeof(wide[2 * STRIP]),
                           s.inner == 1 ? scan_rows : scan_columns, &s);
}
