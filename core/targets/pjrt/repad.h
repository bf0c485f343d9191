// Taking the padding off a buffer, and moving a buffer into other padding. Both happen in the CPU's
// memory, since a program to do it would have to be compiled for each true size.
#ifndef PN_PJRT_REPAD_H
#define PN_PJRT_REPAD_H

#include "targets/pjrt/buffer.h"

// Waits, and writes a buffer's own elements in row-major order. It must have its memory, or an
// original.
pn_status pn_buffer_download(const pn_device_memory *device, const pn_buffer *buffer, void *dense);
// Gives `to`, which has the shape `sizes`, the elements and the fault of a buffer that is ready.
// If that fails, it is as a skipped update: it has a fault, and `from` as its original. This ends
// the caller's use of `from`, but not its reference.
void pn_buffer_repad(pn_device_memory *device, pn_buffer *from, pn_buffer *to, int rank,
                     const int64_t *sizes);

#endif
