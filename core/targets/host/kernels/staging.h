// A convolution's input, copied once so that its patches are trivial to read. The copy is widened,
// padded with zeros and split by phase of the stride. Every tap of every output position is then
// in bounds, at the sum of two offsets, and neighbouring positions are neighbours in memory.
#ifndef PN_HOST_KERNELS_STAGING_H
#define PN_HOST_KERNELS_STAGING_H

#include "ir/primitive.h"
#include "targets/host/kernels/cuts.h"
#include "targets/host/memory.h"
#include "targets/host/simd/patch.h"

// Tap t of output position o is input position o * stride + t * dilation - padding.
typedef struct pn_window_axis {
    int64_t input, output, taps, stride, dilation, padding;
} pn_window_axis;

// No size is zero. Absent axes come first, and have size 1.
typedef struct pn_geometry {
    int64_t images, groups;
    int64_t input_channels, output_channels; // of one group
    pn_window_axis axes[PN_MAX_SPATIAL_RANK];
} pn_geometry;

static inline int64_t pn_input_positions(const pn_geometry *g) {
    return g->axes[0].input * g->axes[1].input * g->axes[2].input;
}
static inline int64_t pn_output_positions(const pn_geometry *g) {
    return g->axes[0].output * g->axes[1].output * g->axes[2].output;
}
static inline int64_t pn_tap_count(const pn_geometry *g) {
    return g->axes[0].taps * g->axes[1].taps * g->axes[2].taps;
}

// Taps t and t + count read the same phase of the stride, `shift` output positions apart.
typedef struct pn_phases {
    int64_t count, shift;
} pn_phases;

pn_phases pn_phases_of(const pn_window_axis *axis);

// The j in [0, count) for which origin + j * stride is a position of the input.
pn_interval pn_steps_inside(const pn_window_axis *axis, int64_t origin, int64_t count);

// The copy is data[image and channel][phase...][length...], and then PN_MAX_PANEL_BYTES of slack.
typedef struct pn_staging {
    const pn_geometry *geometry;
    pn_matrix input; // [image and channel, position]
    pn_dtype dtype;
    pn_phases phases[PN_MAX_SPATIAL_RANK];
    int64_t lengths[PN_MAX_SPATIAL_RANK];
    int64_t phase_size, channel_size, bytes;
    int64_t depth; // of a patch: one group's channels, times the taps
    pn_block *taps, *data;
} pn_staging;

// Lays the copy out, but does not make it. The staging borrows `geometry` and `input`, and the
// caller releases it unless this fails.
pn_status pn_staging_create(const pn_geometry *geometry, void *input, pn_dtype dtype,
                            pn_staging *staging);
void pn_staging_release(pn_staging *staging);

// Makes the whole copy, in a parallel loop.
pn_status pn_staging_fill(pn_staging *staging);
// Or a task copies some channels for itself, into memory that has the same slack after them.
void pn_staging_copy(const pn_staging *staging, void *to, pn_interval channels);

// The offsets of `count` columns, which run over images and then output positions.
void pn_staging_locate(const pn_staging *staging, int64_t first, int64_t count, int64_t *positions);
// The same, for the first column of each line along the last axis.
void pn_staging_locate_lines(const pn_staging *staging, int64_t first, int64_t count,
                             int64_t *positions);

// A group's first channel in the whole copy. Group numbers run on into later images.
const void *pn_staging_group(const pn_staging *staging, int64_t group);

// The patches of a group, at the columns that `positions` locates. The result only borrows.
static inline pn_patches pn_staging_patches(const pn_staging *staging, const void *group,
                                            const int64_t *positions, int64_t columns) {
    return (pn_patches){group,     staging->dtype, staging->taps->data,
                        positions, staging->depth, columns};
}

#endif
