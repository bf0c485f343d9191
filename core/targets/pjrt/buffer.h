// A PJRT target's buffers. One exists, as a promise, before the run that fills it has started.
#ifndef PN_PJRT_BUFFER_H
#define PN_PJRT_BUFFER_H

#include <stdatomic.h>

#include "targets/pjrt/client.h"
#include "targets/target.h"

// What all the buffers on a device share. It lasts as long as the process.
typedef struct pn_device_memory {
    const pn_client *client;
    unsigned paired_dtypes; // stored as pairs of u32
    int64_t limit_bytes;
    _Atomic int64_t in_use, peak;
} pn_device_memory;

// The device's memory is freed with the last user, so a run lets go of it as soon as it has
// started. The rest lasts until the last reference; the users together have one.
struct pn_buffer {
    atomic_int users, references;
    pjrt_buffer *memory; // NULL until it is filled, and for good if that failed
    // These are set when the run that fills it finishes.
    pn_fault *fault;
    bool has_earlier_contents; // its update was skipped
    bool is_broken;            // the plugin would fail any run that used `memory`
    uint64_t ready;            // the ticket of the run that fills it
    int64_t bytes;
    int rank; // of `memory`
    pn_dtype dtype;
    pn_padding padding;
    // If its padding could not be changed, it has a fault and no memory. It then uses the buffer
    // that it was to be a copy of, which still has the contents.
    pn_buffer *original;
};

// With one user, and no memory yet. NULL if there is no memory even for that.
pn_buffer *pn_buffer_create(const pn_device_memory *device, pn_dtype dtype, int rank,
                            const int64_t *sizes);
void pn_buffer_stop_using(pn_device_memory *device, pn_buffer *buffer);
void pn_buffer_release(pn_buffer *buffer);
// Sets `original`, to `contents` or to the original of that.
void pn_buffer_stand_in_for(pn_buffer *buffer, pn_buffer *contents);

static inline pn_fault *pn_buffer_fault(const pn_buffer *buffer) {
    return pn_fault_in_force(buffer->fault, buffer->has_earlier_contents);
}

// Fails if `bytes` more would pass the limit, or a CPU's process could not have them.
pn_status pn_device_memory_admit(const pn_device_memory *device, int64_t bytes);
// For memory that has passed to another buffer.
void pn_buffer_give_up_memory(pn_device_memory *device, pn_buffer *buffer);
// Takes over `memory`.
void pn_buffer_fill(pn_device_memory *device, pn_buffer *buffer, pjrt_buffer *memory);

// Of an array, in the form in which its dtype is stored.
int pn_device_memory_rank(const pn_device_memory *device, pn_dtype dtype, int rank);
// As pn_client_upload, in the form in which the dtype is stored.
pn_status pn_device_memory_upload(const pn_device_memory *device, const void *data, pn_dtype dtype,
                                  int rank, const int64_t *sizes, pjrt_buffer **memory,
                                  pjrt_event **done);

#endif
