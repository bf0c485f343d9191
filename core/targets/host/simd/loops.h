// The strip machine's instructions: short loops over dense runs of elements. The tables are static.
//
// A loop touches exactly the elements that it is given, at any alignment. An element's result never
// depends on where in a run it falls, so cutting the runs differently changes no bit. A bool is
// written as 0 or 1, and any byte but 0 reads as true.
#ifndef PN_HOST_SIMD_LOOPS_H
#define PN_HOST_SIMD_LOOPS_H

#include "ir/primitive.h"
#include "targets/host/isa.h"

// A run of elements; or, if uniform, one element that stands for the whole run.
typedef struct pn_span {
    const void *data;
    bool uniform;
} pn_span;

// `out` may be the very run that an input of the same element size is. `upcoming` is NULL, or
// memory that is wanted soon: the loop prefetches as much of it as it reads or writes of one run.
typedef void pn_map_loop(void *out, const pn_span *in, int64_t count, const void *upcoming);

// Folds x[rows][length] into accumulators, which are f64 for floats and i64 for the rest.
typedef void pn_fold_loop(void *accumulators, const void *x, int64_t rows, int64_t length);

// Strides count elements. Those of a source may be zero or negative.
typedef struct pn_plane {
    void *data;
    int64_t row_stride, stride;
} pn_plane;
// By address, since a copy of a plane that was just built would wait for every earlier store.
typedef void pn_move_loop(const pn_plane *to, const pn_plane *from, int64_t rows, int64_t length);

typedef struct pn_map_loops {
    // By the dtype of the last operand. NULL where ir/primitive.h does not allow that dtype.
    pn_map_loop *map[PN_MAP_OP_COUNT][PN_DTYPE_COUNT];
} pn_map_loops;

typedef struct pn_convert_loops {
    pn_map_loop *convert[PN_DTYPE_COUNT][PN_DTYPE_COUNT]; // [to][from]
} pn_convert_loops;

typedef struct pn_fold_loops {
    // One accumulator for each row. The order within a row depends on `length` alone.
    pn_fold_loop *rows[PN_FOLD_COUNT][PN_DTYPE_COUNT];
    // One accumulator for each column, taking the rows in order.
    pn_fold_loop *columns[PN_FOLD_COUNT][PN_DTYPE_COUNT];
} pn_fold_loops;

typedef struct pn_source_loops {
    // Elements first to first + count of PN_IOTA and of PN_RANDOM_BITS.
    void (*iota)(int64_t *out, int64_t first, int64_t count);
    void (*random_bits)(uint32_t *out, uint64_t seed, uint64_t counter, int64_t first,
                        int64_t count);
    // Copies a rectangle, indexed by the element size in bytes: 1, 2, 4 or 8.
    pn_move_loop *move[9];
    // Alternates `count` elements of two runs, and is indexed likewise.
    pn_map_loop *interleave[9];
} pn_source_loops;

PN_ISA_DECLARE(pn_map_loops, pn_map_loops);
PN_ISA_DECLARE(pn_convert_loops, pn_convert_loops);
PN_ISA_DECLARE(pn_fold_loops, pn_fold_loops);
PN_ISA_DECLARE(pn_source_loops, pn_source_loops);

static inline void pn_move(int64_t element_bytes, pn_plane to, pn_plane from, int64_t rows,
                           int64_t length) {
    PN_ISA_SELECT(pn_source_loops)->move[element_bytes](&to, &from, rows, length);
}

#endif
