// Concatenation: one strided copy for each piece. Two pieces that alternate element by element, as
// the parts of complex numbers do, are written together.
#include "targets/host/kernels/kernels.h"

#include "base/dtype.h"
#include "base/integer.h"
#include "base/status.h"
#include "targets/host/pool.h"
#include "targets/host/walk.h"

enum { STRIP = 1024, TASK_STRIPS = 16 };

typedef struct pairing {
    const pn_array *pieces;
    pn_walk walks[2];
    char *to;
    int64_t count;
} pairing;

static void interleave_part(void *context, int64_t task, void *scratch) {
    const pairing *p = context;
    int64_t size = p->walks[0].element_bytes, first = task * TASK_STRIPS * STRIP;
    for (int64_t end = pn_least(first + (int64_t)TASK_STRIPS * STRIP, p->count); first < end;
         first += STRIP) {
        int64_t count = pn_least(STRIP, end - first);
        const void *strips[2];
        for (int i = 0; i < 2; i++) {
            char *room = (char *)scratch + i * STRIP * size;
            pn_span run = pn_walk_load(&p->walks[i], p->pieces[i].data, first, count, room);
            if (run.uniform)
                p->walks[i].move((pn_plane){room, 0, 1}, (pn_plane){(void *)run.data}, 1, count);
            strips[i] = run.uniform ? room : run.data;
        }
        PN_ISA_SELECT(pn_source_loops)
            ->interleave[size](p->to + 2 * first * size, strips[0], strips[1], count);
    }
}

static pn_status interleave(const pn_array *pieces, void *to) {
    pairing p = {pieces, .to = to, .count = pn_product(pieces->sizes, pieces->rank)};
    for (int i = 0; i < 2; i++)
        pn_walk_prepare(&p.walks[i], pieces[i].dtype, pieces[i].rank, pieces[i].sizes,
                        pieces[i].strides);
    return pn_parallel_for(pn_divide_up(p.count, (int64_t)TASK_STRIPS * STRIP),
                           2 * pn_dtype_size(pieces->dtype) * STRIP, interleave_part, &p);
}

pn_status pn_host_concatenate(const pn_launch *launch) {
    int64_t axis = *(const int64_t *)launch->attributes;
    pn_array part = launch->results[0];
    if (part.sizes[axis] == 2 && part.strides[axis] == 1)
        return interleave(launch->operands, part.data);
    for (int i = 0; i < launch->operand_count; i++) {
        const pn_array *piece = &launch->operands[i];
        part.sizes[axis] = piece->sizes[axis];
        PN_TRY(pn_array_copy(&part, piece));
        part.data =
            (char *)part.data + part.sizes[axis] * part.strides[axis] * pn_dtype_size(part.dtype);
    }
    return PN_OK;
}
