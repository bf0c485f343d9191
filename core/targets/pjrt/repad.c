#include "targets/pjrt/repad.h"

#include <stdlib.h>

#include "base/status.h"

pn_status pn_buffer_download(const pn_device_memory *device, const pn_buffer *buffer, void *dense) {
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

static pn_status copy(pn_device_memory *device, const pn_buffer *from, pn_buffer *to, int rank,
                      const int64_t *sizes) {
    bool is_padded = to->padding.count > 0;
    void *dense = malloc((size_t)from->bytes),
         *padded = is_padded ? malloc((size_t)to->bytes) : NULL;
    pn_status status = dense && (padded || !is_padded) ? pn_buffer_download(device, from, dense)
                                                       : pn_out_of_memory();
    pjrt_buffer *memory;
    if (status == PN_OK && is_padded) pn_add_padding(&to->padding, to->dtype, dense, padded);
    if (status == PN_OK)
        status = pn_device_memory_upload(device, is_padded ? padded : dense, to->dtype, rank, sizes,
                                         &memory, NULL);
    if (status == PN_OK) pn_buffer_fill(device, to, memory);
    free(dense);
    free(padded);
    return status;
}

void pn_buffer_repad(pn_device_memory *device, const pn_buffer *from, pn_buffer *to, int rank,
                     const int64_t *sizes) {
    pn_status status =
        from->memory && !from->is_broken ? copy(device, from, to, rank, sizes) : PN_OK;
    to->fault = status == PN_OK ? pn_fault_retain(from->fault) : pn_fault_create(status);
    to->has_earlier_contents = to->memory && from->has_earlier_contents;
}
