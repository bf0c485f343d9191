// Counts the bytes that values hold. A compiler's temporaries count only when a run is admitted.
#include "targets/pjrt/buffer.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "base/dtype.h"
#include "base/integer.h"
#include "base/status.h"

enum { PROBED_BYTES = 4 << 20, SPARE_BYTES = 16 << 20 };

static bool is_paired(const pn_device_memory *device, pn_dtype dtype) {
    return device->paired_dtypes >> dtype & 1;
}

int pn_device_memory_rank(const pn_device_memory *device, pn_dtype dtype, int rank) {
    return rank + is_paired(device, dtype);
}

pn_buffer *pn_buffer_create(const pn_device_memory *device, pn_dtype dtype, int rank,
                            const int64_t *sizes) {
    pn_buffer *buffer = malloc(sizeof *buffer);
    if (buffer)
        *buffer = (pn_buffer){.users = 1,
                              .references = 1,
                              .bytes = pn_product(sizes, rank) * pn_dtype_size(dtype),
                              .rank = pn_device_memory_rank(device, dtype, rank),
                              .dtype = dtype};
    return buffer;
}

void pn_buffer_release(pn_buffer *buffer) {
    if (--buffer->references > 0) return;
    pn_fault_release(buffer->fault);
    free(buffer);
}

void pn_buffer_stand_in_for(pn_buffer *buffer, pn_buffer *contents) {
    buffer->original = contents->original ? contents->original : contents;
    buffer->original->users++;
}

void pn_buffer_stop_using(pn_device_memory *device, pn_buffer *buffer) {
    if (--buffer->users > 0) return;
    if (buffer->original) pn_buffer_stop_using(device, buffer->original);
    if (buffer->memory) device->in_use -= buffer->bytes;
    pn_plugin_destroy(device->client->plugin, PJRT_BUFFER_DESTROY, buffer->memory);
    pn_buffer_release(buffer);
}

// The plugin would find out only as the program runs, with its inputs donated.
static bool can_map(int64_t bytes) {
    if (bytes < PROBED_BYTES) return true;
    size_t length = (size_t)bytes + SPARE_BYTES;
    void *data = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return data != MAP_FAILED && munmap(data, length) == 0; // NOLINT(performance-no-int-to-ptr)
}

pn_status pn_device_memory_admit(const pn_device_memory *device, int64_t bytes) {
    int64_t in_use = device->in_use;
    if (bytes > 0 && bytes > device->limit_bytes - in_use)
        return pn_over_memory_limit(bytes, in_use, device->limit_bytes);
    if (!device->client->options.is_for_cpu || can_map(bytes)) return PN_OK;
    return pn_fail(PN_OUT_OF_MEMORY,
                   "out of memory: %" PRId64 " bytes were needed, and the system refused them",
                   bytes);
}

void pn_buffer_give_up_memory(pn_device_memory *device, pn_buffer *buffer) {
    device->in_use -= buffer->bytes;
    buffer->memory = NULL;
}

void pn_buffer_fill(pn_device_memory *device, pn_buffer *buffer, pjrt_buffer *memory) {
    buffer->memory = memory;
    int64_t in_use = atomic_fetch_add(&device->in_use, buffer->bytes) + buffer->bytes;
    int64_t peak = device->peak;
    while (peak < in_use && !atomic_compare_exchange_weak(&device->peak, &peak, in_use))
        continue;
}

pn_status pn_device_memory_upload(const pn_device_memory *device, const void *data, pn_dtype dtype,
                                  int rank, const int64_t *sizes, pjrt_buffer **memory,
                                  pjrt_event **done) {
    if (!is_paired(device, dtype))
        return pn_client_upload(device->client, data, dtype, rank, sizes, memory, done);
    int64_t pairs[PN_MAX_RANK + 1];
    for (int axis = 0; axis <= rank; axis++)
        pairs[axis] = axis < rank ? sizes[axis] : 2;
    return pn_client_upload(device->client, data, PN_U32, rank + 1, pairs, memory, done);
}
