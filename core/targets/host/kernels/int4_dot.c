// PN_INT4_DOT. With a few rows, as in decoding, the codes are streamed against rows that are
// arranged once for all the tasks. With more, it is a product whose packing makes the weights.
#include "base/integer.h"
#include "base/status.h"
#include "targets/host/kernels/cuts.h"
#include "targets/host/kernels/kernels.h"
#include "targets/host/kernels/matmul.h"
#include "targets/host/memory.h"
#include "targets/host/pool.h"
#include "targets/host/simd/int4.h"

enum { STREAMED_ROWS = 3, TASK_COLUMNS = 16 };

typedef struct streaming {
    pn_matmul product;
    pn_cuts cuts;
} streaming;

static void stream_part(void *context, int64_t index, void *scratch) {
    const streaming *s = context;
    pn_part part = pn_cuts_part(&s->cuts, index);
    pn_matmul p = pn_matmul_from(&s->product, 0, 0, part.columns.first);
    p.columns = part.columns.count;
    PN_ISA_SELECT(pn_int4_loops)->dot_columns(&p);
}

static pn_status stream(const pn_matmul *p) {
    const pn_int4_loops *loops = PN_ISA_SELECT(pn_int4_loops);
    int64_t length = loops->arranged_length(p->depth);
    pn_block *room; // the arranged rows, and then one that is only widened
    PN_TRY(pn_block_create(length, (p->rows + 1) * (int64_t)sizeof(float), &room));
    float *arranged = room->data, *widened = arranged + p->rows * length;
    for (int64_t row = 0; row < p->rows; row++) {
        PN_ISA_SELECT(pn_pack_loops)->copy(widened, 0, pn_matrix_from(p->a, row, 0), 1, p->depth);
        loops->arrange(arranged + row * length, widened, p->depth);
    }
    streaming s = {*p, {{1, 1}, {p->rows, p->rows}, {p->columns, TASK_COLUMNS}}};
    s.product.a = pn_row_major(arranged, PN_F32, length);
    int64_t tasks = pn_cuts_choose(&s.cuts, p->depth);
    if (tasks > 1) tasks = pn_cuts_narrow(&s.cuts, p->depth);
    pn_status status = pn_parallel_for(tasks, 0, stream_part, &s);
    pn_block_release(room);
    return status;
}

pn_status pn_host_int4_dot(const pn_launch *launch) {
    const pn_array *x = &launch->operands[0], *codes = &launch->operands[1];
    const pn_array *ranges = &launch->operands[2];
    int64_t depth = x->sizes[1], columns = codes->sizes[0];
    pn_matmul product = {.rows = x->sizes[0],
                         .depth = depth,
                         .columns = columns,
                         .a = pn_row_major(x->data, x->dtype, depth),
                         .b = pn_transposed(pn_row_major(codes->data, PN_U8, depth / 2)),
                         .c = pn_row_major(launch->results->data, PN_F32, columns),
                         .ranges = ranges->data,
                         .group = depth / ranges->sizes[1]};
    return product.rows <= STREAMED_ROWS ? stream(&product) : pn_share_product(&product);
}
