// Moving a range of a strided array's elements, counted in row-major order, to or from a dense run.
// Nothing here owns the memory that it touches.
#ifndef PN_HOST_WALK_H
#define PN_HOST_WALK_H

#include "targets/host/array.h"
#include "targets/host/simd/loops.h"

// A layout with its axes merged, so that the last is as long as it can be. Its rank is at least 1.
typedef struct pn_walk {
    int rank;
    int64_t element_bytes;
    int repeating_axis; // the last of stride 0 with two or more after it, or else negative
    pn_move_loop *move;
    int64_t sizes[PN_MAX_RANK], strides[PN_MAX_RANK];
} pn_walk;

void pn_walk_prepare(pn_walk *walk, pn_dtype dtype, int rank, const int64_t *sizes,
                     const int64_t *strides);

// Points into `base` if the range is dense or uniform there; otherwise gathers it into `spare`.
pn_span pn_walk_load(const pn_walk *walk, const void *base, int64_t first, int64_t count,
                     void *spare);
// Where the range lies, if it is dense there; otherwise NULL.
void *pn_walk_find_dense(const pn_walk *walk, void *base, int64_t first, int64_t count);
void pn_walk_store(const pn_walk *walk, void *base, int64_t first, int64_t count, pn_span from);

// A walk that transposes is dense along an earlier axis, or takes every second element there as
// a part of complex numbers does. So it uses one element of each cache line
// that it touches. A band is a short range at several neighbouring positions along that axis, which
// together use the lines whole.
enum { PN_BAND_ROWS = 32, PN_BAND_LENGTH = 512 };
enum {
    PN_BAND_ROW_BYTES = 8 * PN_BAND_LENGTH + 64,
    PN_BAND_BYTES = PN_BAND_ROWS * PN_BAND_ROW_BYTES
};

typedef struct pn_bands {
    int64_t rows;  // along that axis; zero if the walk gains nothing from bands
    int64_t pitch; // elements from one row to the next, in row-major order
} pn_bands;

typedef struct pn_band {
    int64_t first, length, rows;
} pn_band;

pn_bands pn_walk_bands(const pn_walk *walk);
// These bands cover all `count` elements.
int64_t pn_band_count(pn_bands bands, int64_t count);
pn_band pn_band_at(pn_bands bands, int64_t index);
// Into rows that are PN_BAND_ROW_BYTES apart.
void pn_walk_load_band(const pn_walk *walk, const void *base, pn_band band, void *to);

// The arrays have one dtype and one number of elements, and do not overlap. Uses the pool.
pn_status pn_array_copy(const pn_array *to, const pn_array *from);
// Copies `count` dense elements, but may leave out those that `hole` covers from `offset` on.
pn_status pn_copy_around(void *to, const void *from, pn_dtype dtype, int64_t count,
                         const pn_walk *hole, int64_t offset);

#endif
