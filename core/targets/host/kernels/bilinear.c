// PN_BILINEAR. A task takes a block of one image's points.
#include "targets/host/simd/bilinear.h"

#include "base/integer.h"
#include "targets/host/kernels/kernels.h"
#include "targets/host/pool.h"

enum { BLOCK_POINTS = 1024 };

static void sample_block(void *context, int64_t task, void *scratch) {
    const pn_launch *launch = context;
    const pn_array *x = launch->operands;
    int64_t points = launch->results->sizes[2], blocks = pn_divide_up(points, BLOCK_POINTS);
    int64_t image = task / blocks, first = task % blocks * BLOCK_POINTS;
    PN_ISA_SELECT(pn_bilinear_loops)
        ->sample(&(pn_image_points){.image = (const float *)x->data + image * x->strides[0],
                                    .rows = (const float *)x[1].data + image * points + first,
                                    .columns = (const float *)x[2].data + image * points + first,
                                    .sizes = x->sizes + 1,
                                    .strides = x->strides + 1,
                                    .out = (float *)launch->results->data +
                                           image * x->sizes[1] * points + first,
                                    .count = pn_least(BLOCK_POINTS, points - first),
                                    .out_stride = points});
}

pn_status pn_host_bilinear(const pn_launch *launch) {
    const int64_t *sizes = launch->results->sizes;
    return pn_parallel_for(sizes[0] * pn_divide_up(sizes[2], BLOCK_POINTS), 0, sample_block,
                           (void *)launch);
}
