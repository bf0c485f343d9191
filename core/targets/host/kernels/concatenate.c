// Concatenation: one strided copy for each piece.
#include "targets/host/kernels/kernels.h"

#include "base/dtype.h"
#include "base/status.h"
#include "targets/host/walk.h"

pn_status pn_host_concatenate(const pn_launch *launch) {
    int64_t axis = *(const int64_t *)launch->attributes;
    pn_array part = launch->results[0];
    for (int i = 0; i < launch->operand_count; i++) {
        const pn_array *piece = &launch->operands[i];
        part.sizes[axis] = piece->sizes[axis];
        PN_TRY(pn_array_copy(&part, piece));
        part.data =
            (char *)part.data + part.sizes[axis] * part.strides[axis] * pn_dtype_size(part.dtype);
    }
    return PN_OK;
}
