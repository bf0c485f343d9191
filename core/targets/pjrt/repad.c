#include "targets/pjrt/repad.h"

#include <stdlib.h>

#include "base/integer.h"
#include "base/status.h"

pn_status pn_buffer_download(const pn_device_memory *device, const pn_buffer *buffer, void *dense) {
    if (buffer->original) buffer = buffer->original;
    if (buffer->padding.count == 0)
        return pn_client_download(device->client, buffer->memory, buffer->rank, dense,
                                  buffer->bytes);
    void *padded = malloc((size_t)buffer->bytes);
    if (!padded) return pn_out_of_memory();
    pn_status status =
        pn_client_download(device->client, buffer->memory, buffer->rank, padded, buffer->bytes);
    if (status == PN_OK) pn_strip_padding(&buffer->padding, buffer->dtype, padded, dense);
    free(padded);
    return status;
}

static pn_status upload(pn_device_memory *device, const void *dense, pn_buffer *to, int rank,
                        const int64_t *sizes) {
    bool is_padded = to->padding.count > 0;
    void *padded = is_padded ? malloc((size_t)to->bytes) : NULL;
    if (is_padded && !padded) return pn_out_of_memory();
    if (is_padded) pn_add_padding(&to->padding, to->dtype, dense, padded);
    pjrt_buffer *memory;
    pn_status status = pn_device_memory_upload(device, is_padded ? padded : dense, to->dtype, rank,
                                               sizes, &memory, NULL);
    if (status == PN_OK) pn_buffer_fill(device, to, memory);
    free(padded);
    return status;
}

static pn_status move(pn_device_memory *device, const pn_buffer *from, pn_buffer *to, int rank,
                      const int64_t *sizes) {
    void *dense = malloc((size_t)pn_greatest(from->bytes, to->bytes));
    pn_status status = dense ? pn_buffer_download(device, from, dense) : pn_out_of_memory();
    if (status == PN_OK) status = upload(device, dense, to, rank, sizes);
    free(dense);
    return status;
}

void pn_buffer_repad(pn_device_memory *device, pn_buffer *from, pn_buffer *to, int rank,
                     const int64_t *sizes) {
    bool has_contents = (from->memory || from->original) && !from->is_broken;
    pn_status status = has_contents ? move(device, from, to, rank, sizes) : PN_OK;
    bool is_renewed = status != PN_OK && !pn_buffer_fault(from);
    to->fault = is_renewed ? pn_fault_create(status) : pn_fault_retain(from->fault);
    to->has_earlier_contents = has_contents && (is_renewed || from->has_earlier_contents);
    if (status != PN_OK) pn_buffer_stand_in_for(to, from);
    pn_buffer_stop_using(device, from);
}
