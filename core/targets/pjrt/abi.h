// As much of the PJRT C API as Ponte calls. A plugin exports a table of functions that each take
// one structure, which begins with its own size, and return an error or NULL. The layouts and the
// positions in the table are PJRT's; the names are ours. Ownership is noted where it passes.
#ifndef PN_PJRT_ABI_H
#define PN_PJRT_ABI_H

#include "ponte/types.h"

// The structures' sizes are known for the minor versions from the oldest to the newest.
enum { PJRT_MAJOR_VERSION = 0, PJRT_OLDEST_MINOR_VERSION = 54, PJRT_NEWEST_MINOR_VERSION = 114 };

// From this one on, an executable can be loaded with other options than it was compiled with.
enum { PJRT_LOADS_WITH_OPTIONS = 71 };

typedef struct pjrt_error pjrt_error;
typedef struct pjrt_client pjrt_client;
typedef struct pjrt_device pjrt_device;
typedef struct pjrt_event pjrt_event;
typedef struct pjrt_buffer pjrt_buffer;
typedef struct pjrt_loaded pjrt_loaded; // an executable, loaded on a device

typedef struct pjrt_header {
    size_t struct_size;
    void *extensions;
} pjrt_header;

typedef struct pjrt_api {
    pjrt_header header, version_header;
    int major_version, minor_version;
    void (*functions[])(void);
} pjrt_api;

typedef enum pjrt_function {
    PJRT_ERROR_DESTROY = 0,
    PJRT_ERROR_MESSAGE = 1,
    PJRT_ERROR_CODE = 2,
    PJRT_PLUGIN_INITIALIZE = 3,
    PJRT_EVENT_DESTROY = 5,
    PJRT_EVENT_AWAIT = 8,
    PJRT_EVENT_ON_READY = 9,
    PJRT_CLIENT_CREATE = 10,
    PJRT_CLIENT_DESTROY = 11,
    PJRT_CLIENT_PLATFORM_VERSION = 14,
    PJRT_CLIENT_DEVICES = 16,
    PJRT_CLIENT_COMPILE = 20,
    PJRT_CLIENT_UPLOAD = 22,
    PJRT_DESCRIPTION_ID = 23,
    PJRT_DESCRIPTION_ATTRIBUTES = 25,
    PJRT_DESCRIPTION_KIND = 26,
    PJRT_DEVICE_DESCRIPTION = 29,
    PJRT_DEVICE_MEMORY = 34,
    PJRT_EXECUTABLE_DESTROY = 40,
    PJRT_EXECUTABLE_SERIALIZE = 49,
    PJRT_LOADED_DESTROY = 50,
    PJRT_LOADED_EXECUTABLE = 51,
    PJRT_LOADED_DEVICES = 52,
    PJRT_LOADED_EXECUTE = 55,
    PJRT_DESERIALIZE_AND_LOAD = 56,
    PJRT_BUFFER_DESTROY = 58,
    PJRT_BUFFER_IS_DELETED = 68,
    PJRT_BUFFER_DOWNLOAD = 70,
    PJRT_TOPOLOGY_CREATE = 82,
    PJRT_TOPOLOGY_DESTROY = 83,
    PJRT_TOPOLOGY_SERIALIZE = 87,
    PJRT_COMPILE_FOR_TOPOLOGY = 89,
    PJRT_CLIENT_TOPOLOGY = 95,
    PJRT_EXECUTABLE_MEMORY = 96,
    PJRT_FUNCTIONS_NEEDED,
    // An old plugin's table ends before these.
    PJRT_CLIENT_DMA_MAP = 110,
    PJRT_CLIENT_DMA_UNMAP = 111,
} pjrt_function;

enum {
    PJRT_DEADLINE_EXCEEDED = 4,
    PJRT_NOT_FOUND = 5,
    PJRT_RESOURCE_EXHAUSTED = 8,
    PJRT_UNAVAILABLE = 14
};

// A structure's size is where its last field ends, with no padding after that.
#define PJRT_SIZE(type, last) (offsetof(type, last) + sizeof(((type *)0)->last))

// The sizes in one minor version, or in the newest if it is later than that.
size_t pjrt_arguments_size(pjrt_function function, int minor_version);
size_t pjrt_execute_options_size(int minor_version);

// Later versions append fields, for which zero means unset. Each structure ends with room for them,
// so that a plugin newer than the newest can be offered that much more.
typedef void *pjrt_room[12];

// To destroy or await something; or to ask it for a number, or for something that it owns.
typedef struct pjrt_handle {
    pjrt_header header;
    void *handle;
    union {
        void *owned;
        int code;
        bool flag;
    };
    pjrt_room room;
} pjrt_handle;

// To ask for a string or an array, which `handle` owns; or to tell it of a range of bytes.
typedef struct pjrt_sequence {
    pjrt_header header;
    void *handle;
    const void *items;
    size_t count;
    pjrt_room room;
} pjrt_sequence;

// The caller passes `owner` to `release` when it is done with the bytes.
typedef struct pjrt_serialize {
    pjrt_header header;
    void *handle;
    const char *bytes;
    size_t count;
    void *owner;
    void (*release)(void *owner);
    pjrt_room room;
} pjrt_serialize;

enum {
    PJRT_OPTION_STRING = 0,
    PJRT_OPTION_INTEGER = 1,
    PJRT_OPTION_INTEGERS = 2,
    PJRT_OPTION_FLOAT = 3,
    PJRT_OPTION_BOOL = 4
};

// An element of an array, so it has no room.
typedef struct pjrt_option {
    pjrt_header header;
    const char *name;
    size_t name_length;
    int type;
    union {
        const char *string;
        int64_t integer;
        const int64_t *integers;
        float real;
        bool flag;
    };
    size_t count;
} pjrt_option;

// The description owns them.
typedef struct pjrt_attributes {
    pjrt_header header;
    void *description;
    size_t count;
    const pjrt_option *items;
    pjrt_room room;
} pjrt_attributes;

// The plugin fills in the next four, and calls back with them. So they have no room.
typedef pjrt_error *pjrt_error_maker(int code, const char *message, size_t length);

// The plugin passes `value` to `release` when it is done with it.
typedef struct pjrt_store_answer {
    pjrt_error_maker **make_error;
    const void *store;
    char *value;
    size_t value_length;
    void (*release)(char *value);
} pjrt_store_answer;

typedef struct pjrt_store_get {
    pjrt_header header;
    const char *key;
    size_t key_length;
    int milliseconds;
    pjrt_store_answer answer;
} pjrt_store_get;

typedef struct pjrt_store_try_get {
    pjrt_header header;
    const char *key;
    size_t key_length;
    pjrt_store_answer answer;
} pjrt_store_try_get;

typedef struct pjrt_store_put {
    pjrt_header header;
    const char *key;
    size_t key_length;
    const char *value;
    size_t value_length;
    pjrt_error_maker **make_error;
    const void *store;
} pjrt_store_put;

typedef struct pjrt_client_create {
    pjrt_header header;
    const pjrt_option *options;
    size_t option_count;
    pjrt_error *(*get)(pjrt_store_get *call);
    const void *get_store;
    pjrt_error *(*put)(pjrt_store_put *call);
    const void *put_store;
    pjrt_client *client;
    pjrt_error *(*try_get)(pjrt_store_try_get *call);
    const void *try_get_store;
    pjrt_room room;
} pjrt_client_create;

typedef struct pjrt_memory {
    pjrt_header header;
    pjrt_device *device;
    int64_t bytes_in_use;
    struct {
        int64_t value;
        bool is_set;
    } peak_bytes, allocations, largest_allocation, limit_bytes, others[5], peak_pool_bytes,
        peak_allocated_bytes;
    pjrt_room room;
} pjrt_memory;

typedef struct pjrt_executable_memory {
    pjrt_header header;
    void *executable;
    int64_t code_bytes, argument_bytes, output_bytes, aliased_bytes, temporary_bytes;
    int64_t of_the_host[5];
    int64_t peak_bytes, total_bytes, of_allocations[3];
    pjrt_room room;
} pjrt_executable_memory;

// The callback owns its error.
typedef struct pjrt_on_ready {
    pjrt_header header;
    pjrt_event *event;
    void (*callback)(pjrt_error *error, void *context);
    void *context;
    pjrt_room room;
} pjrt_on_ready;

typedef struct pjrt_program {
    pjrt_header header;
    const char *code;
    size_t code_length;
    const char *format;
    size_t format_length;
    pjrt_room room;
} pjrt_program;

// The caller owns `loaded`.
typedef struct pjrt_compile {
    pjrt_header header;
    pjrt_client *client;
    const pjrt_program *program;
    const char *options;
    size_t options_length;
    pjrt_loaded *loaded;
    pjrt_room room;
} pjrt_compile;

// The caller owns `loaded`.
typedef struct pjrt_deserialize {
    pjrt_header header;
    pjrt_client *client;
    const char *bytes;
    size_t count;
    pjrt_loaded *loaded;
    const char *options;
    size_t options_length;
    void *load_options;
    pjrt_room room;
} pjrt_deserialize;

// The caller owns `topology`.
typedef struct pjrt_topology_create {
    pjrt_header header;
    const char *name;
    size_t name_length;
    const pjrt_option *options;
    size_t option_count;
    void *topology;
    pjrt_room room;
} pjrt_topology_create;

// The caller owns `executable`.
typedef struct pjrt_compile_for_topology {
    pjrt_header header;
    const void *topology;
    const pjrt_program *program;
    const char *options;
    size_t options_length;
    pjrt_client *client;
    void *executable;
    pjrt_room room;
} pjrt_compile_for_topology;

enum { PJRT_COPY_DURING_CALL = 0, PJRT_COPY_UNTIL_DONE = 1 };

// The caller owns `done` and `buffer`.
typedef struct pjrt_upload {
    pjrt_header header;
    pjrt_client *client;
    const void *data;
    int type;
    const int64_t *sizes;
    size_t rank;
    const int64_t *byte_strides;
    size_t stride_count;
    int semantics;
    pjrt_device *device;
    void *memory, *device_layout;
    pjrt_event *done;
    pjrt_buffer *buffer;
    pjrt_room room;
} pjrt_upload;

// With no tiles, and a kind of zero, it is only an order of the axes.
typedef struct pjrt_layout {
    pjrt_header header, tiled_header;
    const int64_t *minor_to_major;
    size_t rank;
    const void *tile_sizes, *tile_ranks;
    size_t tile_count;
    int kind;
    pjrt_room room;
} pjrt_layout;

// The caller owns `done`.
typedef struct pjrt_download {
    pjrt_header header;
    pjrt_buffer *buffer;
    const pjrt_layout *layout;
    void *data;
    size_t bytes;
    pjrt_event *done;
    pjrt_room room;
} pjrt_download;

// Every option has its default.
typedef struct pjrt_execute_options {
    pjrt_header header;
    void *callbacks[4];
    int launch_id;
    void *kept_inputs[2], *context, *call_location, *incarnations[3], *slices;
    bool calls_back_in_row_major;
    void *output_callbacks[2];
    pjrt_room room;
} pjrt_execute_options;

// The lists have an entry for each device. The caller owns the outputs and the events.
typedef struct pjrt_execute {
    pjrt_header header;
    pjrt_loaded *loaded;
    pjrt_execute_options *options;
    pjrt_buffer *const *const *inputs;
    size_t device_count, input_count;
    pjrt_buffer **const *outputs;
    pjrt_event **done;
    pjrt_device *device;
    pjrt_room room;
} pjrt_execute;

// A function table's `extensions` is a list of these.
typedef struct pjrt_extension {
    size_t struct_size;
    int type;
    const struct pjrt_extension *next;
} pjrt_extension;

// The profiler has errors of its own. Source: OpenXLA's profiler_c_api.h.
typedef struct pjrt_profiler_error {
    size_t struct_size;
    void *reserved, *error;
    const char *message; // the error owns it
    size_t message_length;
} pjrt_profiler_error;

// The caller owns `profiler`.
typedef struct pjrt_profiler_create {
    size_t struct_size;
    const char *options;
    size_t options_length;
    void *profiler;
} pjrt_profiler_create;

// Only collecting has the last two fields. The profiler owns the bytes.
typedef struct pjrt_profiler_call {
    size_t struct_size;
    void *profiler;
    const char *bytes;
    size_t count;
} pjrt_profiler_call;

typedef void *pjrt_profiler_function(pjrt_profiler_call *call);

typedef struct pjrt_profiler_api {
    size_t struct_size;
    void *reserved;
    void (*destroy_error)(pjrt_profiler_error *call), (*describe_error)(pjrt_profiler_error *call);
    void *(*classify_error)(void *call), *(*create)(pjrt_profiler_create *call);
    pjrt_profiler_function *destroy, *start, *stop, *collect;
} pjrt_profiler_api;

enum { PJRT_PROFILER_EXTENSION = 1 };

typedef struct pjrt_profiler_extension {
    pjrt_extension base;
    const pjrt_profiler_api *api;
} pjrt_profiler_extension;

#endif
