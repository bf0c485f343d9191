// Neighbouring columns of a patch matrix are neighbours in memory, except where a line of the
// output ends. So a vector of columns is one load, or a few loads blended by masks, and the same
// masks serve every row.
#include "targets/host/simd/patch.h"

#include "base/integer.h"
#include "targets/host/simd/reals.h"

// Lanes from the first that `mask` has set come from the vector at `source`, plus a tap.
typedef struct run {
    const char *source;
    pn_vi32 mask;
} run;

PN_INLINE pn_reals blend(pn_reals earlier, run later, int64_t tap, pn_dtype dtype) {
    pn_vi32 loaded = pn_load_i32(later.source + tap * pn_stored_size(dtype));
    return (pn_reals)((loaded & later.mask) | ((pn_vi32)earlier & ~later.mask));
}

PN_INLINE int find_runs(run *runs, const pn_patches *p, int64_t column, pn_dtype dtype) {
    static const int32_t words[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    int64_t size = pn_stored_size(dtype), lanes = pn_least(pn_lanes(dtype), p->columns - column);
    const int64_t *positions = p->positions + column;
    runs[0].source = (const char *)p->data + positions[0] * size;
    int count = 1;
    for (int64_t lane = 1; lane < lanes; lane++)
        if (positions[lane] != positions[lane - 1] + 1)
            runs[count++] = (run){(const char *)p->data + (positions[lane] - lane) * size,
                                  pn_load_i32(words) >= (int32_t)(lane * size / 4)};
    return count;
}

PN_INLINE pn_reals load_runs(const run *runs, int count, int64_t tap, pn_dtype dtype) {
    pn_reals x = pn_load_reals(runs[0].source + tap * pn_stored_size(dtype), dtype);
    for (int i = 1; i < count; i++)
        x = blend(x, runs[i], tap, dtype);
    return x;
}

// Two floats that bfloat16 holds exactly, in one lane.
PN_INLINE pn_reals paired(pn_reals even, pn_reals odd) {
    return (pn_reals)((pn_vu32)even >> 16 | (pn_vu32)odd);
}

// `form` is the dtype of what is written: that of the patches, or PN_BF16 for pairs. The runs are
// those of the first of `vectors`, and several vectors must be one run.
PN_INLINE void gather_runs(char *to, int64_t step, const run *runs, int count, int vectors,
                           const pn_patches *p, pn_dtype form) {
    const pn_dtype dtype = pn_widened(form);
    const int64_t *taps = p->taps, depth = p->depth, rows = form == PN_BF16 ? 2 : 1;
#pragma GCC unroll 2
    for (int64_t k = 0; k + rows <= depth; k += rows, to += step)
        for (int v = 0; v < vectors; v++) {
            int64_t first = v * pn_lanes(dtype);
            pn_reals x = load_runs(runs, count, taps[k] + first, dtype);
            if (rows == 2) x = paired(x, load_runs(runs, count, taps[k + 1] + first, dtype));
            pn_store_reals(to + v * PN_VECTOR_BYTES, x);
        }
    for (int v = 0; v < vectors && depth % rows != 0; v++) {
        pn_reals x = load_runs(runs, count, taps[depth - 1] + v * pn_lanes(dtype), dtype);
        pn_store_reals(to + v * PN_VECTOR_BYTES, paired(x, (pn_reals){0}));
    }
}

PN_INLINE void gather_panel(char *to, int64_t step, const pn_patches *p, int64_t column,
                            pn_dtype form) {
    const pn_dtype dtype = pn_widened(form);
    int64_t lanes = pn_lanes(dtype), width = PN_PANEL_VECTORS * lanes;
    const int64_t *positions = p->positions + column;
    if (column + width <= p->columns && positions[width - 1] - positions[0] == width - 1) {
        run whole = {(const char *)p->data + positions[0] * pn_stored_size(dtype)};
        gather_runs(to, step, &whole, 1, PN_PANEL_VECTORS, p, form);
        return;
    }
    for (int v = 0; v < PN_PANEL_VECTORS; v++, to += PN_VECTOR_BYTES) {
        run runs[PN_LANES_F32];
        int count = find_runs(runs, p, pn_least(column + v * lanes, p->columns - 1), dtype);
        if (count == 1)
            gather_runs(to, step, runs, 1, 1, p, form);
        else if (count == 2)
            gather_runs(to, step, runs, 2, 1, p, form);
        else if (count == 3)
            gather_runs(to, step, runs, 3, 1, p, form);
        else
            gather_runs(to, step, runs, count, 1, p, form);
    }
}

// Strides count bytes.
static void gather(char *to, int64_t step, int64_t panel_stride, const pn_patches *p) {
    int64_t width = PN_PANEL_VECTORS * pn_lanes(p->dtype);
    for (int64_t column = 0; column < p->columns; column += width, to += panel_stride) {
        if (p->dtype == PN_F64)
            gather_panel(to, step, p, column, PN_F64);
        else
            gather_panel(to, step, p, column, PN_F32);
    }
}

static void pack(void *panels, const pn_patches *p) {
    gather(panels, PN_PANEL_BYTES, p->depth * PN_PANEL_BYTES, p);
}

static void pack_pairs(void *panels, const pn_patches *p, int64_t padded_depth) {
    int64_t bytes = padded_depth / 2 * PN_PANEL_BYTES;
    int64_t filled = pn_divide_up(p->depth, 2) * PN_PANEL_BYTES;
    char *to = panels;
    for (int64_t j = 0; j < p->columns; j += PN_PANEL_VECTORS * PN_LANES_F32, to += bytes) {
        gather_panel(to, PN_PANEL_BYTES, p, j, PN_BF16);
        memset(to + filled, 0, (size_t)(bytes - filled));
    }
}

static void copy(void *to, int64_t to_stride, const pn_patches *p) {
    gather(to, to_stride * pn_stored_size(p->dtype), PN_PANEL_BYTES, p);
}

// Enough independent sums to hide the latency of a multiply-add.
enum { SUMS = 8 };

// Computes SUMS runs of one length at once, and stores the first `count`, each from its column on.
// The last vector of a run overlaps the one before it.
PN_INLINE void weigh_runs(char *to, const char *weights, const pn_patches *p, const char **sources,
                          const int64_t *columns, int64_t count, int64_t length, pn_dtype dtype) {
    int64_t size = pn_stored_size(dtype), lanes = pn_lanes(dtype);
    for (int64_t next = 0; next < length; next += lanes) {
        int64_t j = pn_greatest(pn_least(next, length - lanes), 0);
        pn_reals sums[SUMS] = {0};
        for (int64_t k = 0; k < p->depth; k++) {
            pn_reals weight = pn_broadcast_real(weights + k * size, dtype);
#pragma GCC unroll 8
            for (int i = 0; i < SUMS; i++) {
                pn_reals x = pn_load_reals(sources[i] + (p->taps[k] + j) * size, dtype);
                sums[i] = pn_fma_reals(weight, x, sums[i], dtype);
            }
        }
#pragma GCC unroll 8
        for (int i = 0; i < SUMS; i++) {
            // A short line spills into the lines after it, which are written later.
            int64_t column = columns[i] + j;
            pn_reals sum = sums[i];
            if (column + lanes <= p->columns)
                pn_store_reals(to + column * size, sums[i]);
            else if (i < count)
                memcpy(to + column * size, &sum, (size_t)(length * size));
        }
    }
}

// Takes SUMS lines at once, and past the last line repeats that one. If there are too few lines for
// that, it takes SUMS parts of each, of which the last ones may overlap.
PN_INLINE void weigh_lines_as(char *to, const char *weights, const pn_patches *p, int64_t length,
                              pn_dtype dtype) {
    int64_t size = pn_stored_size(dtype), lanes = pn_lanes(dtype), lines = p->columns / length;
    int64_t part = pn_round_up(pn_divide_up(length, SUMS), lanes), columns[SUMS];
    bool is_parted = lines * part < length;
    const char *sources[SUMS];
    for (int64_t line = 0; line < lines; line += is_parted ? 1 : SUMS) {
        for (int i = 0; i < SUMS; i++) {
            int64_t own = is_parted ? line : line + i,
                    start = is_parted ? pn_least(i * part, length - part) : 0;
            sources[i] =
                (const char *)p->data + (p->positions[pn_least(own, lines - 1)] + start) * size;
            columns[i] = own * length + start;
        }
        weigh_runs(to, weights, p, sources, columns, is_parted ? SUMS : lines - line,
                   is_parted ? part : length, dtype);
    }
}

static void weigh_lines(void *to, const void *weights, const pn_patches *p, int64_t line_length) {
    if (p->dtype == PN_F64)
        weigh_lines_as(to, weights, p, line_length, PN_F64);
    else
        weigh_lines_as(to, weights, p, line_length, PN_F32);
}

const pn_patch_loops PN_ISA_TABLE(pn_patch_loops) = {pack, pack_pairs, copy, weigh_lines};
