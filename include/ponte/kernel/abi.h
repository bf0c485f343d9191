// What passes between Ponte and a compiled C body. A body includes ponte/kernel.h instead.
// Everything is borrowed, for one tile.
#ifndef PONTE_KERNEL_ABI_H
#define PONTE_KERNEL_ABI_H

#include "ponte/types.h"

enum { PN_GRID_RANK = 3 };

// A tensor, or a number as one of rank 0. Strides count elements.
typedef struct pn_parameter {
    void *data;
    int rank;
    const int64_t *sizes, *strides;
} pn_parameter;

typedef struct pn_tile_matrix {
    const void *data;
    pn_dtype dtype;
    int64_t rows, columns, row_stride, column_stride;
} pn_tile_matrix;

typedef struct pn_tile pn_tile;
struct pn_tile {
    int64_t index[PN_GRID_RANK], grid[PN_GRID_RANK];
    void *scratch;
    __attribute__((format(printf, 2, 3))) void (*error)(const pn_tile *, const char *format, ...);
    void (*matmul)(const pn_tile *, pn_tile_matrix c, pn_tile_matrix a, pn_tile_matrix b,
                   bool accumulates);
};

typedef void pn_tile_entry(const pn_tile *tile, const pn_parameter *parameters);

#endif
