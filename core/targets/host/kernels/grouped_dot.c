// PN_GROUPED_DOT: one product after another, each shared among the threads. The matrix of a group
// that has no rows is never read.
#include <string.h>

#include "base/integer.h"
#include "base/status.h"
#include "targets/host/kernels/kernels.h"
#include "targets/host/kernels/matmul.h"

static void clear_rows(pn_matrix c, int64_t rows) {
    memset(c.data, 0, (size_t)(rows * c.row_stride * pn_dtype_size(c.dtype)));
}

pn_status pn_host_grouped_dot(const pn_launch *launch) {
    const pn_array *a = &launch->operands[0], *b = &launch->operands[1],
                   *ends = &launch->operands[2];
    bool is_by_rows = launch->variant == PN_GROUP_ROWS;
    int64_t columns = b->sizes[b->rank - 1], length = a->sizes[is_by_rows ? 0 : 1], start = 0;
    pn_matmul whole = {
        a->sizes[0],       a->sizes[1],
        columns,           pn_last_matrix(a),
        pn_last_matrix(b), pn_row_major(launch->results->data, launch->results->dtype, columns)};
    for (int64_t group = 0, end; group < ends->sizes[0]; group++, start = end) {
        end = pn_greatest(start, pn_least(((const int64_t *)ends->data)[group], length));
        pn_matmul p = pn_matmul_from(&whole, is_by_rows ? start : 0, is_by_rows ? 0 : start, 0);
        if (is_by_rows) {
            p.rows = end - start;
            p.b.data = (char *)b->data + group * b->strides[0] * pn_dtype_size(b->dtype);
        } else {
            p.depth = end - start;
            p.c = pn_matrix_from(p.c, group * p.rows, 0);
        }
        if (end > start)
            PN_TRY(pn_share_product(&p));
        else
            clear_rows(p.c, p.rows);
    }
    if (is_by_rows) clear_rows(pn_matrix_from(whole.c, start, 0), length - start);
    return PN_OK;
}
