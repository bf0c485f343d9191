// A lane is a point. Its four corners are found once, and then read in every channel.
#include "targets/host/simd/bilinear.h"

#include "base/integer.h"
#include "targets/host/simd/lanes.h"

// One of a point's two neighbours along an axis. One that is outside has an offset of zero.
typedef struct neighbour {
    pn_vi32 offsets, is_inside;
    pn_vf32 weights;
} neighbour;

PN_INLINE neighbour neighbour_of(pn_vf32 x, int step, int64_t size, int64_t stride) {
    pn_vf32 start = pn_floor_f32(x), at = start + (float)step;
    pn_vi32 is_inside = (at > -1) & (at < (float)size);
    pn_vi32 places = __builtin_convertvector(pn_select(is_inside, at, (pn_vf32){0}), pn_vi32);
    return (neighbour){places * (int32_t)stride, is_inside, step ? x - start : 1 - (x - start)};
}

static void sample(const pn_image_points *points) {
    const pn_image_points p = *points; // a copy, which no store can be thought to change
    for (int64_t first = 0; first < p.count; first += PN_LANES_F32) {
        int64_t some = pn_least(PN_LANES_F32, p.count - first);
        pn_vf32 y = pn_load_floats(p.rows + first, some),
                x = pn_load_floats(p.columns + first, some);
        neighbour corners[4];
#pragma GCC unroll 4
        for (int i = 0; i < 4; i++) {
            neighbour row = neighbour_of(y, i / 2, p.sizes[1], p.strides[1]);
            neighbour column = neighbour_of(x, i % 2, p.sizes[2], p.strides[2]);
            corners[i] = (neighbour){row.offsets + column.offsets, row.is_inside & column.is_inside,
                                     row.weights * column.weights};
        }
        for (int64_t channel = 0; channel < p.sizes[0]; channel++) {
            pn_vf32 sum = {0};
#pragma GCC unroll 4
            for (int i = 0; i < 4; i++) {
                pn_vf32 pixels =
                    pn_gather_floats(p.image + channel * p.strides[0], corners[i].offsets);
                sum = pn_fma_f32(pn_select(corners[i].is_inside, pixels, (pn_vf32){0}),
                                 corners[i].weights, sum);
            }
            pn_store_floats(p.out + channel * p.out_stride + first, sum, some);
        }
    }
}

const pn_bilinear_loops PN_ISA_TABLE(pn_bilinear_loops) = {sample};
