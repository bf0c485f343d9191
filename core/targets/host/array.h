// A strided view of host memory, which it does not own: what a kernel reads and writes.
#ifndef PN_HOST_ARRAY_H
#define PN_HOST_ARRAY_H

#include "ponte/types.h"

// `data` is aligned only to its element. Strides count elements, and may be zero.
typedef struct pn_array {
    void *data;
    pn_dtype dtype;
    int rank;
    int64_t sizes[PN_MAX_RANK], strides[PN_MAX_RANK];
} pn_array;

#endif
