// A plugin's client and one of its devices, with PJRT's calls in the core's terms. Any thread may
// use it. It lasts as long as the process; the caller destroys every handle that it is given.
#ifndef PN_PJRT_CLIENT_H
#define PN_PJRT_CLIENT_H

#include "chips/chip.h"
#include "targets/pjrt/options.h"
#include "targets/pjrt/plugin.h"
#include "targets/pjrt/rank.h"

typedef struct pn_client {
    const pn_vendor *vendor;
    pn_plugin *plugin;
    pjrt_client *client;
    int device_count;
    pjrt_device *const *devices, *device;
    int64_t device_id; // the plugin's, among the devices of all ranks
    char device_kind[48];
    pn_compile_options options;
    pn_text identity; // the part of pn_client_put_identity that never changes
} pn_client;

// It is for the first device. `device_count` is for a plugin that lets its user choose.
pn_status pn_client_open(pn_client *client, const pn_vendor *vendor, const char *path,
                         int device_count, const pn_seat *seat);
// Only for a client that has given out no handle, such as one that failed to open.
void pn_client_close(pn_client *client);
// Turns a copy of an open client to another device.
pn_status pn_client_select(pn_client *client, int device);
// Appends all that an executable would now depend on, apart from its program and options.
void pn_client_put_identity(const pn_client *client, pn_text *key);
// The major compute capability of an NVIDIA GPU, or zero if the device tells of none.
int pn_client_compute_capability(const pn_client *client);
// False if the plugin keeps no statistics.
bool pn_client_memory(const pn_client *client, pjrt_memory *memory);

// With `done`, the plugin may read `data` until that event. Without, it has copied it on return.
pn_status pn_client_upload(const pn_client *client, const void *data, pn_dtype dtype, int rank,
                           const int64_t *sizes, pjrt_buffer **buffer, pjrt_event **done);
// These write the elements in row-major order. The second waits.
pn_status pn_client_start_download(const pn_client *client, pjrt_buffer *buffer, int rank,
                                   void *data, int64_t bytes, pjrt_event **done);
pn_status pn_client_download(const pn_client *client, pjrt_buffer *buffer, int rank, void *data,
                             int64_t bytes);
// Lets the chips reach the host's memory directly. False if the plugin cannot.
bool pn_client_map_for_dma(const pn_client *client, void *data, int64_t bytes);
void pn_client_unmap_for_dma(const pn_client *client, void *data);

pn_status pn_client_compile(const pn_client *client, const pn_text *mlir, const pn_text *options,
                            pjrt_loaded **loaded);
pn_status pn_client_serialize(const pn_client *client, pjrt_loaded *loaded, pn_text *bytes);
// It fails unless the plugin loads it on this client's device, whichever it was compiled for.
pn_status pn_client_deserialize(const pn_client *client, const pn_text *bytes,
                                const pn_text *options, pjrt_loaded **loaded);

// Of an executable that `has_replicas`, it starts only this device's.
pn_status pn_client_execute(const pn_client *client, pjrt_loaded *loaded, bool has_replicas,
                            int input_count, pjrt_buffer *const *inputs, pjrt_buffer **outputs,
                            pjrt_event **done);
// As pn_plugin_memory_needed.
bool pn_client_memory_needed(const pn_client *client, pjrt_loaded *loaded, int64_t *bytes);
// Whether a run has taken a donated buffer.
bool pn_client_is_deleted(const pn_client *client, pjrt_buffer *buffer);
// False if the callback will never come: for NULL, or if the plugin refuses.
bool pn_client_on_ready(const pn_client *client, pjrt_event *event,
                        void (*callback)(pjrt_error *error, void *context), void *context);
// Destroys the event too. Accepts NULL.
pn_status pn_client_await(const pn_client *client, pjrt_event *event, const char *doing);

#endif
